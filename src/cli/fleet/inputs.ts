import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { isRecord, refuse } from '../../core/check.js';
import { decode } from '../../core/decode.js';
import { messageOf, RookeryError } from '../../core/errors.js';

export function parseJson(text: string, what: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    return refuse(`${what} is not JSON (${messageOf(error)}). Text needs double quotes around it.`);
  }
}

/** The value on each line that is not blank. */
export async function* jsonLines(path: string): AsyncGenerator<unknown> {
  const [name, input] = path === '-' ? ['stdin', process.stdin] : [path, createReadStream(path)];
  let number = 0;
  try {
    for await (const line of createInterface({ input: Readable.from(decode(input)), crlfDelay: Infinity })) {
      number++;
      if (line.trim()) yield parseJson(line.trim(), `Line ${number} of ${name}`);
    }
  } catch (error) {
    if (error instanceof RookeryError) throw error;
    refuse(`--map cannot be read: ${messageOf(error)}`);
  }
}

export function fieldOf(field: string): (input: unknown, index: number) => string | number {
  return (input, index) => {
    const key = isRecord(input) ? input[field] : undefined;
    if (typeof key === 'string' || typeof key === 'number') return key;
    return refuse(`Input ${index} has no text or number named ${field}, which --key asks for.`);
  };
}
