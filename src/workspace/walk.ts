import type { Dirent } from 'node:fs';
import { lstat, readdir, readFile } from 'node:fs/promises';
import { join, relative, sep } from 'node:path';
import type { Ignore } from 'ignore';
import { isProtected, type Workspace } from './paths.js';
import { globMatcher, matchWithin } from './patterns.js';

export interface Entry {
  real: string;
  /** From the workspace's root. A folder's ends in a slash. */
  name: string;
  isFile: boolean;
}

interface WalkOptions {
  /** Leaves out folders, and files whose path from the start or from the root does not match. */
  glob?: string;
  /** 1 gives only the folder's own entries. */
  depth?: number;
  signal?: AbortSignal;
}

/** One `.gitignore`, and the folder that its patterns start from. */
interface Rules {
  folder: string;
  ignore: Ignore;
}

/** Entries matched in one go, few enough to take a small part of the time that a pattern is allowed. */
const BATCH = 100;
const MAX_GITIGNORE_BYTES = 256 * 1024;

/** What is under a folder, in order of name, without secrets or what git ignores. Links are listed but never followed. */
export async function* walk(workspace: Workspace, start: string, options: WalkOptions): AsyncGenerator<Entry> {
  const { glob, depth = Infinity, signal } = options;
  const matches = glob ? await globMatcher(glob) : undefined;
  const isSecret = await workspace.secretFiles();
  const isWanted = ({ real, name }: Entry) =>
    !matches || (!name.endsWith('/') && (matches(name) || matches(pathFrom(start, real))));

  async function* visit(folder: string, found: Dirent[], outer: Rules[], level: number): AsyncGenerator<Entry> {
    const rules = [...(await rulesIn(folder)), ...outer];
    const entries = found
      .filter(({ name }) => !isProtected(name) && name !== 'node_modules' && !isSecret(join(folder, name)))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
    for (let from = 0; from < entries.length; from += BATCH) {
      signal?.throwIfAborted();
      const batch = entries.slice(from, from + BATCH).map((dirent) => entryOf(workspace, folder, dirent));
      const kept = await matchWithin(() =>
        batch.filter((entry) => !isIgnored(entry, rules)).map((entry) => ({ entry, wanted: isWanted(entry) })),
      );
      for (const { entry, wanted } of kept) {
        if (wanted) yield entry;
        if (!entry.name.endsWith('/') || level >= depth) continue;
        // One unreadable folder should not hide the rest.
        const inside = await readdir(entry.real, { withFileTypes: true }).catch(() => []);
        yield* visit(entry.real, inside, rules, level + 1);
      }
    }
  }

  yield* visit(start, await readdir(start, { withFileTypes: true }), await rulesAbove(workspace, start), 1);
}

function entryOf(workspace: Workspace, folder: string, dirent: Dirent): Entry {
  const real = join(folder, dirent.name);
  return { real, name: workspace.nameOf(real) + (dirent.isDirectory() ? '/' : ''), isFile: dirent.isFile() };
}

function pathFrom(folder: string, real: string): string {
  return relative(folder, real).replaceAll(sep, '/');
}

/** The nearest `.gitignore` that has an opinion decides. */
function isIgnored({ real, name }: Pick<Entry, 'real' | 'name'>, rules: Rules[]): boolean {
  for (const { folder, ignore } of rules) {
    const { ignored, unignored } = ignore.test(pathFrom(folder, real) + (name.endsWith('/') ? '/' : ''));
    if (ignored || unignored) return ignored;
  }
  return false;
}

/** None for a folder that is itself ignored: whoever names it wants to see inside. */
async function rulesAbove({ root }: Workspace, start: string): Promise<Rules[]> {
  const rules: Rules[] = [];
  let folder = root;
  for (const step of pathFrom(root, start).split('/').filter(Boolean)) {
    rules.unshift(...(await rulesIn(folder)));
    folder = join(folder, step);
  }
  return (await matchWithin(() => isIgnored({ real: start, name: '/' }, rules))) ? [] : rules;
}

async function rulesIn(folder: string): Promise<Rules[]> {
  const path = join(folder, '.gitignore');
  const stats = await lstat(path).catch(() => undefined);
  if (!stats?.isFile() || stats.size > MAX_GITIGNORE_BYTES) return [];
  const [{ default: ignore }, text] = await Promise.all([import('ignore'), readFile(path, 'utf8').catch(() => '')]);
  return [{ folder, ignore: ignore({ allowRelativePaths: true, ignorecase: false }).add(text) }];
}
