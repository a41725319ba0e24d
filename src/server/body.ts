// Reading what a client sends.
import type { Context } from 'hono';
import type { z } from 'zod';
import { refuse } from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import { excessOf } from '../core/json.js';
import { loadImage } from '../models/images.js';

export interface Prompt {
  text: string;
  /** `data:` URLs. */
  images: string[];
}

export async function jsonOf({ req }: Context): Promise<unknown> {
  const text = await req.text();
  const excess = excessOf(text, Infinity);
  if (excess) refuse(`The body is ${excess}.`);
  try {
    return JSON.parse(text);
  } catch {
    return refuse('The body is not JSON.');
  }
}

export function parse<T>(schema: z.ZodType<T>, value: unknown, name: string): T {
  const { data, error } = schema.safeParse(value);
  const [issue] = error?.issues ?? [];
  return issue ? refuse(`${[name, ...issue.path].join('.').slice(0, 200)}: ${issue.message}`) : (data as T);
}

/** A file must come as its own bytes. The library would read a path from this machine, and the provider would fetch a URL. */
export async function promptOf(texts: string[], fileUrls: string[]): Promise<Prompt> {
  if (fileUrls.some((url) => !url.startsWith('data:')))
    throw new RookeryError('file_refused', 'A file must be sent as a data: URL, not as a link or a path.');
  if (fileUrls.some((url) => !url.startsWith('data:image/')))
    throw new RookeryError('file_refused', 'Only images can be attached.');
  const text = texts.join('\n\n');
  if (text.trim() === '' && fileUrls.length === 0) refuse('The message is empty.');
  return { text, images: await Promise.all(fileUrls.map(loadImage)) };
}
