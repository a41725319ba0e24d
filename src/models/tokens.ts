// Counts tokens without a tokenizer: a bound for budgets, and a guess for the size of a context.
import type { Message } from '../core/messages.js';
import type { ModelRequest, ToolSpec } from '../core/model.js';
import { memoize } from './memo.js';

export const CHARACTERS_PER_TOKEN = 4;

/** An output limit is not lowered below this, since so short a reply would seldom be whole. */
export const MIN_OUTPUT_TOKENS = 256;
/** A long answer, and a limit that every model accepts. */
export const USUAL_OUTPUT_TOKENS = 4_096;

/** Chat templates add a preamble of their own: a date, a default system prompt, the start of the reply. */
export const REQUEST_FRAME = 96;
/** Role markers, and the filler that an encoder may put beside a message. */
const MESSAGE_FRAME = 24;
/** The markup around a call or a tool. */
const TOOL_FRAME = 32;
/** Providers add instructions on calling tools. Anthropic's are the longest, at several hundred tokens. */
export const TOOLS_PREAMBLE = 800;
/** Images are scaled down before they are metered. gpt-4o-mini counts the most: 2,833 and 5,667 for each of 8 tiles. */
export const IMAGE_BOUND = 48_169;
const IMAGE_ESTIMATE = 1_000;

function textsOf(message: Message): string[] {
  if (message.role === 'tool') return [message.content, message.name, message.callId];
  if (message.role !== 'assistant') return [message.content];
  const texts = [message.content];
  for (const call of message.toolCalls ?? []) texts.push(call.id, call.name, call.arguments);
  return texts;
}

function imagesIn(message: Message): number {
  return (message.role === 'user' && message.images?.length) || 0;
}

/** No tokenizer makes more than one token of a byte. */
const boundMessage = memoize((message: Message) => {
  let tokens = MESSAGE_FRAME + imagesIn(message) * IMAGE_BOUND + Buffer.byteLength(textsOf(message).join(''));
  if (message.role !== 'assistant') return tokens;
  tokens += (message.toolCalls?.length ?? 0) * TOOL_FRAME;
  return tokens + Buffer.byteLength((message.reasoning ?? '') + JSON.stringify(message.providerData ?? 0));
});

const boundTools = memoize((tools: readonly ToolSpec[]) =>
  tools.length === 0 ? 0 : TOOLS_PREAMBLE + tools.length * TOOL_FRAME + Buffer.byteLength(JSON.stringify(tools)),
);

/** The most input tokens that the request can be billed for. `params` count because a schema in them is input. */
export function inputUpperBound(
  { messages, tools }: Pick<ModelRequest, 'messages' | 'tools'>,
  params?: object,
): number {
  let tokens = REQUEST_FRAME + boundTools(tools) + (params ? Buffer.byteLength(JSON.stringify(params)) : 0);
  for (const message of messages) tokens += boundMessage(message);
  return tokens;
}

export const estimateTokens = memoize((subject: Message | readonly ToolSpec[]): number => {
  if (!('role' in subject)) return subject.length && Math.ceil(JSON.stringify(subject).length / CHARACTERS_PER_TOKEN);
  const replayed = subject.role === 'assistant' && subject.providerData ? (subject.reasoning?.length ?? 0) : 0;
  const characters = textsOf(subject).reduce((sum, text) => sum + text.length, replayed);
  return Math.ceil(characters / CHARACTERS_PER_TOKEN) + 4 + imagesIn(subject) * IMAGE_ESTIMATE;
});
