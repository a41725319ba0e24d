// A batch's input: its keys, its prompt, and what the ledger already has of each row.
import { createReadStream } from 'node:fs';
import { text } from 'node:stream/consumers';
import { isRecord, refuse } from '../../core/check.js';
import { decode } from '../../core/decode.js';
import { messageOf } from '../../core/errors.js';
import { childId } from '../../core/ids.js';
import { idFromKey } from '../../items/options.js';
import { MEMBERS_AT_ONCE, type Member } from '../../ledger/members.js';
import type { LedgerHandle } from '../../ledger/open.js';
import { checkSchema } from '../../tools/schema.js';

export interface Entry {
  key: string;
  row: unknown;
  /** Absent for a row that has not been started. */
  stored?: Member;
}

const PLACEHOLDER = /\{\{\s*([^{}]*?)\s*\}\}/g;

/** A JSON value that is no object has the one column `input`. */
export const cellsOf = (row: unknown): Record<string, unknown> => (isRecord(row) ? row : { input: row });

export const cellOf = (cells: Record<string, unknown>, column: string): unknown =>
  Object.hasOwn(cells, column) ? cells[column] : undefined;

export const asText = (cell: unknown): string =>
  typeof cell === 'string' ? cell : cell === undefined || cell === null ? '' : JSON.stringify(cell);

export function keyOf(row: unknown, index: number, column: string | undefined): string {
  if (column === undefined) return String(index);
  const cells = cellsOf(row);
  const key = cellOf(cells, column);
  if (key !== '' && (typeof key === 'string' || typeof key === 'number'))
    return idFromKey(key, `The key of row ${index + 1}`);
  const others = key === undefined ? ` Its columns are: ${Object.keys(cells).join(', ')}.` : '';
  return refuse(`Row ${index + 1} has no text or number named ${column}, which --key asks for.${others}`);
}

/** In one pass, so that a cell which holds `{{…}}` stays as it is. */
export function fill(template: string, row: unknown): string {
  return template.replace(PLACEHOLDER, (_, column) => asText(cellOf(cellsOf(row), column)));
}

export function checkTemplate(template: string, columns: string[]): void {
  const used = [...template.matchAll(PLACEHOLDER)].map(([, column = '']) => column);
  const unknown = used.find((column) => !columns.includes(column));
  const known = `The input's columns are: ${columns.join(', ')}.`;
  if (unknown !== undefined) refuse(`--prompt has {{${unknown}}}, which is no column. ${known}`);
  if (used.length === 0) refuse(`--prompt has no {{column}}, so every row would be asked the same. ${known}`);
}

export async function readSchema(path: string): Promise<Record<string, unknown>> {
  try {
    const schema = JSON.parse(await text(decode(createReadStream(path), { fatal: true })));
    checkSchema(schema, 'schema');
    return schema;
  } catch (error) {
    return refuse(`The schema ${path} cannot be used: ${messageOf(error)}`);
  }
}

/** Each row with its record, looked up a page at a time. */
export async function* withRecords(
  rows: AsyncIterable<unknown>,
  column: string | undefined,
  ledger: LedgerHandle,
  runId: string,
): AsyncGenerator<Entry> {
  let page: Entry[] = [];
  async function lookUp(): Promise<Entry[]> {
    const entries = page;
    page = [];
    const found = await ledger.call('members', { runId, ids: entries.map(({ key }) => childId(runId, key)) });
    const byId = new Map(found.map((member) => [member.id, member]));
    return entries.map((entry) => ({ ...entry, stored: byId.get(childId(runId, entry.key)) }));
  }
  let index = 0;
  for await (const row of rows) {
    if (page.push({ key: keyOf(row, index++, column), row }) === MEMBERS_AT_ONCE) yield* await lookUp();
  }
  if (page.length > 0) yield* await lookUp();
}
