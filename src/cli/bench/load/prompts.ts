import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { refuse } from '../../../core/check.js';
import { decode } from '../../../core/decode.js';
import { messageOf } from '../../../core/errors.js';
import { asText, cellsOf, checkTemplate, fill } from '../../rows/input.js';
import { readRows } from '../../rows/read.js';

const ROW_FILE = /\.(csv|tsv|tab|json|jsonl|ndjson)$/i;
/** They are all held in memory, so that reading them is no part of what is timed. */
const MAX_PROMPTS = 100_000;

export async function readPrompts(path: string, template: string | undefined): Promise<string[]> {
  const rows: unknown[] = [];
  for await (const row of ROW_FILE.test(path) ? readRows(path) : readLines(path))
    if (rows.push(row) === MAX_PROMPTS) break;
  if (template !== undefined && rows.length > 0)
    checkTemplate(template, [...new Set(rows.flatMap((row) => Object.keys(cellsOf(row))))]);
  const prompts = rows
    .map((row) => (template === undefined ? promptIn(row) : fill(template, row)))
    .filter((prompt) => prompt.trim());
  return prompts.length > 0 ? prompts : refuse(`${path} has no prompts.`);
}

function promptIn(row: unknown): string {
  const cells = Object.entries(cellsOf(row));
  const cell = cells.find(([name]) => cells.length === 1 || name.toLowerCase() === 'prompt');
  return asText(cell ? cell[1] : row);
}

async function* readLines(path: string): AsyncGenerator<string> {
  const text = decode(path === '-' ? process.stdin : createReadStream(path), { fatal: true });
  try {
    const lines = createInterface({ input: Readable.from(text), crlfDelay: Number.POSITIVE_INFINITY });
    for await (const line of lines) if (line.trim()) yield line;
  } catch (error) {
    refuse(`${path} cannot be read as UTF-8 text: ${messageOf(error)}`);
  }
}
