// Providers meter a PDF by its pages, so a budget needs their number.
import { inflateSync } from 'node:zlib';
import type { MessageFile } from '../../core/messages.js';
import { memoize } from '../memo.js';

const PAGE = /\/Type\s*\/Page(?![a-z])/gi;
/** Newer files keep their page objects in compressed streams of this type. */
const PACKED_OBJECTS = /\/ObjStm\b.{0,500}?stream\r?\n/gs;
/** For all such streams together, so that a file that is made to expand cannot hold up its thread. */
const MAX_UNPACKED_BYTES = 16 * 2 ** 20;
const MAX_STREAMS = 1_000;

/** For a file whose pages cannot be found, such as an encrypted one. A page of plain text takes about this. */
const BYTES_PER_PAGE = 3_000;
/** No provider takes more. */
const MAX_PAGES = 1_000;

function pagesFound(bytes: Buffer): number {
  const text = bytes.toString('latin1');
  let pages = text.match(PAGE)?.length ?? 0;
  let room = MAX_UNPACKED_BYTES;
  for (const { index, 0: head } of [...text.matchAll(PACKED_OBJECTS)].slice(0, MAX_STREAMS)) {
    try {
      const objects = inflateSync(bytes.subarray(index + head.length), { maxOutputLength: room });
      pages += objects.toString('latin1').match(PAGE)?.length ?? 0;
      room -= objects.length;
    } catch {
      return 0;
    }
  }
  return pages;
}

export const pagesIn = memoize(({ data }: MessageFile) => {
  const bytes = Buffer.from(data, 'base64');
  return Math.min(pagesFound(bytes) || Math.ceil(bytes.length / BYTES_PER_PAGE), MAX_PAGES);
});
