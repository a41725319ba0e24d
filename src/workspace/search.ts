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
/** The parts overlap, so that a match of up to this length lies whole in one of them. */
const OVERLAP = 100_000;
/** How many of the files that were not searched are named. */
const MAX_NAMED = 5;
/** One minified file can make a normal pattern slow. Several mean that the pattern is at fault. */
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
  const binary: string[] = [];
  const unreadable: string[] = [];

  async function* matches() {
    for await (const entry of entries) {
      try {
        if (entry.isFile) yield* matchesIn(entry, pattern, signal);
      } catch (error) {
        if (signal?.aborted || !isFolder) throw error;
        const { code } = describeError(error);
        if (code === 'slow_pattern' && slow.push(entry.name) >= MAX_SLOW_FILES) throw error;
        if (code === 'binary_file') binary.push(entry.name);
        else if (!(error instanceof RookeryError)) unreadable.push(entry.name);
      }
    }
  }

  const page = await pageOf(matches(), offset, PAGE_MATCHES);
  if (!page && slow.length > 0) throw slowPattern();
  return [
    page || 'No matches.',
    ...remark('The pattern was too slow to finish in', slow),
    ...remark('Could not read', unreadable),
    ...remark('Binary files were not searched:', page ? [] : binary),
  ].join('\n');
}

function remark(lead: string, names: string[]): string[] {
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '';
  return names.length > 0 ? [`[${lead} ${names.slice(0, MAX_NAMED).join(', ')}${more}.]`] : [];
}

function compile({ pattern, ignore_case }: SearchArgs): RegExp {
  // Models bring this flag from other dialects.
  const source = pattern.replace(/^\(\?i\)/, '');
  const flags = (ignore_case || source !== pattern ? 'i' : '') + (/\\p\{/i.test(source) ? 'u' : '');
  try {
    return new RegExp(source, `g${flags}`);
  } catch (error) {
    throw new RookeryError('bad_pattern', `${messageOf(error)}. To match a symbol as it is, put a backslash first.`);
  }
}

async function* matchesIn({ real, name }: Entry, pattern: RegExp, signal?: AbortSignal): AsyncGenerator<string> {
  let number = 1;
  let unfinished = '';
  /** Where to go on in a long line whose start has been dropped. Past its end, once it has matched. */
  let resumeAt = 0;
  /** A match that starts at `before` or later is left for the line's next part. */
  const search = (lines: string[], before = Infinity) =>
    matchWithin(() => {
      const found: string[] = [];
      for (const [index, line] of lines.entries()) {
        pattern.lastIndex = index === 0 ? resumeAt : 0;
        const at = pattern.exec(line)?.index ?? Infinity;
        if (at < before) found.push(`${name}:${number + index}: ${excerpt(line, at)}`);
      }
      return found;
    });

  for await (const chunk of textOf(real, name, signal)) {
    const lines = (unfinished + chunk).split(/\r?\n/);
    unfinished = lines.pop() ?? '';
    if (lines.length > 0) {
      yield* await search(lines);
      number += lines.length;
      resumeAt = 0;
    }
    if (unfinished.length > MAX_LINE_LENGTH) {
      const found = await search([unfinished], unfinished.length - OVERLAP);
      yield* found;
      // Some text is kept ahead of the overlap, so that `^`, `\b` and a lookbehind do not take the cut for the line's start.
      resumeAt = found.length > 0 ? Infinity : Math.max(resumeAt, EXCERPT_LENGTH);
      unfinished = unfinished.slice(-OVERLAP - EXCERPT_LENGTH);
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
