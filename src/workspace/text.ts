import { open, stat } from 'node:fs/promises';
import { isOpenDatabase } from '../core/databases.js';
import { RookeryError } from '../core/errors.js';

const CHUNK_BYTES = 64 * 1024;

/** Windows tools save UTF-16, and mark it so. */
export function encodingOf([first, second]: Uint8Array): string {
  if (first === 0xff && second === 0xfe) return 'utf-16le';
  return first === 0xfe && second === 0xff ? 'utf-16be' : 'utf-8';
}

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
  const file = await open(real);
  try {
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    const next = async () => buffer.subarray(0, (await file.read(buffer, 0, CHUNK_BYTES, null)).bytesRead);
    let bytes = await next();
    const encoding = encodingOf(bytes);
    if (encoding === 'utf-8' && bytes.includes(0)) {
      throw new RookeryError('binary_file', `${name} is a binary file of ${size} bytes.`);
    }
    const decoder = new TextDecoder(encoding);
    for (; bytes.length > 0; bytes = await next()) {
      signal?.throwIfAborted();
      yield decoder.decode(bytes, { stream: true });
    }
    const rest = decoder.decode();
    if (rest) yield rest;
  } finally {
    await file.close();
  }
}
