import { RookeryError } from '../core/errors.js';
import type { Notebook } from '../core/notebook.js';
import { headOf } from '../core/text.js';
import type { Workspace } from './paths.js';
import { Seen, TO_THE_END } from './seen.js';
import { bytesOf, textOf } from './text.js';
import { walk } from './walk.js';

/** Below the size at which a result loses its middle, so that a page is always whole. */
const PAGE_LENGTH = 40_000;
const PAGE_ENTRIES = 500;
export const PAGE_LINES = 2_000;

export interface ListArgs {
  path?: string;
  glob?: string;
  depth?: number;
  offset?: number;
}

export async function listFiles(workspace: Workspace, args: ListArgs, signal?: AbortSignal): Promise<string> {
  const { path = '.', glob, depth, offset = 0 } = args;
  const entries = walk(workspace, await workspace.locate(path), { glob, depth, signal });
  const names = (async function* () {
    for await (const { name } of entries) yield name;
  })();
  return (await pageOf(names, offset, PAGE_ENTRIES)) || 'No files.';
}

/** Up to `size` lines after the first `offset`, and how to get the rest. */
export async function pageOf(lines: AsyncIterable<string>, offset: number, size: number): Promise<string> {
  const page: string[] = [];
  let seen = 0;
  let length = 0;
  for await (const line of lines) {
    if (seen++ < offset) continue;
    if (page.length >= size || length > PAGE_LENGTH) {
      page.push(`[There are more. Continue with offset ${offset + page.length}.]`);
      break;
    }
    page.push(line);
    length += line.length + 1;
  }
  return page.join('\n');
}

export interface ReadArgs {
  path: string;
  offset?: number;
  limit?: number;
  column?: number;
}

/** The text exactly as it is, with no line numbers, so that a piece of it can be given to `edit_file`. */
export async function readFile(
  workspace: Workspace,
  args: ReadArgs,
  signal?: AbortSignal,
  notebook?: Notebook,
): Promise<string> {
  const real = await workspace.locate(args.path);
  // The page is cut from the very bytes that are noted as read, whatever is saved meanwhile.
  const bytes = await bytesOf(real, args.path);
  const { text, from, next } = await pageIn(textOf(real, args.path, signal, bytes), args);
  const result = next
    ? `${text}${text.endsWith('\n') ? '' : '\n'}[There is more. Continue with ${next}.]`
    : text || '[The file is empty.]';
  if (bytes) new Seen(notebook, real).read(bytes, from, next ? from + text.length : TO_THE_END, result);
  return result;
}

/** `from` is how many characters come before the page, and `next` the arguments that give the page after it. */
async function pageIn(
  chunks: AsyncIterable<string>,
  args: ReadArgs,
): Promise<{ text: string; from: number; next?: string }> {
  const { path, limit = PAGE_LINES } = args;
  const first = args.offset || 1;
  let skip = (args.column ?? 1) - 1;
  let page = '';
  let line = 1;
  let column = 1;
  let from = 0;

  for await (const chunk of chunks) {
    for (let [piece] of chunk.matchAll(/[^\n]*\n|[^\n]+/g)) {
      const endsLine = piece.endsWith('\n');
      if (line === first) {
        const skipped = Math.min(skip, piece.length);
        piece = piece.slice(skipped);
        skip -= skipped;
        column += skipped;
        from += skipped;
      }
      if (line >= first + limit) return { text: page, from, next: `offset ${line}` };
      if (line >= first) page += piece;
      else from += piece.length;
      if (page.length > PAGE_LENGTH) {
        if (line > first)
          return { text: page.slice(0, page.length - piece.length - column + 1), from, next: `offset ${line}` };
        const shown = headOf(page, PAGE_LENGTH);
        return { text: shown, from, next: `offset ${line} and column ${(args.column ?? 1) + shown.length}` };
      }
      column = endsLine ? 1 : column + piece.length;
      if (endsLine) line++;
    }
  }

  const lines = column === 1 ? line - 1 : line;
  if (lines > 0 && first > lines) throw new RookeryError('past_the_end', `${path} ends at line ${lines}.`);
  if (lines > 0 && !page) throw new RookeryError('past_the_end', `Line ${first} of ${path} ends before that column.`);
  return { text: page, from };
}
