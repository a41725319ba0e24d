import { createHash } from 'node:crypto';
import { isRecord } from '../core/check.js';
import { messageOf, RookeryError } from '../core/errors.js';
import type { Json } from '../core/messages.js';

/** Every rerun reads an item's values whole, so anything larger belongs in a file whose path is the value. */
export const MAX_VALUE_CHARACTERS = 16 * 1024 * 1024;
/** Well inside the stack that JSON and a port need for a value. */
const MAX_DEPTH = 200;

type Flaw = { path: string; is: string };

function pathTo(key: string | number): string {
  return typeof key === 'string' && /^[a-z_$][\w$]*$/i.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
}

/** The first part of a value that JSON would drop or change. */
function flawIn(value: unknown, within: object[]): Flaw | undefined {
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return undefined;
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : { path: '', is: String(value) };
  if (typeof value !== 'object') return { path: '', is: value === undefined ? 'undefined' : `a ${typeof value}` };
  if (within.includes(value)) return { path: '', is: 'a circular reference' };
  if (within.length >= MAX_DEPTH) return { path: '', is: `nested more than ${MAX_DEPTH} deep` };

  const isList = Array.isArray(value);
  const prototype = Object.getPrototypeOf(value);
  // Not compared with Object.prototype, since a plain object may come from another realm.
  if (!isList && prototype !== null && Object.getPrototypeOf(prototype) !== null) {
    return { path: '', is: `an instance of ${value.constructor?.name || 'a class'}` };
  }
  within.push(value);
  for (const [key, entry] of isList ? value.entries() : Object.entries(value)) {
    const flaw = isList || entry !== undefined ? flawIn(entry, within) : undefined;
    if (flaw) return { ...flaw, path: pathTo(key) + flaw.path };
  }
  within.pop();
  return undefined;
}

/** A copy of the value as a replay will give it back. `owner` names it in the `unstorable_value` error. */
export function storable(value: unknown, owner: string): Json | undefined {
  if (value === undefined) return undefined;
  const refusal = (why: string) => new RookeryError('unstorable_value', `${owner} cannot be stored: ${why}.`);
  const flaw = flawIn(value, []);
  if (flaw) throw refusal(`value${flaw.path.slice(0, 200)} is ${flaw.is}. Only plain JSON data can be`);
  const text = JSON.stringify(value);
  if (text.length > MAX_VALUE_CHARACTERS) {
    throw refusal(`its JSON has ${text.length} characters, and the limit is ${MAX_VALUE_CHARACTERS}`);
  }
  return JSON.parse(text);
}

export function digest(content: string | Uint8Array): string {
  return createHash('sha256').update(content).digest('base64url').slice(0, 22);
}

/** Inputs are compared and never stored, so they may be richer than JSON. The order of an object's keys does not count. */
export function fingerprint(input: unknown): string {
  const sorted = new Map<object, object>();
  function comparable(this: Record<string, unknown>, key: string, value: unknown): unknown {
    if (typeof value === 'bigint' || value instanceof RegExp) return String(value);
    if (typeof value === 'number' && !Number.isFinite(value)) return String(value);
    if (value instanceof ArrayBuffer) return digest(new Uint8Array(value));
    // A Buffer's `toJSON` has made `value` a list of numbers by now.
    const bytes = this[key];
    if (ArrayBuffer.isView(bytes)) return digest(new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength));
    if (!isRecord(value)) return value;
    // One copy per object, so that JSON.stringify still notices a cycle.
    if (!sorted.has(value)) {
      const isCollection = value instanceof Map || value instanceof Set;
      sorted.set(
        value,
        isCollection ? [...value] : Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))),
      );
    }
    return sorted.get(value);
  }
  try {
    return digest(JSON.stringify(input, comparable) ?? '');
  } catch (cause) {
    throw new RookeryError('invalid_input', `The input cannot be compared between runs: ${messageOf(cause)}`, {
      cause,
    });
  }
}
