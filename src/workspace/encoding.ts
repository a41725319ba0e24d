// How a file's text is laid out in bytes, so that a change keeps it that way.
import { RookeryError } from '../core/errors.js';
import { isBinary } from './text.js';

const utf16 = (text: string) => Buffer.from(text, 'utf16le');

/** Those that `read_file` understands, with and without a byte order mark. */
const ENCODINGS: [label: string, encode: (text: string) => Buffer][] = [
  ['utf-8', (text) => Buffer.from(text)],
  ['utf-8', (text) => Buffer.from(`\ufeff${text}`)],
  ['utf-16le', (text) => utf16(`\ufeff${text}`)],
  ['utf-16be', (text) => utf16(`\ufeff${text}`).swap16()],
];

/** Refuses bytes that their text would not give back exactly. */
export function decodeExactly(bytes: Buffer, name: string): { text: string; encode(text: string): Buffer } {
  for (const [label, encode] of ENCODINGS) {
    const text = new TextDecoder(label).decode(bytes);
    if (encode(text).equals(bytes) && !isBinary(text)) return { text, encode };
  }
  throw new RookeryError('binary_file', `${name} is not UTF-8 or UTF-16 text, and a change would damage it.`);
}

/** The line ending that most of the lines have. */
export function usualEnding(text: string): string {
  const crlf = text.split('\r\n').length - 1;
  return crlf > text.split('\n').length - 1 - crlf ? '\r\n' : '\n';
}
