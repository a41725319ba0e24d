// Main thread: turns an image, however it was given, into a URL that a provider accepts.
import { readFile, stat } from 'node:fs/promises';
import type { ImageSource } from '../core/engine.js';
import { messageOf, RookeryError } from '../core/errors.js';
import { clip } from '../core/text.js';

/** Providers refuse larger images, some of them much smaller ones too. */
const MAX_IMAGE_BYTES = 20 * 1024 * 1024;

/** The formats that every provider reads, by their first bytes in hexadecimal. */
const SIGNATURES = Object.entries({
  'image/png': /^89504e470d0a1a0a/,
  'image/jpeg': /^ffd8ff/,
  'image/gif': /^474946383[79]61/,
  'image/webp': /^52494646.{8}57454250/,
});

function refuse(message: string, cause?: unknown): never {
  throw new RookeryError('invalid_image', message, cause ? { cause } : undefined);
}

function checkSize(bytes: number, label: string): void {
  if (bytes > MAX_IMAGE_BYTES) refuse(`${label} has ${bytes} bytes, and the limit is ${MAX_IMAGE_BYTES}.`);
}

function toDataURL(data: Uint8Array, label: string): string {
  checkSize(data.length, label);
  const bytes = Buffer.from(data.buffer, data.byteOffset, data.length);
  const type = SIGNATURES.find(([, signature]) => signature.test(bytes.toString('hex', 0, 12)))?.[0];
  if (!type) refuse(`${label} is not a PNG, JPEG, GIF or WebP image.`);
  return `data:${type};base64,${bytes.toString('base64')}`;
}

async function readImage(file: string | URL): Promise<string> {
  const label = `The image ${clip(String(file), 200)}`;
  const unreadable = (cause: unknown) => refuse(`${label} cannot be read: ${clip(messageOf(cause), 200)}.`, cause);
  const found = await stat(file).catch(unreadable);
  // Reading a pipe or a device might never end.
  if (!found.isFile()) refuse(`${label} is not a file.`);
  checkSize(found.size, label);
  return toDataURL(await readFile(file).catch(unreadable), label);
}

export async function loadImage(source: ImageSource): Promise<string> {
  if (source instanceof Uint8Array) return toDataURL(source, 'The image given as bytes');
  if (typeof source !== 'string' && !(source instanceof URL)) refuse('An image must be a path, a URL or a Uint8Array.');
  const text = String(source);
  if (/^data:/i.test(text)) {
    const header = /^data:image\/[^,]*;base64,/i.exec(text)?.[0];
    if (!header) refuse("An image's data URL must begin like data:image/png;base64, and this one does not.");
    checkSize(Buffer.byteLength(text.slice(header.length), 'base64'), 'The image given as a data URL');
    return text;
  }
  if (!/^(https?|file):/i.test(text)) return readImage(source);
  if (!URL.canParse(text)) refuse(`The image URL ${clip(text, 200)} is not valid.`);
  const url = new URL(text);
  return url.protocol === 'file:' ? readImage(url) : url.href;
}
