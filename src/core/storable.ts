import { RookeryError } from './errors.js';
import { excessOf, isInstance, MAX_JSON_DEPTH, TOO_DEEP } from './json.js';
import type { Json } from './messages.js';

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
  if (within.length >= MAX_JSON_DEPTH) return { path: '', is: TOO_DEEP };

  const isList = Array.isArray(value);
  if (isInstance(value)) {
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

/** Returns a copy of the value, as a replay would return it. `owner` names it in the `unstorable_value` error. */
export function storable(value: unknown, owner: string, maxCharacters?: number): Json | undefined {
  if (value === undefined) return undefined;
  const refusal = (why: string) => new RookeryError('unstorable_value', `${owner} cannot be stored: ${why}.`);
  const flaw = flawIn(value, []);
  if (flaw) throw refusal(`value${flaw.path.slice(0, 200)} is ${flaw.is}. Use plain JSON data`);
  const text = JSON.stringify(value);
  const excess = excessOf(text, maxCharacters);
  if (excess) throw refusal(`its JSON is ${excess}`);
  return JSON.parse(text);
}
