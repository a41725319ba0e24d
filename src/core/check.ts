// Checks of user options. A schema library would do, but importing one costs more than a cold turn's other work.
import leven from 'leven';
import { messageOf, RookeryError } from './errors.js';
import { writeJson } from './json.js';

/** Throws an `invalid_option` error that names `path` unless the value is acceptable. */
export type Check = (value: unknown, path: string) => void;

/** One check for each option of `T`, so that the compiler notices an option that has none. */
export type Checks<T> = Record<keyof T, Check>;

export function refuse(message: string): never {
  throw new RookeryError('invalid_option', message);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Strings are described, not quoted, because a misplaced one may be a key. */
function show(value: unknown): string {
  if (typeof value === 'string') return value === '' ? 'an empty string' : 'a string';
  if (typeof value === 'function') return 'a function';
  if (value instanceof Promise) return 'a promise (is an await missing?)';
  if (typeof value === 'object' && value !== null) return Array.isArray(value) ? 'an array' : 'an object';
  return String(value);
}

export function is(expected: string, accepts: (value: unknown) => boolean): Check {
  return (value, path) => {
    if (!accepts(value)) refuse(`${path} must be ${expected}, not ${show(value)}.`);
  };
}

/** Node fires a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

export const anything: Check = () => {};
export const string = is('a string', (value) => typeof value === 'string');
export const name = is('a non-empty string', (value) => typeof value === 'string' && value.trim() !== '');
export const boolean = is('true or false', (value) => typeof value === 'boolean');
export const callback = is('a function', (value) => typeof value === 'function');
export const record = is('an object', isRecord);
export const signal = is('an AbortSignal', (value) => value instanceof AbortSignal);
export const date = is('a valid Date', (value) => value instanceof Date && !Number.isNaN(value.getTime()));
export const amount = is('a number, 0 or more', (value) => Number.isFinite(value) && Number(value) >= 0);

export const json: Check = (value, path) => {
  try {
    writeJson(value);
  } catch (error) {
    refuse(`${path} cannot be written as JSON: ${messageOf(error)}`);
  }
};

export function integer(min: number, max = Number.MAX_SAFE_INTEGER): Check {
  const range = max === Number.MAX_SAFE_INTEGER ? `, ${min} or more` : ` from ${min} to ${max}`;
  return is(
    `a whole number${range}`,
    (value) => Number.isInteger(value) && Number(value) >= min && Number(value) <= max,
  );
}

export function milliseconds(min: number): Check {
  return is(
    `a number of milliseconds from ${min} to ${MAX_TIMER_MS}`,
    (value) => typeof value === 'number' && value >= min && value <= MAX_TIMER_MS,
  );
}

export function oneOf(...choices: string[]): Check {
  return (value, path) => {
    if (choices.includes(value as string)) return;
    const given = typeof value === 'string' ? `'${value.slice(0, 24)}'` : show(value);
    refuse(`${path} must be one of ${choices.map((choice) => `'${choice}'`).join(', ')}, not ${given}.`);
  };
}

/** Also accepts a function, whose result is checked when it is called. */
export function orFunction(check: Check): Check {
  return (value, path) => void (typeof value === 'function' || check(value, path));
}

export function listOf(check: Check): Check {
  return (value, path) => {
    is('an array', Array.isArray)(value, path);
    for (const [index, entry] of (value as unknown[]).entries()) check(entry, `${path}[${index}]`);
  };
}

export function mapOf(check: Check): Check {
  return (value, path) => {
    record(value, path);
    for (const [key, entry] of Object.entries(value as object)) check(entry, `${path}.${key}`);
  };
}

/** An object with only these keys. An option set to `undefined` counts as left out. */
export function shape(checks: Record<string, Check>, required: string[] = []): Check {
  return (value, path) => {
    record(value, path);
    const given = value as Record<string, unknown>;
    for (const key of Object.keys(given)) {
      if (!Object.hasOwn(checks, key)) refuse(`${path}.${key} is not an option. ${suggest(key, Object.keys(checks))}`);
      if (given[key] !== undefined) checks[key]?.(given[key], `${path}.${key}`);
    }
    for (const key of required) if (given[key] === undefined) refuse(`${path}.${key} is required.`);
  };
}

/** Returns "Did you mean …?" for a near miss, and otherwise a sentence that lists the valid names. */
export function suggest(wrong: string, names: readonly string[]): string {
  const [best] = names
    .map((right) => ({ right, edits: leven(wrong.slice(0, 64).toLowerCase(), right.toLowerCase()) }))
    .sort((a, b) => a.edits - b.edits);
  if (best && best.edits <= Math.max(2, best.right.length / 3)) return `Did you mean ${best.right}?`;
  return `The choices are: ${names.join(', ') || 'none'}.`;
}
