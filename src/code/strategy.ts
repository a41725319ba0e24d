// What a host thread needs to act by code. The loop sees a block as a call of the tool `execute`; the model never does.
import { isRecord } from '../core/check.js';
import type { AssistantMessage, Message, ToolCall, ToolMessage } from '../core/messages.js';
import { parseJson } from '../core/text.js';
import { languageOf } from './languages.js';
import { blockOfCall } from './parse/calls.js';
import { type Block, writeFence } from './parse/fences.js';
import { isRunnable, parseReply } from './parse/reply.js';

/** The prompt asks for one. A model that sends more than this is repeating itself. */
const MAX_BLOCKS_PER_REPLY = 32;

const INSTRUCTIONS = `You act by writing code. To run something, put it in a fenced block and end your reply there:

\`\`\`bash
ls
\`\`\`

The next message gives you its exit code and output. Never make up the output yourself.

- Write one block per reply. Tag it bash, python, node (JavaScript) or tsx (TypeScript). No other block runs, and every block with one of these tags does, so do not use them for examples.
- Each block starts afresh in the workspace, with no input. Only files in the workspace carry over: variables, the current folder, temporary files and background processes do not.
- Showing a file does not save it. Write it from a block. If the code holds a fence, put a longer fence around it.
- Long output is cut in the middle, so print only what you need.
- When a failure is reported, reproduce it before you fix it. After a change, run the check again and see it pass.
- When the work is done, or the question needs no code, answer with no runnable block. That ends your turn.`;

export function codePrompt(systemPrompt: string | undefined): string {
  return systemPrompt ? `${systemPrompt}\n\n${INSTRUCTIONS}` : INSTRUCTIONS;
}

/** The reply's runnable blocks, then its native calls, as calls of `execute`. `cut`: the output limit ended the reply. */
export function blockCalls({
  text,
  toolCalls,
  cut,
}: {
  text: string;
  toolCalls: ToolCall[];
  cut: boolean;
}): ToolCall[] {
  const written = parseReply(text, cut).filter(isRunnable).map(asCall);
  const native = toolCalls.flatMap(({ name, arguments: source }) => {
    const args = parseJson(source);
    if (args === undefined && cut) return [];
    // A call that holds no code gets a language that cannot run, so that its result tells the model what to do instead.
    const call = asCall(blockOfCall(name, args) ?? { tag: 'text', code: `${name}(${source})` });
    return written.some((twin) => twin.arguments === call.arguments) ? [] : [call];
  });
  return [...written, ...native].slice(0, MAX_BLOCKS_PER_REPLY);
}

function asCall({ tag, code }: Block): ToolCall {
  return { id: '', name: 'execute', arguments: JSON.stringify({ language: languageOf(tag) ?? tag, code }) };
}

/** Keyed by an assistant message, or by the last of a round's results. Requests cache their encoding by object. */
const presented = new WeakMap<Message, Message>();

/** The history as the model is to see it: no tool calls, and each round's results as one user message. */
export function presentAsCode(messages: readonly Message[]): Message[] {
  const shown: Message[] = [];
  let firstResult = 0;
  for (const [index, message] of messages.entries()) {
    if (message.role !== 'tool') firstResult = index + 1;
    else if (messages[index + 1]?.role === 'tool') continue;
    let known = presented.get(message);
    if (!known) {
      if (message.role === 'tool') known = presentResults(messages.slice(firstResult, index + 1) as ToolMessage[]);
      else if (message.role === 'assistant' && message.toolCalls) known = presentReply(message);
      if (known) presented.set(message, known);
    }
    shown.push(known ?? message);
  }
  return shown;
}

function presentReply({ toolCalls = [], providerData, ...reply }: AssistantMessage): AssistantMessage {
  // The message does not say whether it was cut, so both readings count.
  const readings = [false, true].flatMap((cut) => blockCalls({ text: reply.content, toolCalls: [], cut }));
  const unwritten = toolCalls.filter((call) => !readings.some((written) => written.arguments === call.arguments));
  if (unwritten.length === 0) return providerData === undefined ? reply : { ...reply, providerData };
  // The provider's data is dropped here, since it may point at native calls that are no longer sent.
  return { ...reply, content: [reply.content, ...unwritten.map(presentCall)].filter(Boolean).join('\n\n') };
}

function presentCall(call: ToolCall): string {
  const args = call.name === 'execute' ? parseJson(call.arguments) : undefined;
  return isRecord(args) && typeof args.language === 'string' && typeof args.code === 'string'
    ? writeFence({ tag: args.language, code: args.code })
    : writeFence({ tag: 'text', code: `${call.name}(${call.arguments})` });
}

function presentResults(results: ToolMessage[]): Message {
  const parts = results.map(({ name, content }, index) => {
    const source = name === 'execute' ? '' : ` (${name})`;
    return `Result ${index + 1}${source}:\n${content}`;
  });
  if (results.length === MAX_BLOCKS_PER_REPLY)
    parts.push(`No more than ${MAX_BLOCKS_PER_REPLY} blocks of a reply run.`);
  const author = results[0]?.author;
  return { role: 'user', content: parts.join('\n\n'), ...(author && { author }) };
}
