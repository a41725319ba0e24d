// What the three encoders share. They join cached JSON texts, so a round serialises only what is new in it.
import { createHash } from 'node:crypto';
import { isRecord } from '../core/check.js';
import type { AssistantMessage, Json, Message, ToolCall } from '../core/messages.js';
import type { Model, ToolChoice } from '../core/model.js';
import { parseJson } from '../core/text.js';
import { LIMIT_FIELDS } from './config.js';
import type { WireRequest } from './protocol.js';

/** A placeholder for providers that reject empty text. */
export const NOTHING = '(empty)';
/** A placeholder for providers that require a user message at this point. */
export const GO_ON = 'Continue.';

const escaped = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;

/**
 * JSON in ASCII, so that a long history is sent without being measured and encoded again in every round. It has no half
 * surrogate pairs, which some servers refuse even when escaped.
 */
export function toJson(value: unknown): string {
  let json = JSON.stringify(value);
  if (json.includes('\\ud'))
    json = JSON.stringify(value, (_, part) => (typeof part === 'string' ? part.replace(/\p{Cs}/gu, '\ufffd') : part));
  return json.replace(/[\x80-\uffff]/g, escaped);
}

/** An object of `fields`, then of members that are JSON already. An empty member is left out. */
export function joinBody(fields: object, members: Record<string, string>): string {
  let body = toJson(fields).slice(0, -1);
  for (const [name, json] of Object.entries(members)) if (json) body += `,"${name}":${json}`;
  return `${body}}`;
}

/** An array of items that are JSON already. `join` would copy a long history, which `+` leaves until it is sent. */
export function joinList(items: readonly string[]): string {
  return `[${items.reduce((list, item, index) => (index === 0 ? item : `${list},${item}`), '')}]`;
}

const encoded = new WeakMap<Message, { style: string; json: string }>();

/** Encodes a message once. `style` must name all else that the result depends on. */
export function encodeOnce(message: Message, style: string, encode: (message: Message) => object[]): string {
  const known = encoded.get(message);
  if (known?.style === style) return known.json;
  const json = encode(message).map(toJson).join(',');
  encoded.set(message, { style, json });
  return json;
}

/** Anthropic's API requires a limit, and every current model allows this one. */
const ANTHROPIC_OUTPUT_TOKENS = 8192;

const MIN_THINKING_TOKENS = 1024;

/** Thinking is part of the output, so its budget must be under the limit. 0 if too little is left to think at all. */
export function thinkingWithin(budget: number, limit: number): number {
  if (budget < limit) return budget;
  return limit / 2 < MIN_THINKING_TOKENS ? 0 : Math.floor(limit / 2);
}

export function thinkingBudget(thinking: unknown): number {
  return isRecord(thinking) && typeof thinking.budget_tokens === 'number' ? thinking.budget_tokens : 0;
}

/** The lowest output limit that the model's options set, or that its API requires. */
export function ownLimitOf({ api, maxOutputTokens, params = {} }: Model): number | undefined {
  const limits = [maxOutputTokens, ...LIMIT_FIELDS.map((field) => params[field])].filter(Boolean) as number[];
  if (limits.length > 0) return Math.min(...limits);
  return api === 'anthropic' ? thinkingBudget(params.thinking) + ANTHROPIC_OUTPUT_TOKENS : undefined;
}

/** A choice that forces a call would force one in every round, and the task could never end. */
function unforced(choice: unknown): unknown {
  if (!isRecord(choice)) return choice === 'none' ? choice : 'auto';
  if (choice.type === 'auto' || choice.type === 'none') return choice;
  if (choice.type === 'any' || choice.type === 'tool') return { ...choice, type: 'auto', name: undefined };
  if (choice.type !== 'allowed_tools') return 'auto';
  const nested = choice.allowed_tools;
  return isRecord(nested) ? { ...choice, allowed_tools: { ...nested, mode: 'auto' } } : { ...choice, mode: 'auto' };
}

function toolChoiceFor(api: Model['api'], choice: ToolChoice): unknown {
  if (typeof choice === 'string')
    return api === 'anthropic' ? { type: choice === 'required' ? 'any' : choice } : choice;
  const { name } = choice;
  return api === 'chat'
    ? { type: 'function', function: { name } }
    : { type: api === 'anthropic' ? 'tool' : 'function', name };
}

