import { hasAttachments, type Message, type ToolCall } from '../../core/messages.js';
import type { Model, ToolSpec } from '../../core/model.js';
import { type AttachmentEncoders, attachedParts, splitDataURL } from '../attachments/parts.js';
import { memoize } from '../memo.js';
import type { WireRequest } from '../protocol.js';
import type { Dialect } from '../providers/dialects.js';
import * as wire from '../wire.js';

const CALL_ID = /^[\w-]{1,64}$/;

const PARTS = {
  text: (text: string) => ({ type: 'text', text }),
  call: (call: ToolCall) => ({
    type: 'tool_use',
    id: wire.legalId(call.id, CALL_ID),
    name: wire.legalName(call.name),
    input: JSON.parse(wire.legalArguments(call)),
  }),
};

/** Asks for everything up to the last of these blocks to be cached. A request may do so four times. */
function withBreakpoint(blocks: string): string {
  return `${blocks.slice(0, -1)},"cache_control":{"type":"ephemeral"}}`;
}

const encodeTools = memoize((tools: readonly ToolSpec[]) => {
  const specs = tools.map(({ name, description, parameters }) =>
    wire.toJson({ name, description, input_schema: { type: 'object', ...parameters } }),
  );
  return `[${withBreakpoint(specs.join(','))}]`;
});

const ATTACHED: AttachmentEncoders<object> = {
  text: PARTS.text,
  image(url) {
    const inline = splitDataURL(url);
    const source = inline ? { type: 'base64', media_type: inline.mediaType, data: inline.data } : { type: 'url', url };
    return { type: 'image', source };
  },
  pdf: ({ name, mediaType, data }) => ({
    type: 'document',
    title: name,
    source: { type: 'base64', media_type: mediaType, data },
  }),
};

function encodeBlocks(message: Message, origin: string): object[] {
  if (message.role === 'assistant') {
    return wire.layOut(message, wire.providerDataOf<{ layout: wire.Layout }>(message, origin).layout ?? [], PARTS);
  }
  const text = message.content.trim() ? message.content : wire.NOTHING;
  const attached = hasAttachments(message) ? attachedParts(message, ATTACHED) : [];
  if (message.role !== 'tool') return [...attached, PARTS.text(text)];
  const id = wire.legalId(message.callId, CALL_ID);
  const content = attached.length > 0 ? [PARTS.text(text), ...attached] : text;
  return [{ type: 'tool_result', tool_use_id: id, content, is_error: message.isError || undefined }];
}

/** Turns alternate, and the user has the first and the last. Even places in the list are therefore the user's. */
function encodeTurns(messages: readonly Message[], blocksOf: (message: Message) => string): string {
  const turns: string[][] = [[]];
  for (const message of messages) {
    const usersTurn = turns.length % 2 === 1;
    if (usersTurn === (message.role === 'assistant')) turns.push([]);
    turns.at(-1)?.push(blocksOf(message));
  }
  if (turns.length % 2 === 0) turns.push([]);
  const encoded = turns.map((turn, index) => {
    const blocks = turn.join(',') || wire.toJson(PARTS.text(wire.GO_ON));
    if (index % 2 === 1) return `{"role":"assistant","content":[${blocks}]}`;
    // The last turn writes the cache. The user's turn before it finds what the last request wrote, however far back.
    return `{"role":"user","content":[${index >= turns.length - 3 ? withBreakpoint(blocks) : blocks}]}`;
  });
  return wire.joinList(encoded);
}

function fitOutput(thinking: unknown, max_tokens = 0) {
  if (wire.thinkingBudget(thinking) < max_tokens) return { max_tokens, thinking };
  const budget_tokens = wire.thinkingWithin(wire.thinkingBudget(thinking), max_tokens);
  return { max_tokens, thinking: budget_tokens ? { ...(thinking as object), budget_tokens } : undefined };
}

export function encode(model: Model, request: WireRequest, dialect: Dialect): string {
  const { params, limit } = wire.settingsOf(model, request);
  const origin = dialect.staleReasoning ? 'anthropic' : wire.originOf(model);
  const toBlocks = (message: Message) => encodeBlocks(message, origin);
  const blocksOf = (message: Message) => wire.encodeOnce(message, origin, toBlocks);
  const [first] = request.messages;
  const hasSystem = first?.role === 'system';
  // The API refuses to force a call from a model that is thinking.
  const thinking = wire.forcesCall(request) ? undefined : params.thinking;
  const fields = { ...params, model: model.name, stream: request.streaming, ...fitOutput(thinking, limit) };
  return wire.joinBody(fields, {
    tools: request.tools.length > 0 ? encodeTools(request.tools) : '',
    system: hasSystem && first.content.trim() ? `[${withBreakpoint(blocksOf(first))}]` : '',
    messages: encodeTurns(request.messages.slice(hasSystem ? 1 : 0), blocksOf),
  });
}
