// JSON as it was written. A number that JavaScript would round travels as a marked string, and is printed as it came.
import { excessOf } from '../../core/json.js';
import { parseJson } from '../../core/text.js';
import { randomKey } from './storage.js';

/** Random, so that no string from a model or a tool can pass for a number. */
const MARK = randomKey();
const MARKED = new RegExp(`"${MARK}([^"]*)"`, 'g');

export const JSON_STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/;
const STRING_OR_NUMBER = new RegExp(`${JSON_STRING.source}|-?\\d[\\d.eE+-]*`, 'g');

/** The value, for `pretty`, or the text itself if that is not JSON or is over a limit. */
export function parseExact(text: string): unknown {
  const value = excessOf(text) ? undefined : parseJson(text);
  if (value === undefined) return text;
  if (!/[\d.]{16}|\d[eE]/.test(text)) return value;
  const keep = (token: string) => (token[0] === '"' || String(Number(token)) === token ? token : `"${MARK}${token}"`);
  return JSON.parse(text.replace(STRING_OR_NUMBER, keep));
}

export function pretty(value: unknown): string {
  return (JSON.stringify(value, null, 2) ?? '').replace(MARKED, '$1');
}
