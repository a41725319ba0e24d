import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { Tokenizer, TokenParser } from '@streamparser/json';
import { refuse } from '../../core/check.js';
import { messageOf } from '../../core/errors.js';

/** Leaves a number as text where JavaScript would round it, as it would a 19-digit id. */
class ExactTokenizer extends Tokenizer {
  protected override parseNumber(text: string): number {
    const digits = (number: string) =>
      number
        .replace(/e.*/i, '')
        .replace(/\D/g, '')
        .replace(/^0+|0+$/g, '');
    const value = Number(text);
    const isExact = /^-?\d+$/.test(text) ? Number.isSafeInteger(value) : digits(text) === digits(String(value));
    return (isExact ? value : text) as number;
  }
}

/** Adds to `found` each value at `path` in what is written. */
function exactParser(path: '$' | '$.*', found: unknown[]) {
  const tokens = new ExactTokenizer();
  const values = new TokenParser({ paths: [path], keepStack: false });
  tokens.onToken = (token) => values.write(token);
  values.onValue = ({ value }) => found.push(value);
  return { tokens, values };
}

export function parseJson(text: string, what: string): unknown {
  try {
    const value: unknown = JSON.parse(text);
    if (!/[\d.]{16}/.test(text)) return value;
    const found: unknown[] = [];
    exactParser('$', found).tokens.write(`${text} `);
    return found[0];
  } catch (error) {
    const advice = /^[[{]/.test(text) ? '' : ' Text needs double quotes around it.';
    return refuse(`${what} is not JSON (${messageOf(error)}).${advice}`);
  }
}

/** The value on each line that is not blank. */
export async function* jsonLines(text: AsyncIterable<string>, name: string): AsyncGenerator<unknown> {
  let number = 0;
  for await (const line of createInterface({ input: Readable.from(text), crlfDelay: Infinity })) {
    number++;
    if (line.trim()) yield parseJson(line.trim(), `Line ${number} of ${name}`);
  }
}

export async function* jsonArray(text: AsyncIterable<string>, name: string): AsyncGenerator<unknown> {
  const found: unknown[] = [];
  const { tokens, values } = exactParser('$.*', found);
  let count = 0;
  for await (const piece of text) {
    try {
      tokens.write(piece);
    } catch (error) {
      refuse(`${name} is not JSON after row ${count + found.length} (${messageOf(error)}).`);
    }
    count += found.length;
    yield* found.splice(0);
  }
  if (!values.isEnded) refuse(`${name} ends after row ${count}, before its array is closed.`);
}
