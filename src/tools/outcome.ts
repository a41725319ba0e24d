import { isRecord, refuse } from '../core/check.js';
import { describeError, type ErrorInfo, messageOf } from '../core/errors.js';
import { isInstance, writeJson } from '../core/json.js';
import type { ToolOutcome } from '../core/steps.js';
import { clip } from '../core/text.js';
import { termsIn } from './wait.js';

/** About 12,000 tokens: a long source file, yet a small part of any current context window. */
const MAX_RESULT_LENGTH = 50_000;
const MAX_ERROR_LENGTH = 8_000;
const MAX_NAME_LENGTH = 200;

/** Registered, because a config file may import another copy of this package than the one that runs it. */
const OUTCOME = Symbol.for('rookery.outcome');

/** Wraps an outcome in a value that a tool can return. `outcomeOf` unwraps it. */
export function answering(outcome: ToolOutcome): { toJSON(): never } {
  const toJSON = () => refuse('it holds what content() gave, which a tool must return by itself');
  return Object.assign({ toJSON }, { [OUTCOME]: outcome });
}

/** What the model sees of a tool's return value. Never throws. */
export function outcomeOf(value: unknown): ToolOutcome {
  if (typeof value === 'string') return { content: clip(value, MAX_RESULT_LENGTH) };
  try {
    const wait = termsIn(value);
    if (wait) return { content: '', wait };
    const shown = (value as { [OUTCOME]?: ToolOutcome } | undefined)?.[OUTCOME];
    if (shown) return { ...shown, content: clip(shown.content, MAX_RESULT_LENGTH) };
    if (value instanceof Error) return errorOutcome(value);
    if (isOpaque(value)) throw new TypeError(`${tagOf(value)} is not data`);
    // A long result is clipped, so only its depth can refuse it.
    const content = writeJson(value ?? null, { replacer: readable, maxCharacters: Infinity });
    return content.length > MAX_RESULT_LENGTH ? { content: clip(content, MAX_RESULT_LENGTH) } : { content, json: true };
  } catch (error) {
    const why = clip(messageOf(error), MAX_ERROR_LENGTH);
    return { failure: 'bad_result', content: `The tool ran, but its result cannot be written as JSON: ${why}` };
  }
}

/** JSON as a tool's result is written, but it throws where some of the value would not show. */
export function wholeJson(value: unknown): string {
  return writeJson(value, {
    replacer(key, part) {
      const shown = readable.call(this, key, part);
      const isBlank = isRecord(shown) && isInstance(shown) && Object.keys(shown).length === 0;
      if (typeof part !== 'function' && !isBlank && !isOpaque(part)) return shown;
      throw new TypeError(`${key || 'it'} is an instance of ${(part as object).constructor?.name}, which is not data`);
    },
  });
}

/** A JSON replacer for the values that JSON refuses, or would silently turn into `{}` or `null`. */
function readable(this: Record<string, unknown>, key: string, value: unknown): unknown {
  if (typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value))) return String(value);
  if (typeof value !== 'object' || value === null) return value;
  // A Buffer's `toJSON` has been applied to `value` by now.
  const original = this[key];
  if (ArrayBuffer.isView(original) || original instanceof ArrayBuffer) return readableBytes(original);
  if (value instanceof Set || /(?:URLSearchParams|Headers|FormData)\]$/.test(tagOf(value)))
    return [...(value as Set<unknown>)];
  if (value instanceof RegExp) return String(value);
  if (value instanceof Error) return { name: value.name, message: value.message, code: describeError(value).code };
  if (value instanceof Map) {
    return [...value.keys()].every((name) => typeof name === 'string') ? Object.fromEntries(value) : [...value];
  }
  if (value instanceof Promise) throw new TypeError(`${key} is a promise that was not awaited`);
  return isOpaque(value) ? tagOf(value) : value;
}

function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value);
}

/** An iterator, a stream, a `Blob` or the like, which JSON would show as `{}` however much it holds. */
function isOpaque(value: unknown): boolean {
  if (typeof value !== 'object') return false;
  return (
    /(?:Iterator|Generator|Stream|Response|Blob|File|WeakMap|WeakSet)\]$/.test(tagOf(value)) &&
    Object.keys(value as object).length === 0
  );
}

function readableBytes(bytes: ArrayBufferView | ArrayBuffer): unknown {
  const isNumbers = !(bytes instanceof Uint8Array) && Symbol.iterator in bytes;
  if (isNumbers) return [...(bytes as Float64Array)];
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(bytes as Uint8Array);
    if (!text.includes('\0')) return text;
  } catch {
    // Not text, then.
  }
  return `[${bytes.byteLength} bytes of binary data]`;
}

/** What the model sees of something that a tool threw. Never throws. */
export function errorOutcome(thrown: unknown): ToolOutcome {
  const error = bounded(describeError(thrown));
  return { failure: 'error', content: explain(error), error };
}

function bounded(error: ErrorInfo): ErrorInfo {
  return {
    ...error,
    name: clip(error.name, MAX_NAME_LENGTH),
    ...(error.code && { code: clip(error.code, MAX_NAME_LENGTH) }),
    message: clip(String(error.message), MAX_ERROR_LENGTH),
    ...(error.stack && { stack: clip(error.stack, MAX_ERROR_LENGTH) }),
    ...(error.cause && { cause: bounded(error.cause) }),
  };
}

function explain({ name, message, code, status, cause }: ErrorInfo): string {
  const facts = [code && `code ${code}`, status !== undefined && `status ${status}`].filter(Boolean).join(', ');
  const kind = name === 'RookeryError' ? 'Error' : name;
  return `${kind}: ${message}${facts && ` (${facts})`}${cause ? `\nCaused by ${explain(cause)}` : ''}`;
}

export function timeoutOutcome(name: string, timeoutMs: number): ToolOutcome {
  return { failure: 'timeout', content: `${name} timed out after ${timeoutMs} ms. Its outcome is unknown.` };
}

export function cancelledOutcome(name: string, begun: boolean): ToolOutcome {
  const content = begun ? 'while it ran. Its outcome is unknown.' : 'before it began. It did nothing.';
  return { failure: 'cancelled', content: `${name} was cancelled ${content}` };
}
