// What a tool returns in order to show the model images and files.

import * as check from '../core/check.js';
import type { Attachments } from '../core/messages.js';
import { MAX_ATTACHMENTS } from '../core/messages.js';
import { clip } from '../core/text.js';
import { bytesOf, fileOf, imageOf } from '../models/attachments/formats.js';
import { isPdf, textOf } from '../models/attachments/parts.js';
import { answering } from './outcome.js';

/** `data` is the bytes, or those in base64. */
export type ContentPart =
  | { type: 'text'; text: string }
  | { type: 'image'; data: string | Uint8Array; mediaType?: string }
  | { type: 'file'; data: string | Uint8Array; mediaType?: string; name?: string };

/** A tool's result with images or files in it. */
export interface Content {
  toJSON(): never;
}

const MAX_ATTACHED_CHARACTERS = 32 * 2 ** 20;

export const checkData = check.is(
  'bytes or base64',
  (value) => typeof value === 'string' || value instanceof Uint8Array,
);

const type = check.anything;
const CHECKS: Record<ContentPart['type'], check.Check> = {
  text: check.shape({ type, text: check.string }, ['text']),
  image: check.shape({ type, data: checkData, mediaType: check.string }, ['data']),
  file: check.shape({ type, data: checkData, mediaType: check.string, name: check.string }, ['data']),
};

const checkParts = check.listOf((value, path) => {
  check.record(value, path);
  const part = value as ContentPart;
  check.oneOf(...Object.keys(CHECKS))(part.type, `${path}.type`);
  CHECKS[part.type](part, path);
});

/**
 * Return this from a tool to show the model images or files beside the text. The tool has done its work by now, so a part
 * that cannot be shown does not fail the call: a line in the text says what was left out, and why.
 */
export function content(parts: readonly ContentPart[]): Content {
  checkParts(parts, 'parts');
  const lines: string[] = [];
  const shown: Required<Attachments> = { images: [], files: [] };
  let characters = 0;
  function admit({ length }: string): void {
    if (shown.images.length + shown.files.length === MAX_ATTACHMENTS || characters + length > MAX_ATTACHED_CHARACTERS)
      throw new Error(`One result holds at most ${MAX_ATTACHMENTS} images and files, and 32 MiB of them in base64.`);
    characters += length;
  }
  for (const part of parts) {
    try {
      if (part.type === 'text') lines.push(part.text);
      else if (part.type === 'image') {
        const label = `The image${part.mediaType ? ` of type ${clip(part.mediaType, 60)}` : ''}`;
        const url = imageOf(bytesOf('image', label, part.data), label);
        admit(url);
        shown.images.push(url);
      } else {
        const label = `The file${part.name ? ` ${clip(part.name, 200)}` : ''}`;
        const file = fileOf(bytesOf('file', label, part.data), part, label);
        // As text it is clipped, and has its secrets hidden, like the rest.
        if (!isPdf(file)) lines.push(textOf(file));
        else {
          admit(file.data);
          shown.files.push(file);
        }
      }
    } catch (error) {
      lines.push(`[Left out. ${(error as Error).message}]`);
    }
  }
  const { images, files } = shown;
  return answering({
    content: lines.join('\n'),
    ...(images.length > 0 && { images }),
    ...(files.length > 0 && { files }),
  });
}