/** The fields that turn on the API's strict JSON mode. Returns `undefined` if the user's `params` choose a format. */
function jsonModeFor({ api, params = {} }: Model, schema: object): object | undefined {
  const format = { name: 'answer', schema, strict: true };
  if (api === 'chat')
    return params.response_format ? undefined : { response_format: { type: 'json_schema', json_schema: format } };
  const field = api === 'anthropic' ? 'output_config' : 'text';
  const own = Object(params[field]);
  if (own.format ?? params.output_format) return undefined;
  return { [field]: { ...own, format: { type: 'json_schema', ...(api === 'anthropic' ? { schema } : format) } } };
}

/** The user's `params` as they apply to this request, and its output limit. */
export function settingsOf(model: Model, request: WireRequest) {
  const params = { ...model.params };
  for (const field of LIMIT_FIELDS) delete params[field];
  if (request.output) Object.assign(params, jsonModeFor(model, request.output));
  if (request.tools.length === 0) {
    delete params.tool_choice;
    delete params.parallel_tool_calls;
  } else if (request.toolChoice) params.tool_choice = toolChoiceFor(model.api, request.toolChoice);
  else if (request.followsReply && params.tool_choice) params.tool_choice = unforced(params.tool_choice);
  const limit = Math.min(request.maxOutputTokens ?? Infinity, ownLimitOf(model) ?? Infinity);
  return { params, limit: limit === Infinity ? undefined : limit };
}

export function forcesCall({ toolChoice = 'auto' }: WireRequest): boolean {
  return toolChoice !== 'auto' && toolChoice !== 'none';
}

/** The system prompt, the end of this request, and the end of the one before, whose cache entry this one reads. */
export function cacheMarksIn(messages: readonly { role: string }[]): number[] {
  const places = [0, messages.findLastIndex(({ role }) => role === 'assistant') - 1, messages.length - 1];
  return places.filter((index) => messages[index]?.role !== 'assistant');
}

/** Marks provider data with the model that it came from, since another would refuse it. */
export function originOf(model: Model): string {
  return `${model.api}:${model.name}`;
}

export function providerDataOf<Data>({ providerData }: AssistantMessage, origin: string): Partial<Data> {
  return isRecord(providerData) && providerData.origin === origin ? (providerData as Partial<Data>) : {};
}

/** The id if it fits `pattern`, or else nine letters and digits made from it, which every provider takes. */
export function legalId(id: string, pattern: RegExp): string {
  return pattern.test(id) ? id : createHash('sha256').update(id).digest('base64').replace(/\W/g, '').slice(0, 9);
}

/** A model may call a name that no tool could have, and its provider then refuses to see that name again. */
export function legalName(name: string): string {
  return name.replace(/[^\w-]/g, '_').slice(0, 64) || 'unnamed';
}

export function legalArguments(call: ToolCall): string {
  return isRecord(parseJson(call.arguments)) ? call.arguments : '{}';
}

type Fields = Record<string, Json>;

/** The order of a reply's parts: its reasoning and remarks as given, and slots for its text and calls, which the message holds. */
export type Layout = (
  | { reasoning: Json }
  | { remark: string; fields: Fields }
  | { slot: 'text' | 'call'; fields?: Fields }
)[];

interface PartEncoders {
  text(text: string, fields?: object): object;
  call(call: ToolCall, fields?: object): object;
}

/** Fills a layout from its message. Reasoning with nothing after it is left out, as providers require. */
export function layOut(message: AssistantMessage, layout: Layout, encode: PartEncoders): object[] {
  const calls = [...(message.toolCalls ?? [])];
  const parts: object[] = [];
  const reasoning: object[] = [];
  const hasText = message.content.trim() !== '';
  let textPlaced = false;
  for (const entry of layout) {
    if ('reasoning' in entry) reasoning.push(entry.reasoning as object);
    else if ('remark' in entry) parts.push(...reasoning.splice(0), encode.text(entry.remark, entry.fields));
    else if (entry.slot === 'call') {
      const call = calls.shift();
      if (call) parts.push(...reasoning.splice(0), encode.call(call, entry.fields));
    } else if (!textPlaced) {
      parts.push(...reasoning.splice(0), encode.text(hasText ? message.content : NOTHING, entry.fields));
      textPlaced = true;
    }
  }
  if (hasText && !textPlaced) parts.push(encode.text(message.content));
  parts.push(...calls.map((call) => encode.call(call)));
  return parts.length > 0 ? parts : [encode.text(NOTHING)];
}
