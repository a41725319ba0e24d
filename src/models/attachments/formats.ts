// Which bytes a model can be shown as an image or a file.
import { decodeWhole } from '../../core/decode.js';
import { RookeryError } from '../../core/errors.js';
import type { MessageFile } from '../../core/messages.js';

export type Kind = 'image' | 'file';

export const PDF = 'application/pdf';

/** Providers refuse larger ones, and some refuse much smaller ones too. */
const MAX_BYTES = 20 * 1024 * 1024;
const MAX_NAME_LENGTH = 200;

/** The formats that every provider reads, by their first bytes in hexadecimal. */
const SIGNATURES = Object.entries({
  'image/png': /^89504e470d0a1a0a/,
  'image/jpeg': /^ffd8ff/,
  'image/gif': /^474946383[79]61/,
  'image/webp': /^52494646.{8}57454250/,
});

const TEXT_TYPE = /^text\/[\w.+-]+|^application\/([\w.-]+\+)?(json|xml|yaml)\b/i;

export function refusal(kind: Kind, message: string, cause?: unknown): RookeryError {
  return new RookeryError(`invalid_${kind}`, message, cause ? { cause } : undefined);
}

/** `isPart` says that more may follow. */
export function checkSize(kind: Kind, label: string, bytes: number, isPart = false): void {
  if (bytes > MAX_BYTES)
    throw refusal(kind, `${label} has ${isPart ? 'at least ' : ''}${bytes} bytes, and the limit is ${MAX_BYTES}.`);
}

/** A string is base64, bare or in a data URL. */
export function bytesOf(kind: Kind, label: string, data: string | Uint8Array): Buffer {
  if (typeof data !== 'string') return Buffer.from(data.buffer, data.byteOffset, data.length);
  const base64 = data.replace(/^data:[^,]*;base64,/i, '').trimEnd();
  // Node would skip the other characters, and so turn plain text into noise.
  if (/[^\w+/=\r\n-]/.test(base64))
    throw refusal(kind, `${label} has data that is not base64. Give text as bytes: Buffer.from(text).`);
  return Buffer.from(base64, 'base64');
}

function imageTypeOf(data: Uint8Array): string | undefined {
  const start = Buffer.from(data.subarray(0, 12)).toString('hex');
  return SIGNATURES.find(([, signature]) => signature.test(start))?.[0];
}

/** As a data URL, with the type that its bytes show. */
export function imageOf(data: Uint8Array, label: string): string {
  checkSize('image', label, data.length);
  const type = imageTypeOf(data);
  if (!type) throw refusal('image', `${label} is not a PNG, JPEG, GIF or WebP image.`);
  return `data:${type};base64,${bytesOf('image', label, data).toString('base64')}`;
}

function textIn(bytes: Buffer): string | undefined {
  try {
    const text = decodeWhole(bytes);
    return text.includes('\0') ? undefined : text;
  } catch {
    return undefined;
  }
}

/** The bytes decide what a file is, since names and types are often wrong. */
export function fileOf(bytes: Buffer, given: { name?: string; mediaType?: string }, label: string): MessageFile {
  checkSize('file', label, bytes.length);
  const name = given.name?.replace(/\p{Cc}/gu, ' ').slice(0, MAX_NAME_LENGTH);
  if (/^(\xef\xbb\xbf)?\s*%PDF-/.test(bytes.toString('latin1', 0, 1024)))
    return { name: name || 'file.pdf', mediaType: PDF, data: bytes.toString('base64') };
  if (imageTypeOf(bytes)) throw refusal('file', `${label} is an image. Give it in images.`);
  if (given.mediaType === PDF || /\.pdf$/i.test(name ?? ''))
    throw refusal('file', `${label} is said to be a PDF, but does not begin like one.`);
  const text = textIn(bytes);
  if (text === undefined)
    throw refusal('file', `${label} is neither a PDF nor text in UTF-8 or UTF-16. Save it as one of those.`);
  const mediaType = TEXT_TYPE.exec(given.mediaType ?? '')?.[0].toLowerCase() ?? 'text/plain';
  return { name: name || 'file.txt', mediaType, data: Buffer.from(text).toString('base64') };
}
