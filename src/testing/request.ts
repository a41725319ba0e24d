// Reads a Chat Completions request, and finds in it what OpenAI would refuse.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { isRecord } from '../core/check.js';
import type { ScriptedRequest, WireMessage } from './types.js';

export const CHARACTERS_PER_TOKEN = 4;
const TOKENS_PER_MESSAGE = 4;
const TOKENS_PER_IMAGE = 85;
const MAX_TOOLS = 128;
const MAX_CALL_ID_LENGTH = 40;
const TOOL_NAME = /^[\w-]{1,64}$/;
const ROLES = new Set(['system', 'developer', 'user', 'assistant', 'tool']);

type Body = Record<string, unknown>;

function textOf(message: WireMessage | undefined): string {
  const content = message?.content ?? '';
  return typeof content === 'string' ? content : content.map((part) => part.text ?? '').join('');
}

function toolNames({ tools }: Body): string[] {
  return Array.isArray(tools) ? tools.map((tool) => tool?.function?.name ?? tool?.name) : [];
}

export function describeRequest(body: Body, incoming: IncomingMessage, response: ServerResponse): ScriptedRequest {
  // The Responses and embeddings APIs also take a bare string.
  const input = typeof body.input === 'string' ? [{ role: 'user', content: body.input }] : body.input;
  const messages = (body.messages ?? input ?? []) as WireMessage[];
  const asked = messages.findLastIndex(({ role }) => role === 'user');
  let signal: AbortSignal | undefined;
  return {
    path: incoming.url ?? '',
    body,
    headers: incoming.headers,
    messages,
    tools: toolNames(body),
    system: textOf(messages.find(({ role }) => role === 'system')),
    prompt: textOf(messages[asked]),
    round: messages.slice(asked + 1).filter(({ role }) => role === 'assistant').length,
    last: messages.at(-1) as WireMessage,
    // Made on demand, because a signal costs more than the rest of this and few scripts read it.
    get signal() {
      signal ??= hangUpSignal(response);
      return signal;
    },
  };
}

function hangUpSignal(response: ServerResponse): AbortSignal {
  const controller = new AbortController();
  const closed = () => response.writableEnded || controller.abort();
  if (response.destroyed) closed();
  else response.once('close', closed);
  return controller.signal;
}

export function countInputTokens({ messages, body }: ScriptedRequest): number {
  let characters = body.tools ? JSON.stringify(body.tools).length : 0;
  let tokens = messages.length * TOKENS_PER_MESSAGE;
  for (const message of messages) {
    characters += textOf(message).length;
    for (const call of message.tool_calls ?? [])
      characters += call.function.name.length + call.function.arguments.length;
    if (Array.isArray(message.content)) tokens += message.content.filter((p) => p.image_url).length * TOKENS_PER_IMAGE;
  }
  return tokens + Math.ceil(characters / CHARACTERS_PER_TOKEN);
}

/** Why OpenAI would answer 400, if it would. */
export function findFault(body: Body): string | undefined {
  if (typeof body.model !== 'string') return 'model is required.';
  if (body.stream_options && !body.stream) return 'stream_options is only allowed when stream is true.';
  for (const field of ['max_tokens', 'max_completion_tokens']) {
    const limit = body[field] ?? 1;
    if (!Number.isInteger(limit) || Number(limit) < 1) return `${field} must be a whole number, 1 or more.`;
  }
  const names = toolNames(body);
  if (body.tools && (names.length < 1 || names.length > MAX_TOOLS)) return `tools must list 1 to ${MAX_TOOLS} tools.`;
  const illegal = names.findIndex((name) => !TOOL_NAME.test(name ?? ''));
  if (illegal >= 0) return `tools[${illegal}].function.name must match ${TOOL_NAME.source}.`;
  if (!Array.isArray(body.messages) || body.messages.length === 0) return 'messages must be a non-empty array.';
  return findHistoryFault(body.messages);
}

function findHistoryFault(messages: WireMessage[]): string | undefined {
  const unanswered = new Set<string | undefined>();
  const missing = () => `These tool calls have no tool message after them: ${[...unanswered].join(', ')}.`;
  for (const [index, message] of messages.entries()) {
    const fault = findMessageFault(message);
    if (fault) return `messages[${index}] ${fault}.`;
    if (message.role === 'tool') {
      if (unanswered.delete(message.tool_call_id)) continue;
      return `messages[${index}] answers ${message.tool_call_id}, which is no open call of the assistant message before it.`;
    }
    if (unanswered.size > 0) return missing();
    for (const { id } of message.tool_calls ?? []) {
      if (unanswered.has(id)) return `messages[${index}] uses the call id ${id} twice.`;
      unanswered.add(id);
    }
  }
  return unanswered.size > 0 ? missing() : undefined;
}

function findMessageFault(message: WireMessage): string | undefined {
  if (!isRecord(message) || !ROLES.has(message.role)) return 'has no valid role';
  const { content, tool_calls: calls } = message;
  const hasContent = typeof content === 'string' || (Array.isArray(content) && content.every(isRecord));
  if (!hasContent && (content != null || !calls)) return 'has no valid content';
  if (!calls) return undefined;
  if (!Array.isArray(calls) || calls.length === 0) return 'has an empty tool_calls';
  for (const call of calls) {
    if (!call?.id || call.id.length > MAX_CALL_ID_LENGTH)
      return `needs call ids of 1 to ${MAX_CALL_ID_LENGTH} characters`;
    if (!TOOL_NAME.test(call.function?.name ?? '')) return `has a call whose name does not match ${TOOL_NAME.source}`;
    if (typeof call.function.arguments !== 'string') return 'has a call whose arguments are not a string';
  }
  return undefined;
}
