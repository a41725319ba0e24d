// Which files of a folder a snapshot holds.
import { accessSync, constants, lstatSync } from 'node:fs';
import { join } from 'node:path';
import { tolerate } from '../../code/sandbox/paths.js';
import { isProtected } from '../paths.js';
import { fieldsOf, type GitOptions, git } from './git.js';

export interface Listing {
  /** From the folder, with forward slashes. Some may be gone from the disk. */
  files: string[];
  /** Files, and folders with all that is in them. */
  ignored: string[];
}

/** The part of `fs.Stats` that is used. Keeping the whole, with its four dates, doubles the time that a listing takes. */
interface Stats {
  kind: 'file' | 'folder' | 'link' | 'other';
  size: number;
  ctimeMs: number;
}

export type StatsOf = (path: string) => Stats | undefined;

interface ListingOptions {
  statsOf: StatsOf;
  /** Known to be files, so they need no look at the disk. */
  unchanged?: Set<string>;
  signal?: AbortSignal;
}

/** `a/b/c` gives `a` and `a/b`. */
export function foldersAbove(path: string): string[] {
  return Array.from(path.matchAll(/\//g), ({ index }) => path.slice(0, index));
}

/** Returns a cached `lstat` for paths in the folder. As in git, a path that goes through a link does not exist. */
export function statsIn(folder: string): StatsOf {
  const known = new Map<string, Stats | undefined>();
  return function statsOf(path): Stats | undefined {
    if (known.has(path)) return known.get(path);
    const slash = path.lastIndexOf('/');
    const isReached = slash < 0 || statsOf(path.slice(0, slash))?.kind === 'folder';
    const stats = isReached ? tolerate(() => lstat(`${folder}/${path}`)) : undefined;
    known.set(path, stats);
    return stats;
  };
}

function lstat(file: string): Stats {
  const stats = lstatSync(file);
  const kind = stats.isFile() ? 'file' : stats.isDirectory() ? 'folder' : stats.isSymbolicLink() ? 'link' : 'other';
  return { kind, size: stats.size, ctimeMs: stats.ctimeMs };
}

export function isReadable(file: string): boolean {
  return tolerate(() => accessSync(file, constants.R_OK) ?? true) ?? false;
}

/**
 * What is tracked, or untracked and not ignored. A repository inside the folder is listed as plain files, by its own rules.
 * `spare` is any repository with no index, for a folder that is in none.
 */
export async function listFolder(folder: string, spare: string, options: ListingOptions): Promise<Listing> {
  const { statsOf, unchanged, signal } = options;
  const listing: Listing = { files: [], ignored: [] };

  async function visit(prefix: string): Promise<void> {
    const cwd = join(folder, prefix);
    const alone = () => list({ folder, cwd, signal, env: { GIT_DIR: spare, GIT_WORK_TREE: cwd } });
    const theirs = await list({ folder, cwd, signal }).catch(() => undefined);
    // If an enclosing repository ignores the whole folder, list the folder as if it were in no repository.
    const { files, ignored } =
      theirs?.files.some((name) => name !== '.') && !theirs.ignored.includes('.') ? theirs : await alone();
    // Git also names a folder that only happens to hold nothing but ignored files.
    const holders = new Set(ignored.flatMap(foldersAbove));
    for (const name of ignored) if (!holders.has(name)) listing.ignored.push(prefix + name);
    for (const name of new Set(files)) {
      const path = prefix + name;
      if (unchanged?.has(path)) listing.files.push(path);
      else if (isOffLimits(name)) continue;
      else if (statsOf(path)?.kind === 'folder') await visit(`${path}/`);
      else listing.files.push(path);
    }
  }

  await visit('');
  return listing;
}

/** Every such part starts with a dot, and most names have none that does, so they need not be split. */
function isOffLimits(name: string): boolean {
  return /(^|\/)\./.test(name) && name.split('/').some((part) => isProtected(part) || part === '.' || part === '..');
}

async function list(options: GitOptions): Promise<Listing> {
  const names = async (...which: string[]) =>
    fieldsOf(await git(['ls-files', '-z', '--others', '--exclude-standard', ...which], options)).map((name) =>
      name.replace(/\/$/, ''),
    );
  const [files, ignored] = await Promise.all([names('--cached'), names('--ignored', '--directory')]);
  return { files, ignored };
}
