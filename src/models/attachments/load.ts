// Main thread: turns images and files, however they were given, into the form that messages hold.
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { FileSource, ImageSource } from '../../core/engine.js';
import { messageOf } from '../../core/errors.js';
import type { Attachments, MessageFile } from '../../core/messages.js';
import { clip } from '../../core/text.js';
import { bytesOf, checkSize, fileOf, imageOf, type Kind, refusal } from './formats.js';

const DOWNLOAD_MS = 60_000;

/** `label` begins a sentence about the source. */
async function readAll(kind: Kind, label: string, open: () => Promise<AsyncIterable<Uint8Array>>): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of await open()) {
      chunks.push(chunk);
      size += chunk.length;
      checkSize(kind, label, size, true);
    }
  } catch (cause) {
    if (Object(cause).code === `invalid_${kind}`) throw cause;
    throw refusal(kind, `${label} cannot be read: ${clip(messageOf(Object(cause).cause ?? cause), 200)}.`, cause);
  }
  return Buffer.concat(chunks);
}

function read(kind: Kind, label: string, path: string | URL): Promise<Buffer> {
  return readAll(kind, label, async () => {
    const found = await stat(path);
    // Reading a pipe or a device might never end.
    if (!found.isFile()) throw refusal(kind, `${label} is not a file.`);
    checkSize(kind, label, found.size);
    return createReadStream(path);
  });
}

/** Returns `undefined` for a file path. */
function urlOf(kind: Kind, source: string | URL): URL | undefined {
  const text = String(source);
  if (!/^(https?|file):/i.test(text)) return undefined;
  if (!URL.canParse(text)) throw refusal(kind, `The ${kind} URL ${clip(text, 200)} is not valid.`);
  return new URL(text);
}

async function loadImage(source: ImageSource): Promise<string> {
  if (source instanceof Uint8Array) return imageOf(source, 'The image given as bytes');
  const text = String(source);
  if (/^data:/i.test(text)) {
    const header = /^data:image\/[^,]*;base64,/i.exec(text)?.[0];
    if (!header)
      throw refusal('image', "An image's data URL must begin like data:image/png;base64, and this one does not.");
    checkSize('image', 'The image given as a data URL', Buffer.byteLength(text.slice(header.length), 'base64'));
    return text;
  }
  const url = urlOf('image', source);
  if (url && url.protocol !== 'file:') return url.href;
  const label = `The image ${clip(text, 200)}`;
  return imageOf(await read('image', label, url ?? text), label);
}

/** Few servers fetch a file for themselves, and a budget needs to know its size. */
async function download(url: URL): Promise<MessageFile> {
  // The query may hold a signature.
  const label = `The file ${clip(url.origin + url.pathname, 200)}`;
  let mediaType: string | undefined;
  const bytes = await readAll('file', label, async () => {
    const { routedFetch } = await import('../fetch.js');
    const response = await routedFetch(url, { signal: AbortSignal.timeout(DOWNLOAD_MS) });
    mediaType = response.headers.get('content-type') ?? undefined;
    if (response.ok && response.body) return response.body;
    await response.body?.cancel();
    throw new Error(`the server answered ${response.status}`);
  });
  return fileOf(bytes, { name: basename(url.pathname), mediaType }, label);
}

async function loadFile(source: FileSource): Promise<MessageFile> {
  if (typeof source === 'string' || source instanceof URL) {
    if (/^data:/i.test(String(source))) return loadFile({ data: String(source) });
    const url = urlOf('file', source);
    if (url && url.protocol !== 'file:') return download(url);
    const path = url ? fileURLToPath(url) : String(source);
    const label = `The file ${clip(path, 200)}`;
    return fileOf(await read('file', label, path), { name: basename(path) }, label);
  }
  const label = `The file ${source.name ? clip(source.name, 200) : 'given as data'}`;
  const mediaType = source.mediaType ?? /^data:([^,]*)/i.exec(typeof source.data === 'string' ? source.data : '')?.[1];
  return fileOf(bytesOf('file', label, source.data), { name: source.name, mediaType }, label);
}

export interface Sources {
  images?: ImageSource[];
  files?: FileSource[];
}

/** The result omits `images` or `files` if there are none. */
export async function loadAttachments({ images = [], files = [] }: Sources): Promise<Attachments> {
  const loaded = await Promise.all([Promise.all(images.map(loadImage)), Promise.all(files.map(loadFile))]);
  return { ...(images.length > 0 && { images: loaded[0] }), ...(files.length > 0 && { files: loaded[1] }) };
}
