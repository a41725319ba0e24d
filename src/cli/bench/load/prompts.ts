import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { isRecord, refuse } from '../../../core/check.js';
import { decode } from '../../../core/decode.js';
import { messageOf } from '../../../core/errors.js';
import { readRows } from '../../rows/read.js';

const ROW_FILE = /\.(csv|tsv|tab|json|jsonl|ndjson)$/i;
/** They are all held in memory, so that reading them is no part of what is timed. */
const MAX_PROMPTS = 100_000;

export async function readPrompts(path: string, column: string | undefined): Promise<string[]> {
  const prompts: string[] = [];
  let count = 0;
  for await (const row of ROW_FILE.test(path) || column !== undefined ? readRows(path) : readLines(path)) {
    const value = promptIn(row, column, `Row ${++count} of ${path}`) ?? '';
    const prompt = typeof value === 'string' ? value : JSON.stringify(value);
    if (prompt.trim() && prompts.push(prompt) === MAX_PROMPTS) break;
  }
  return prompts.length > 0 ? prompts : refuse(`${path} has no prompts.`);
}

function promptIn(row: unknown, column: string | undefined, place: string): unknown {
  const cells = isRecord(row) ? row : {};
  const names = Object.keys(cells);
  const name = column ?? (names.length === 1 ? names[0] : names.find((each) => each.toLowerCase() === 'prompt'));
  if (name === undefined) return row;
  if (names.includes(name)) return cells[name];
  return refuse(`${place} has no column ${name}. It has: ${names.join(', ') || 'none'}.`);
}

async function* readLines(path: string): AsyncGenerator<string> {
  const text = decode(path === '-' ? process.stdin : createReadStream(path), { fatal: true });
  try {
    yield* createInterface({ input: Readable.from(text), crlfDelay: Number.POSITIVE_INFINITY });
  } catch (error) {
    refuse(`${path} cannot be read as UTF-8 text: ${messageOf(error)}`);
  }
}
