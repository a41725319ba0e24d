// A batch's results as a table: each row's own columns, then its answer, then how it went.
import { constants, createWriteStream } from 'node:fs';
import { access, realpath, rename, rm, stat } from 'node:fs/promises';
import { dirname, extname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { stringify } from 'csv-stringify/sync';
import { isRecord, refuse } from '../../core/check.js';
import { messageOf } from '../../core/errors.js';
import { nameOf } from '../../core/ids.js';
import { isPause } from '../../core/result.js';
import type { Member } from '../../ledger/members.js';
import type { LedgerHandle } from '../../ledger/open.js';
import { NOT_FAILURES } from '../../ledger/rows.js';
import { EXIT } from '../exit.js';
import { flushed, out as print } from '../terminal/streams.js';
import { safeJson } from '../terminal/text.js';
import { asText, cellOf, cellsOf, type Entry } from './input.js';

const DELIMITERS: Record<string, string> = { '.csv': ',', '.tsv': '\t' };
const FORMATS = [...Object.keys(DELIMITERS), '.jsonl', '.ndjson'];

export const OUTCOMES = ['ok', 'degraded', 'failed', 'pending'] as const;
export type RowOutcome = (typeof OUTCOMES)[number];
export type Counts = Record<RowOutcome | 'paused', number>;

interface Layout {
  /** With none, JSON Lines go to stdout. */
  out?: string;
  /** Columns and fields that come first, even if no row has them. */
  columns?: string[];
  fields?: string[];
  outcomes?: RowOutcome[];
}

function outcomeOf(stored: Member | undefined): RowOutcome {
  if (stored?.status === 'completed') return stored.degraded ? 'degraded' : 'ok';
  return !stored || stored.status === 'queued' || NOT_FAILURES.includes(stored.status) ? 'pending' : 'failed';
}

export function exitCodeOf({ failed, pending, paused, degraded }: Counts): number {
  if (paused > 0) return EXIT.paused;
  if (failed + pending > 0) return EXIT.other;
  return degraded > 0 ? EXIT.partial : EXIT.completed;
}

/** Refuses, before any work, a file that could not be written or must not be. */
export async function checkOut(out: string, input: string | undefined): Promise<void> {
  const [target, source] = await Promise.all(
    [out, input ?? ''].map((path) => stat(path, { bigint: true }).catch(() => undefined)),
  );
  if (target && target.dev === source?.dev && target.ino === source.ino)
    refuse(`--out names the input, ${out}, which would be overwritten. Name another file.`);
  if (!FORMATS.includes(extname(out).toLowerCase())) refuse(`--out must end in one of ${FORMATS.join(', ')}.`);
  if (target && !target.isFile()) refuse(`--out names ${out}, which is not a file.`);
  await access(dirname(out), constants.W_OK).catch((error) => refuse(`--out cannot be written: ${messageOf(error)}`));
}

/** A run's rows as the ledger has them. Where it holds no input, a row is its key. */
export async function* storedRows(ledger: LedgerHandle, runId: string): AsyncGenerator<Entry> {
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page: Member[] = await ledger.call('members', { runId, after });
    for (const stored of page) {
      const key = nameOf(stored.id);
      yield { key, row: stored.input === undefined ? { key } : stored.input, stored };
    }
    after = page.at(-1)?.ref;
  }
}

function answerOf({ stored }: Entry): Record<string, unknown> {
  const output = stored?.status === 'completed' ? stored.output : undefined;
  return isRecord(output) ? output : output === undefined ? {} : { output };
}

/** A name that is taken goes to the first column that has it. A later one gets `_2`, or the next free number. */
function distinct(names: string[]): string[] {
  const taken = new Set(names);
  return names.map((name, index) => {
    if (names.indexOf(name) === index) return name;
    let number = 2;
    while (taken.has(`${name}_${number}`)) number++;
    taken.add(`${name}_${number}`);
    return `${name}_${number}`;
  });
}

/** A spreadsheet takes an apostrophe to mean that text follows. A plain negative number can do no harm. */
function defused(cell: unknown): unknown {
  const isFormula =
    typeof cell === 'string' && /^(\s*[=+\-@＝＋－＠]|[\t\r])/.test(cell) && !/^-\d+(\.\d+)?$/.test(cell);
  return isFormula ? `'${cell}` : cell;
}

/** Reads `entries` twice: for the columns, which any row may add to, and then to write them. */
export async function writeResults(entries: () => AsyncIterable<Entry>, layout: Layout): Promise<Counts> {
  const { out, outcomes } = layout;
  const [columns, fields] = [new Set(layout.columns), new Set(layout.fields)];
  const counts = { ok: 0, degraded: 0, failed: 0, pending: 0, paused: 0 };
  for await (const entry of entries()) {
    for (const column of Object.keys(cellsOf(entry.row))) columns.add(column);
    for (const field of Object.keys(answerOf(entry))) fields.add(field);
    counts[outcomeOf(entry.stored)]++;
    if (isPause(entry.stored?.status ?? '')) counts.paused++;
  }
  if (fields.size === 0) fields.add('output');
  const names = distinct([...columns, ...fields, 'status', 'outcome', 'reason', 'usd']);

  const delimiter = DELIMITERS[extname(out ?? '').toLowerCase()];
  function lineOf(cells: unknown[]): string {
    if (!delimiter) return `${safeJson(Object.fromEntries(names.map((name, index) => [name, cells[index]])))}\n`;
    const texts = cells.map((cell, index) => asText(index < columns.size ? cell : defused(cell)));
    // A spreadsheet that splits at another delimiter must not find a cell's start inside this one.
    return stringify([texts], { delimiter, quoted_match: /[,;\t\r]/ });
  }

  async function* lines() {
    if (delimiter) yield lineOf(names);
    for await (const entry of entries()) {
      const { row, stored } = entry;
      const outcome = outcomeOf(stored);
      if (outcomes && !outcomes.includes(outcome)) continue;
      const [own, answer] = [cellsOf(row), answerOf(entry)];
      const { costUsd = 0, unpriced } = stored?.usage ?? {};
      yield lineOf([
        ...[...columns].map((column) => cellOf(own, column)),
        ...[...fields].map((field) => cellOf(answer, field) ?? null),
        stored?.status ?? 'pending',
        outcome,
        stored?.degraded ?? stored?.reason ?? null,
        unpriced ? null : Number(costUsd.toFixed(9)),
      ]);
    }
  }

  if (out !== undefined) await replace(out, lines());
  else {
    for await (const line of lines()) {
      print(line);
      await flushed();
    }
  }
  return counts;
}

/** An earlier file stays whole until the new one is. */
async function replace(out: string, lines: AsyncIterable<string>): Promise<void> {
  const path = await realpath(out).catch(() => out);
  const draft = `${path}.${process.pid}.tmp`;
  const mode = (await stat(path).catch(() => undefined))?.mode;
  try {
    await pipeline(lines, createWriteStream(draft, { mode }));
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}
