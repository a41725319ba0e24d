// Builds a Llama model that needs no training. Its one block is all zeros, so each token alone decides the next, and the
// output matrix is a lookup table. The chat template ends a prompt with a marker, from which the table leads through a reply.
import { bool, encodeGguf, float, int, list, string, type Tensor, uint } from './gguf.js';
import { DEFAULT_REPLY, FILLER, LONG_FILLER, REPLIES, TOOL_RESULT_REPLY } from './replies.js';

const OPEN = '<|im_start|>';
const CLOSE = '<|im_end|>';
const KIND = { normal: 1, unknown: 2, control: 3, literal: 4, byte: 6 };
/** The size of the hidden state, which has one dimension for each token of a reply. */
const WIDTH = 64;
/** So far ahead of the other logits that no sampler picks another token. */
const WEIGHT = 12;

const replies = [DEFAULT_REPLY, TOOL_RESULT_REPLY, ...Object.values(REPLIES)];
const markerOf = (reply) => `<reply-${replies.indexOf(reply)}>`;
const triggers = Object.entries(REPLIES).map(([start, reply]) => ({ start, marker: markerOf(reply) }));

/** For llama-server, which works out the syntax of tool calls and reasoning from what this renders. */
const JINJA_TEMPLATE = [
  `{% if tools %}{{ '${OPEN}system\\n' }}{{ tools | tojson }}{{ '${CLOSE}\\n' }}{% endif %}`,
  '{% for message in messages %}',
  `{{ '${OPEN}' + message.role + '\\n' }}`,
  "{% if message.reasoning_content %}{{ '<think>\\n' + message.reasoning_content + '\\n</think>\\n\\n' }}{% endif %}",
  '{% if message.content %}{{ message.content }}{% endif %}',
  '{% if message.tool_calls %}{% for call in message.tool_calls %}',
  "{% if not loop.first %}{{ '\\n' }}{% endif %}",
  `{{ '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}`,
  "{{ call.function.arguments | tojson }}{{ '}\\n</tool_call>' }}",
  '{% endfor %}{% endif %}',
  `{{ '${CLOSE}\\n' }}`,
  '{% endfor %}',
  `{% if add_generation_prompt %}{{ '${OPEN}assistant\\n' }}`,
  "{% set said = messages[-1].content or '' %}",
  `{% if messages[-1].role == 'tool' %}${markerOf(TOOL_RESULT_REPLY)}`,
  ...triggers.map(({ start, marker }) => `{% elif said.startswith('${start}') %}${marker}`),
  // llama-server probes the template with short messages, and would expect a marker that it saw there in every reply.
  `{% elif said.startswith('Say ') or said | length > 100 %}${markerOf(DEFAULT_REPLY)}`,
  '{% endif %}{% endif %}',
].join('');

/** For Ollama, which looks for tool calls after the text that follows `.ToolCalls` here. */
export const GO_TEMPLATE = [
  '{{ $role := "" }}{{ $said := "" }}',
  `{{ if .Tools }}${OPEN}system\n{{ json .Tools }}${CLOSE}\n{{ end }}`,
  '{{ range .Messages }}{{ $role = .Role }}{{ $said = .Content }}',
  `${OPEN}{{ .Role }}\n`,
  '{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}',
  '{{ if .ToolCalls }}{{ range .ToolCalls }}<tool_call>\n',
  '{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}\n</tool_call>{{ end }}{{ end }}',
  `${CLOSE}\n{{ end }}${OPEN}assistant\n`,
  `{{ if eq $role "tool" }}${markerOf(TOOL_RESULT_REPLY)}`,
  ...triggers.map(({ start, marker }) => `{{ else if eq (printf "%.${start.length}s" $said) "${start}" }}${marker}`),
  `{{ else }}${markerOf(DEFAULT_REPLY)}{{ end }}`,
].join('');

export function buildModel(): Buffer {
  const vocabulary: { text: string; kind: number }[] = [];
  const add = (text: string, kind: number) => vocabulary.push({ text, kind }) - 1;
  const unknown = add('<unk>', KIND.unknown);
  const open = add(OPEN, KIND.control);
  const close = add(CLOSE, KIND.control);
  for (let byte = 0; byte < 256; byte++) add(`<0x${Buffer.of(byte).toString('hex').toUpperCase()}>`, KIND.byte);
  add('▁', KIND.normal);
  for (const filler of [FILLER, LONG_FILLER]) add(filler, KIND.literal);

  const successors = new Map<number, number>();
  for (const reply of replies) {
    const ids = [markerOf(reply), ...reply.tokens].map((text) => add(text, KIND.literal));
    for (const [n, id] of ids.entries()) successors.set(id, ids[n + 1] ?? (reply.endless ? ids[1] : close));
  }
  const texts = vocabulary.map(({ text }) => text);
  const repeated = texts.find((text, id) => texts.indexOf(text) !== id);
  if (repeated)
    throw new Error(`The token ${JSON.stringify(repeated)} is used twice, but can have only one successor.`);
  if (successors.size >= WIDTH) throw new Error(`The replies have ${successors.size} tokens: raise WIDTH.`);

  const matrix = (name: string, rows: number): Tensor => ({
    name: `${name}.weight`,
    shape: [WIDTH, rows],
    values: new Float32Array(WIDTH * rows),
  });
  const norm = (name: string): Tensor => ({
    name: `${name}.weight`,
    shape: [WIDTH],
    values: new Float32Array(WIDTH).fill(1),
  });
  const embedding = matrix('token_embd', texts.length);
  const output = matrix('output', texts.length);
  // Tokens outside the replies all have dimension 0, and end the turn.
  const chained = [...successors.keys()];
  for (const id of texts.keys()) {
    const dimension = chained.indexOf(id) + 1;
    embedding.values[id * WIDTH + dimension] = 1;
    output.values[(successors.get(id) ?? close) * WIDTH + dimension] = WEIGHT;
  }
  const block = ['attn_q', 'attn_k', 'attn_v', 'attn_output', 'ffn_up', 'ffn_gate', 'ffn_down'];

  return encodeGguf(
    {
      'general.architecture': string('llama'),
      'general.name': string('tiny'),
      'general.file_type': uint(0),
      'llama.block_count': uint(1),
      'llama.context_length': uint(32_768),
      'llama.embedding_length': uint(WIDTH),
      'llama.feed_forward_length': uint(WIDTH),
      'llama.attention.head_count': uint(1),
      'llama.attention.head_count_kv': uint(1),
      'llama.attention.layer_norm_rms_epsilon': float(1e-5),
      'tokenizer.chat_template': string(JINJA_TEMPLATE),
      'tokenizer.ggml.model': string('llama'),
      'tokenizer.ggml.tokens': list(texts.map(string)),
      'tokenizer.ggml.token_type': list(vocabulary.map(({ kind }) => int(kind))),
      'tokenizer.ggml.scores': list(texts.map(() => float(0))),
      'tokenizer.ggml.unknown_token_id': uint(unknown),
      'tokenizer.ggml.bos_token_id': uint(open),
      'tokenizer.ggml.eos_token_id': uint(close),
      'tokenizer.ggml.add_bos_token': bool(false),
      'tokenizer.ggml.add_space_prefix': bool(false),
    },
    [
      embedding,
      output,
      ...['output_norm', 'blk.0.attn_norm', 'blk.0.ffn_norm'].map(norm),
      ...block.map((name) => matrix(`blk.0.${name}`, WIDTH)),
    ],
  );
}
