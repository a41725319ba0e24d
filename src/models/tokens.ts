// Counts tokens without a tokenizer: a bound for budgets, and a guess for the size of a context.

import { hasAttachments, type Message, type MessageFile } from '../core/messages.js';
import type { ModelRequest, ToolSpec } from '../core/model.js';
import { pagesIn } from './attachments/pages.js';
import { isPdf, textOf } from './attachments/parts.js';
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
/** A PDF's page is metered as its text and as an image. */
const PAGE_BOUND = 8_000;
const PAGE_ESTIMATE = 1_500;

function filesIn(message: Message): MessageFile[] {
  return (hasAttachments(message) && message.files) || [];
}

function textsOf(message: Message): string[] {
  if (message.role !== 'assistant') {
    const files = filesIn(message).map((file) => (isPdf(file) ? file.name : textOf(file)));
    return [message.content, ...files, ...(message.role === 'tool' ? [message.name, message.callId] : [])];
  }
  const texts = [message.content];
  for (const call of message.toolCalls ?? []) texts.push(call.id, call.name, call.arguments);
  return texts;
}

/** The tokens of what is not text, at these rates. */
function pictured(message: Message, perImage: number, perPage: number): number {
  if (!hasAttachments(message)) return 0;
  const pages = filesIn(message).reduce((sum, file) => sum + (isPdf(file) ? pagesIn(file) : 0), 0);
  return (message.images?.length ?? 0) * perImage + pages * perPage;
}

/** No tokenizer makes more than one token of a byte. */
const boundMessage = memoize((message: Message) => {
  let tokens =
    MESSAGE_FRAME + pictured(message, IMAGE_BOUND, PAGE_BOUND) + Buffer.byteLength(textsOf(message).join(''));
  if (message.role !== 'assistant') return tokens;
  tokens += (message.toolCalls?.length ?? 0) * TOOL_FRAME;
  return tokens + Buffer.byteLength((message.reasoning ?? '') + JSON.stringify(message.providerData ?? 0));
});

const boundTools = memoize((tools: readonly ToolSpec[]) =>
  tools.length === 0 ? 0 : TOOLS_PREAMBLE + tools.length * TOOL_FRAME + Buffer.byteLength(JSON.stringify(tools)),
);

/** The most input tokens that the request can be billed for. `params` count because a schema in them is input. */
export function inputUpperBound(
  { messages, tools, output }: Pick<ModelRequest, 'messages' | 'tools'> & { output?: object },
  params?: object,
): number {
  let tokens = REQUEST_FRAME + boundTools(tools) + (params ? Buffer.byteLength(JSON.stringify(params)) : 0);
  if (output) tokens += TOOLS_PREAMBLE + Buffer.byteLength(JSON.stringify(output));
  for (const message of messages) tokens += boundMessage(message);
  return tokens;
}

export const estimateTokens = memoize((subject: Message | readonly ToolSpec[]): number => {
  if (!('role' in subject)) return subject.length && Math.ceil(JSON.stringify(subject).length / CHARACTERS_PER_TOKEN);
  const replayed = subject.role === 'assistant' && subject.providerData ? (subject.reasoning?.length ?? 0) : 0;
  const characters = textsOf(subject).reduce((sum, text) => sum + text.length, replayed);
  return Math.ceil(characters / CHARACTERS_PER_TOKEN) + 4 + pictured(subject, IMAGE_ESTIMATE, PAGE_ESTIMATE);
});
