// Reads the facts of a call from a provider's response or stream, whichever API it came from.
import { isRecord } from '../core/check.js';
import type { Metered } from '../core/model.js';
import { readUsage } from '../models/usage.js';
import { inspectReply, inspectValue, type ReplyFacts } from '../output/outcome.js';

export interface Reading extends ReplyFacts {
  model?: string;
  usage?: Metered;
  /** Set for a response that is not a reply, such as embeddings, which is inspected as a value. */
  other?: { value: unknown };
}

const fields = (value: unknown) => (isRecord(value) ? value : {});
const list = (value: unknown) => (Array.isArray(value) ? value.map(fields) : []);
const text = (value: unknown) => (typeof value === 'string' ? value : '');

/** A Chat Completions choice, whole or as a chunk. */
function addChoice(reading: Reading, choice: Record<string, unknown>): void {
  const message = fields(choice.message ?? choice.delta);
  reading.text += text(message.content ?? choice.text) + text(message.refusal);
  reading.refused ||= text(message.refusal) !== '';
  reading.hasCalls ||=
    list(message.tool_calls).length > 0 || isRecord(message.function_call) || isRecord(message.audio);
  reading.stopReason = text(choice.finish_reason) || reading.stopReason;
}

/** An Anthropic content block, a Responses output item or a Gemini part. */
function addBlock(reading: Reading, block: Record<string, unknown>): void {
  if (block.type === 'reasoning' || block.thought) return;
  reading.text += text(block.text) + text(block.refusal);
  reading.refused ||= block.type === 'refusal';
  reading.hasCalls ||= /(?:tool_use|_call)$/.test(text(block.type)) || isRecord(block.functionCall);
  if (block.type === 'message') for (const part of list(block.content)) addBlock(reading, part);
}

/** The SDK asks for embeddings as base64 floats. */
function decoded(entry: Record<string, unknown>): unknown {
  if (typeof entry.embedding !== 'string') return entry;
  const { buffer } = Uint8Array.from(Buffer.from(entry.embedding, 'base64'));
  return { embedding: new Float32Array(buffer, 0, buffer.byteLength >> 2) };
}

export function readResponse(value: unknown): Reading {
  const body = fields(value);
  const reading: Reading = {
    text: text(value),
    model: text(body.model ?? body.modelVersion) || undefined,
    usage: readUsage(body.usage ?? body.usageMetadata, body.service_tier),
    stopReason: text(body.stop_reason ?? body.stopReason ?? body.finish_reason ?? body.finishReason) || undefined,
  };
  if (Array.isArray(body.choices)) addChoice(reading, fields(body.choices[0]));
  else if (Array.isArray(body.candidates)) {
    const { content, finishReason } = fields(body.candidates[0]);
    for (const part of list(fields(content).parts)) addBlock(reading, part);
    reading.stopReason = text(finishReason ?? fields(body.promptFeedback).blockReason) || undefined;
  } else if (body.object === 'response' || (Array.isArray(body.content) && reading.stopReason)) {
    for (const block of list(body.output ?? body.content)) addBlock(reading, block);
    reading.stopReason ??= text(fields(body.incomplete_details).reason ?? body.status) || undefined;
  } else if (typeof (body.text ?? body.content) === 'string') {
    reading.text = text(body.text ?? body.content);
    reading.hasCalls = list(body.toolCalls ?? body.tool_calls).length > 0;
  } else if (typeof value !== 'string') {
    reading.other = { value: body.object === 'list' ? list(body.data).map(decoded) : value };
  }
  return reading;
}

/** Reads the parsed events of a stream, as far as it went. */
export function readStream(events: readonly unknown[]): Reading {
  const reading: Reading = { text: '' };
  let opening: Record<string, unknown> = {};
  for (const event of events.map(fields)) {
    const delta = fields(event.delta);
    if (/^response\.(?:completed|incomplete|failed)$/.test(text(event.type))) {
      return readResponse({ object: 'response', ...fields(event.response) });
    }
    if (event.type === 'response.output_text.delta') reading.text += text(event.delta);
    else if (event.type === 'message_start') opening = fields(event.message);
    else if (event.type === 'content_block_start') addBlock(reading, fields(event.content_block));
    else if (event.type === 'content_block_delta') reading.text += text(delta.text);
    else if (event.type === 'message_delta') {
      const closing = Object.entries(fields(event.usage)).filter(([, tokens]) => tokens !== null);
      reading.usage = readUsage({ ...fields(opening.usage), ...Object.fromEntries(closing) });
      reading.stopReason = text(delta.stop_reason) || undefined;
    } else {
      for (const choice of list(event.choices)) if (!choice.index) addChoice(reading, choice);
      reading.usage = readUsage(event.usage, event.service_tier) ?? reading.usage;
    }
    reading.model ??= text(event.model ?? opening.model) || undefined;
  }
  return reading;
}

export function inspectReading(reading: Reading): string | undefined {
  // A value with no text may still have a bad stop reason, and is no emptier for it than a reply that only calls tools.
  return reading.other
    ? (inspectReply({ ...reading, hasCalls: true }) ?? inspectValue(reading.other.value))
    : inspectReply(reading);
}
