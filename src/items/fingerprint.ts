// Inputs are compared and never stored, so they may be richer than JSON.
import { createHash, randomUUID } from 'node:crypto';
import { types } from 'node:util';
import { isRecord } from '../core/check.js';
import { messageOf, RookeryError } from '../core/errors.js';
import { isInstance } from '../core/json.js';
import { digest } from './digest.js';

/** Part of an input keeps its content where nothing can read it. */
class Hidden extends Error {}

const privateFields = new WeakMap<object, string[]>();

/** Only a class's source says what private fields it has. */
function privateFieldsOf(prototype: object | null): string[] {
  if (!prototype) return [];
  let names = privateFields.get(prototype);
  if (!names) {
    const uses = String(prototype.constructor).matchAll(/\bthis\.#([\w$]+)(?![\w$(])/g);
    const own = Array.from(uses, ([, name]) => name as string);
    names = [...new Set([...own, ...privateFieldsOf(Object.getPrototypeOf(prototype))])];
    privateFields.set(prototype, names);
  }
  return names;
}

function contentOf(value: Record<string, unknown>): unknown {
  if (value instanceof Map || value instanceof Set) return [...value];
  const entries = Object.entries(value);
  if (isInstance(value)) {
    const kind = value.constructor?.name || 'a class';
    if (types.isBoxedPrimitive(value)) return String(value);
    if (/^(URLSearchParams|Headers|FormData)$/.test(kind)) return [kind, ...(value as unknown as Iterable<unknown>)];
    if (value instanceof Error) entries.push(['name', value.name], ['message', value.message], ['cause', value.cause]);
    for (const name of privateFieldsOf(Object.getPrototypeOf(value))) {
      if (!(name in value)) throw new Hidden(`the private field #${name} of ${kind}, which has no getter ${name}`);
      entries.push([name, value[name]]);
    }
    if (entries.length === 0) throw new Hidden(`an instance of ${kind}, which shows no content`);
  }
  return Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** The order of an object's keys does not count. Blobs can only be read later, so they are added to `blobs`. */
function comparableText(input: unknown, blobs: Blob[]): string {
  const contents = new Map<object, unknown>();
  function comparable(this: Record<string, unknown>, key: string, value: unknown): unknown {
    if (typeof value === 'function') throw new Hidden(`a function${key && ` (${key})`}`);
    if (typeof value === 'bigint' || typeof value === 'symbol' || value instanceof RegExp) return String(value);
    if (typeof value === 'number' && !Number.isFinite(value)) return String(value);
    if (types.isAnyArrayBuffer(value)) return digest(new Uint8Array(value));
    // A Buffer's `toJSON` has made `value` a list of numbers by now.
    const bytes = this[key];
    if (ArrayBuffer.isView(bytes)) return digest(new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength));
    if (value instanceof Blob) return ['Blob', blobs.push(value), value.type, (value as File).name];
    if (!isRecord(value)) return value;
    // One copy per object, so that JSON.stringify still notices a cycle.
    if (!contents.has(value)) contents.set(value, contentOf(value));
    return contents.get(value);
  }
  return JSON.stringify(input, comparable) ?? '';
}

async function digestOfBlob(blob: Blob): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of blob.stream()) hash.update(chunk);
  return hash.digest('base64url');
}

/** `isNamed` says that the caller chose the item's ids, and so expects a rerun to find it. */
export async function fingerprint(input: unknown, isNamed: boolean): Promise<string> {
  try {
    const blobs: Blob[] = [];
    let text = comparableText(input, blobs);
    for (const blob of blobs) text += await digestOfBlob(blob);
    return digest(text);
  } catch (cause) {
    if (cause instanceof Hidden && !isNamed) return randomUUID();
    const why =
      cause instanceof Hidden
        ? `it holds ${cause.message}. Pass plain data, or give the object a toJSON() that identifies it.`
        : messageOf(cause);
    throw new RookeryError('invalid_input', `The input cannot be compared between runs: ${why}`, { cause });
  }
}
