import { createReadStream } from 'node:fs';
import { extname } from 'node:path';
import { refuse } from '../../core/check.js';
import { decode } from '../../core/decode.js';
import { describeError, RookeryError } from '../../core/errors.js';
import { jsonArray, jsonLines } from './json.js';
import { tableRows } from './table.js';

/** Enough of a file's start to find its delimiter and its header. */
const HEAD_CHARS = 64 * 1024;

/**
 * The rows of a CSV, TSV, JSON Lines or JSON file, or of stdin for `-`, one at a time. A table's row is an object of
 * strings. A JSON row is any value, in which a number too long to be held exactly is a string. `onHeader`
 * gets a table's columns in their order, which an object does not keep for names such as `2024`.
 */
export async function* readRows(path: string, onHeader?: (columns: string[]) => void): AsyncGenerator<unknown> {
  const name = path === '-' ? 'stdin' : path;
  const pieces = decode(path === '-' ? process.stdin : createReadStream(path), { fatal: true });
  try {
    let head = '';
    for (let next = await pieces.next(); !next.done; next = await pieces.next()) {
      head += next.value;
      // A pipe may be slow, and its first row should not wait for later ones.
      if (head.length >= HEAD_CHARS || (path === '-' && head.trim())) break;
    }
    const text = (async function* () {
      yield head;
      yield* pieces;
    })();
    const kind = extname(path).toLowerCase();
    if (['.csv', '.tsv', '.tab'].includes(kind) || (kind === '.txt' && !/^\s*[[{]/.test(head) && head.includes('\t')))
      yield* tableRows(text, head, name, onHeader);
    else if ((kind === '.json' ? /^\s*\[/ : /^\s*\[ *[\r\n]/).test(head)) yield* jsonArray(text, name);
    else yield* jsonLines(text, name);
  } catch (error) {
    if (error instanceof RookeryError) throw error;
    const { code, message } = describeError(error);
    if (code === 'ERR_ENCODING_INVALID_ENCODED_DATA')
      refuse(`${name} is not UTF-8 text. Save it as UTF-8, which a spreadsheet calls "CSV UTF-8".`);
    refuse(`${name} cannot be read: ${message}`);
  } finally {
    await pieces.return(undefined);
  }
}
