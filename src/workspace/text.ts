import { createReadStream } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { isOpenDatabase } from '../core/databases.js';
import { decode } from '../core/decode.js';
import { RookeryError } from '../core/errors.js';

/**
 * Returns the size of a regular file, and throws for anything else. Call it before opening, because opening a named
 * pipe blocks for ever.
 */
async function assertFile(real: string, name: string): Promise<number> {
  const stats = await stat(real);
  if (isOpenDatabase(real)) throw new RookeryError('protected_path', `${name} belongs to a database that is in use.`);
  if (stats.isFile()) return stats.size;
  throw new RookeryError('not_a_file', `${name} is ${stats.isDirectory() ? 'a folder' : 'not a regular file'}.`);
}

/** A change holds the file in memory, on the main thread. */
export const MAX_CHANGE_BYTES = 10 * 2 ** 20;

/** Returns undefined for a file that is too large to change. */
export async function bytesOf(real: string, name: string): Promise<Buffer | undefined> {
  return (await assertFile(real, name)) > MAX_CHANGE_BYTES ? undefined : readFile(real);
}

/** Source code may have a NUL in a string. In a binary file, many of the bytes are no characters at all. */
export function isBinary(text: string): boolean {
  const start = text.slice(0, 2 ** 16);
  return start.includes('\0') && start.replace(/[\t\r\n]|[^\p{Cc}\ufffd]+/gu, '').length > start.length / 10;
}

/**
 * A file's text in pieces, so that one of any size costs little memory. Throws `binary_file` if it is not text.
 * `bytes` are the file's, if they have been read already.
 */
export async function* textOf(
  real: string,
  name: string,
  signal?: AbortSignal,
  bytes?: Buffer,
): AsyncGenerator<string> {
  const size = await assertFile(real, name);
  let isFirst = true;
  for await (const text of decode(bytes ? [bytes] : createReadStream(real))) {
    signal?.throwIfAborted();
    if (isFirst && isBinary(text)) throw new RookeryError('binary_file', `${name} is a binary file of ${size} bytes.`);
    isFirst = false;
    yield text;
  }
}
