// Parsers for the values of flags. Each rejects ambiguous input.
import { InvalidArgumentError, Option } from 'commander';

export function wholeNumber(min: number, max = Number.MAX_SAFE_INTEGER): (text: string) => number {
  return (text) => {
    const value = /^\d+$/.test(text.trim()) ? Number(text) : Number.NaN;
    if (value >= min && value <= max) return value;
    const range = max === Number.MAX_SAFE_INTEGER ? `, ${min} or more` : ` from ${min} to ${max}`;
    throw new InvalidArgumentError(`Give a whole number${range}.`);
  };
}

/** One or more of `choices`, between commas. */
export function someOf<Choice extends string>(...choices: Choice[]): (text: string) => Choice[] {
  return (text) => {
    const given = text.split(',').map((word) => word.trim() as Choice);
    if (given.every((word) => choices.includes(word))) return given;
    throw new InvalidArgumentError(`Give one or more of ${choices.join(', ')}, between commas.`);
  };
}

export function dollars(text: string): number {
  const digits = /^\$?(\d{1,12}(\.\d*)?|\.\d+)$/.exec(text.trim())?.[1];
  if (digits) return Number(digits);
  throw new InvalidArgumentError('Give dollars as a plain number, such as 5 or 0.25.');
}

export function dollarsOrNone(text: string): number | 'none' {
  return text.trim() === 'none' ? 'none' : dollars(text);
}

const UNIT_MS: Record<string, number> = { s: 1_000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

/** In milliseconds. */
export function duration(text: string): number {
  const [, count, unit = ''] = /^(\d{1,12}(?:\.\d+)?) ?([a-z])$/.exec(text.trim()) ?? [];
  const ms = UNIT_MS[unit];
  if (ms) return Number(count) * ms;
  throw new InvalidArgumentError('Give a number and a unit (s, m, h, d or w), such as 90m or 30d.');
}

export function shellOption(description: string): Option {
  return new Option('--shell <policy>', description).choices(['ask', 'allow', 'off']);
}
