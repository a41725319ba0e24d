// The facts of a call that an item made. The engines' decoders read the three APIs; only other shapes are read here.
import { isRecord } from '../core/check.js';
import type { Metered, Model, Reply } from '../core/model.js';
import { Draft } from '../models/draft.js';
import { PROTOCOLS } from '../models/protocols.js';
import { readUsage } from '../models/usage.js';
import { inspectReply, inspectValue, type ReplyFacts } from '../output/outcome.js';

export interface Reading extends ReplyFacts {
  model?: string;
  usage?: Metered;
  toolCalls?: Reply['toolCalls'];
  reasoning?: string;
  /** Set for a response that is not a reply, such as embeddings, which is inspected as a value. */
  other?: { value: unknown };
}

type Fields = Record<string, unknown>;

const fields = (value: unknown): Fields => (isRecord(value) ? value : {});
const list = (value: unknown) => (Array.isArray(value) ? value.map(fields) : []);
const word = (value: unknown) => (typeof value === 'string' && value ? value : undefined);
const ignore = () => {};
const UNHEARD = { text: ignore, reasoning: ignore, progress: ignore, alive: ignore, metered: ignore, restart: ignore };

/** Only the first of several choices is judged. That of a legacy completion has its text in place of a message. */
function firstChoice(chunk: Fields): Fields {
  const choices = list(chunk.choices).filter(({ index }) => !index);
  return {
    ...chunk,
    choices: choices.map((each) => ('text' in each ? { delta: { content: each.text }, ...each } : each)),
  };
}

function decode(api: Model['api'], form: 'body' | 'event', payloads: Fields[]): Reading {
  const draft = new Draft(UNHEARD);
  const decoder = PROTOCOLS[api].decoder(draft);
  for (const payload of payloads) {
    try {
      // A decoder writes to what it reads, and a body is the caller's own value.
      const own = form === 'body' ? JSON.parse(JSON.stringify(payload)) : payload;
      decoder[form]((api === 'chat' ? firstChoice(own) : own) as never);
    } catch {
      // The reply is paid for and is the caller's to use, so a part of the wrong shape is passed over.
    }
  }
  const { text, reasoning, toolCalls, stopReason, refused, usage } = draft.end();
  const model = payloads.map((each) => word(fields(each.message ?? each.response ?? each).model)).findLast(Boolean);
  // Until its end, Anthropic's stream has counted only the first token of output.
  const metered = api === 'anthropic' && !draft.whole ? undefined : usage;
  const hasCalls = toolCalls.length > 0 || draft.hasOtherOutput;
  return { text, reasoning, toolCalls, stopReason, refused, model, usage: metered, hasCalls };
}

/** The SDK asks for embeddings as base64 floats. */
function decoded(entry: Fields): unknown {
  if (typeof entry.embedding !== 'string') return entry;
  const { buffer } = Uint8Array.from(Buffer.from(entry.embedding, 'base64'));
  return { embedding: new Float32Array(buffer, 0, buffer.byteLength >> 2) };
}

export function readResponse(value: unknown): Reading {
  const body = fields(value);
  if (Array.isArray(body.choices)) return decode('chat', 'body', [body]);
  if (body.object === 'response') return decode('responses', 'body', [{ status: 'completed', ...body }]);
  if (Array.isArray(body.content) && body.stop_reason) return decode('anthropic', 'body', [body]);

  // Gemini's own API has candidates. The AI SDK and its like give the text, and the rest beside it.
  const [candidate] = Array.isArray(body.candidates) ? [fields(body.candidates[0])] : [];
  const parts = list(candidate ? fields(candidate.content).parts : body.content);
  const said = parts.map((part) => (part.thought || part.type === 'reasoning' ? '' : (word(part.text) ?? ''))).join('');
  const ended = candidate ? (candidate.finishReason ?? fields(body.promptFeedback).blockReason) : body.finishReason;
  const stopReason = word(ended ?? body.stop_reason ?? body.stopReason ?? body.finish_reason);
  const given = [value, body.text, body.content].find((each) => typeof each === 'string');
  const isReply = given !== undefined || candidate || (stopReason && Array.isArray(body.content));
  return {
    text: given ?? said,
    stopReason,
    model: word(body.model ?? body.modelVersion),
    usage: readUsage(body.usage ?? body.usageMetadata, body.service_tier),
    hasCalls: list(body.toolCalls ?? body.tool_calls).length > 0 || parts.some((part) => part.functionCall),
    other: isReply ? undefined : { value: body.object === 'list' ? list(body.data).map(decoded) : value },
  };
}

/** Reads the parsed events of a stream, as far as it went. */
export const readStream = (api: Model['api'], events: unknown[]) => decode(api, 'event', events.map(fields));

export function inspectReading(reading: Reading): string | undefined {
  // A value that is not a reply may still have a bad stop reason. `hasCalls` keeps its lack of text from counting as empty.
  return reading.other
    ? (inspectReply({ ...reading, hasCalls: true }) ?? inspectValue(reading.other.value))
    : inspectReply(reading);
}
