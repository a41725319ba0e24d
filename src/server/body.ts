// Reading what a client sends.
import type { Context } from 'hono';
import type { z } from 'zod';
import { checkPrompt } from '../agents/conversation.js';
import { refuse } from '../core/check.js';
import { messageOf, RookeryError } from '../core/errors.js';
import { excessOf } from '../core/json.js';
import type { Attachments } from '../core/messages.js';
import { loadAttachments } from '../models/attachments/load.js';
import type { Site } from './site.js';

export interface Prompt extends Attachments {
  text: string;
}

export async function jsonOf({ req }: Context, { limits: { bodyBytes } }: Site): Promise<unknown> {
  const tooLarge = () =>
    new RookeryError('body_too_large', `The request is larger than the limit of ${bodyBytes} bytes.`);
  if (Number(req.header('content-length')) > bodyBytes) throw tooLarge();
  // Not Hono's `bodyLimit`, which copies the request, and cannot copy that of its own adapter for Node.
  const pieces: Uint8Array[] = [];
  let size = 0;
  for await (const piece of req.raw.body?.values({ preventCancel: true }) ?? []) {
    size += piece.length;
    if (size > bodyBytes) throw tooLarge();
    pieces.push(piece);
  }
  const text = new TextDecoder().decode(Buffer.concat(pieces));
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

/**
 * Accepts files only as `data:` URLs. Given a path, the library would read it from this machine, and given a link, the
 * provider would fetch it.
 */
export async function promptOf(texts: string[], sent: { url: string; name?: string }[]): Promise<Prompt> {
  if (sent.some(({ url }) => !url.startsWith('data:')))
    throw new RookeryError('file_refused', 'A file must be sent as a data: URL, not as a link or a path.');
  const text = texts.join('\n\n');
  if (text.trim() === '' && sent.length === 0) refuse('The message is empty.');
  // Checked early: editing a message rewinds the history before it posts, and a bad prompt must fail before that.
  checkPrompt(text, 'The message');
  const isImage = ({ url }: (typeof sent)[0]) => url.startsWith('data:image/');
  const images = sent.filter(isImage).map(({ url }) => url);
  const files = sent.filter((file) => !isImage(file)).map(({ url, name }) => ({ data: url, name }));
  const attachments = await loadAttachments({ images, files }).catch((error) => {
    throw new RookeryError('file_refused', messageOf(error));
  });
  return { text, ...attachments };
}
