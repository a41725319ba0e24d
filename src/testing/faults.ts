// Finds in a request what a real server would answer with a 400.
import type { IncomingMessage } from 'node:http';
import { isRecord } from '../core/check.js';
import { type Body, toolNames } from './request.js';
import type { WireMessage } from './types.js';

const MAX_TOOLS = 128;
const MAX_CALL_ID_LENGTH = 40;
const MAX_CACHE_MARKS = 4;
const TOOL_NAME = /^[\w-]{1,64}$/;
const ROLES = new Set(['system', 'developer', 'user', 'assistant', 'tool']);
/** From this version on, Anthropic's API takes no sampling parameters. */
const NO_SAMPLING_VERSION = '2026-10-21';

const records = (value: unknown) => (Array.isArray(value) ? value.filter(isRecord) : []);

export function findFault(body: Body, { url = '', headers }: IncomingMessage): string | undefined {
  const path = /\/(chat\/completions|responses|messages)(\?|$)/.exec(url)?.[1];
  if (!path) return undefined;
  if (typeof body.model !== 'string') return 'model is required.';
  const fault = findToolFault(body);
  if (fault || path === 'chat/completions') return fault ?? findChatFault(body);
  return path === 'responses' ? findResponsesFault(body) : findAnthropicFault(body, `${headers['anthropic-version']}`);
}

function findToolFault({ tools, tool_choice }: Body): string | undefined {
  if (tool_choice && !tools) return 'tool_choice is only allowed when tools are specified.';
  for (const tool of records(tools)) {
    const { name, parameters, input_schema: schema = parameters } = isRecord(tool.function) ? tool.function : tool;
    if (!isRecord(schema)) continue;
    const combined = ['anyOf', 'oneOf', 'allOf', 'enum', 'not'].find((keyword) => keyword in schema);
    if (combined) return `The schema of ${name} may not have ${combined} at the top level.`;
    if (hasDraft7Tuple(schema)) return `The schema of ${name} has a list for items: a tuple needs prefixItems.`;
  }
  return undefined;
}

function hasDraft7Tuple(schema: unknown): boolean {
  if (typeof schema !== 'object' || schema === null) return false;
  const { type, items, default: _, examples: __, ...rest } = schema as Body;
  return (type === 'array' && Array.isArray(items)) || [items, ...Object.values(rest)].some(hasDraft7Tuple);
}

function findResponsesFault({ input, previous_response_id, conversation }: Body): string | undefined {
  const items = records(input);
  // llama.cpp's rule. OpenAI guesses the type.
  const untyped = items.findIndex(({ role, type }) => role === 'assistant' && type !== 'message');
  if (untyped >= 0) return `input[${untyped}] is an assistant item without type: 'message'.`;
  const ids = (type: string) => items.filter((item) => item.type === type).map((item) => item.call_id);
  return previous_response_id || conversation
    ? undefined
    : findUnpaired(ids('function_call'), ids('function_call_output'));
}

function findAnthropicFault(body: Body, version: string): string | undefined {
  if (!Number.isInteger(body.max_tokens)) return 'max_tokens is required.';
  const sampling = ['temperature', 'top_p', 'top_k'].find((field) => field in body);
  if (sampling && /^\d/.test(version) && version >= NO_SAMPLING_VERSION)
    return `${sampling} is not supported in API version ${version}.`;
  const blocks = records(body.messages).flatMap(({ content }) => records(content));
  if (blocks.some(({ type, text }) => type === 'text' && !/\S/.test(`${text}`))) return 'A text block is blank.';
  const marks = [...records(body.tools), ...records(body.system), ...blocks].filter((block) => block.cache_control);
  if (marks.length > MAX_CACHE_MARKS) return `At most ${MAX_CACHE_MARKS} blocks may have cache_control.`;
  const ids = (type: string, field: string) =>
    blocks.filter((block) => block.type === type).map((block) => block[field]);
  return findUnpaired(ids('tool_use', 'id'), ids('tool_result', 'tool_use_id'));
}

function findUnpaired(calls: unknown[], results: unknown[]): string | undefined {
  const unanswered = calls.find((id) => !results.includes(id));
  if (unanswered) return `The tool call ${unanswered} has no result.`;
  const unasked = results.find((id) => !calls.includes(id));
  return unasked ? `The result for ${unasked} answers no tool call.` : undefined;
}

function findChatFault(body: Body): string | undefined {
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
