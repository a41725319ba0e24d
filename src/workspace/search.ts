import { stat } from 'node:fs/promises';
import { describeError, messageOf, RookeryError } from '../core/errors.js';
import type { Workspace } from './paths.js';
import { matchWithin, slowPattern } from './patterns.js';
import { pageOf } from './read.js';
import { textOf } from './text.js';
import { type Entry, walk } from './walk.js';

export interface SearchArgs {
  pattern: string;
  path?: string;
  glob?: string;
  ignore_case?: boolean;
  offset?: number;
}

const PAGE_MATCHES = 100;
/** How much of a long line is shown, around its first match. */
const EXCERPT_LENGTH = 300;
/** A longer line is searched in parts of about this size. */
const MAX_LINE_LENGTH = 1_000_000;
/** One minified file can make an honest pattern slow. Several mean that the pattern is at fault. */
const MAX_SLOW_FILES = 3;

export async function searchFiles(workspace: Workspace, args: SearchArgs, signal?: AbortSignal): Promise<string> {
  const { path = '.', glob, offset = 0 } = args;
  const pattern = compile(args);
  const real = await workspace.locate(path);
  const isFolder = (await stat(real)).isDirectory();
  const entries = isFolder
    ? walk(workspace, real, { glob, signal })
    : [{ real, name: workspace.nameOf(real), isFile: true }];
  const slow: string[] = [];

  async function* matches() {
    for await (const entry of entries) {
      try {
        if (entry.isFile) yield* matchesIn(entry, pattern, signal);
      } catch (error) {
        // In a folder, a binary or unreadable file is passed over.
        if (signal?.aborted || !isFolder) throw error;
        if (describeError(error).code === 'slow_pattern' && slow.push(entry.name) >= MAX_SLOW_FILES) throw error;
      }
    }
  }

  const page = await pageOf(matches(), offset, PAGE_MATCHES);
  if (slow.length === 0) return page || 'No matches.';
  if (!page) throw slowPattern();
  return `${page}\n[The pattern was too slow to finish in ${slow.join(' and ')}.]`;
}

function compile({ pattern, ignore_case }: SearchArgs): RegExp {
  // Models bring this flag from other dialects.
  const source = pattern.replace(/^\(\?i\)/, '');
  const flags = (ignore_case || source !== pattern ? 'i' : '') + (/\\p\{/i.test(source) ? 'u' : '');
  try {
    return new RegExp(source, flags);
  } catch (error) {
    throw new RookeryError('bad_pattern', `${messageOf(error)}. To match a symbol as it is, put a backslash first.`);
  }
}

async function* matchesIn({ real, name }: Entry, pattern: RegExp, signal?: AbortSignal): AsyncGenerator<string> {
  let number = 1;
  let unfinished = '';
  const search = (lines: string[]) =>
    matchWithin(() => {
      const found: string[] = [];
      for (const [index, line] of lines.entries()) {
        const at = line.search(pattern);
        if (at >= 0) found.push(`${name}:${number + index}: ${excerpt(line, at)}`);
      }
      return found;
    });

  for await (const chunk of textOf(real, name, signal)) {
    const lines = (unfinished + chunk).split(/\r?\n/);
    unfinished = lines.pop() ?? '';
    if (lines.length > 0) yield* await search(lines);
    number += lines.length;
    if (unfinished.length > MAX_LINE_LENGTH) {
      yield* await search([unfinished]);
      unfinished = '';
    }
  }
  if (unfinished) yield* await search([unfinished]);
}

function excerpt(line: string, at: number): string {
  if (line.length <= EXCERPT_LENGTH) return line;
  const from = Math.max(0, at - EXCERPT_LENGTH / 3);
  const to = from + EXCERPT_LENGTH;
  const whole = line.slice(from, to).replace(/^[\udc00-\udfff]|[\ud800-\udbff]$/g, '');
  return `${from > 0 ? '…' : ''}${whole}${to < line.length ? '…' : ''}`;
}
