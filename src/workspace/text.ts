import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { isOpenDatabase } from '../core/databases.js';
import { decode } from '../core/decode.js';
import { RookeryError } from '../core/errors.js';

/** Its size. Checked before opening, because opening a named pipe never returns. */
export async function assertFile(real: string, name: string): Promise<number> {
  const stats = await stat(real);
  if (isOpenDatabase(real)) throw new RookeryError('protected_path', `${name} belongs to a database that is in use.`);
  if (stats.isFile()) return stats.size;
  throw new RookeryError('not_a_file', `${name} is ${stats.isDirectory() ? 'a folder' : 'not a regular file'}.`);
}

/** A file's text in pieces, so that one of any size costs little memory. Throws `binary_file` if it is not text. */
export async function* textOf(real: string, name: string, signal?: AbortSignal): AsyncGenerator<string> {
  const size = await assertFile(real, name);
  let isFirst = true;
  for await (const text of decode(createReadStream(real))) {
    signal?.throwIfAborted();
    if (isFirst && text.includes('\0'))
      throw new RookeryError('binary_file', `${name} is a binary file of ${size} bytes.`);
    isFirst = false;
    yield text;
  }
}
