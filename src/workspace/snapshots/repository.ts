// Snapshots of a folder, as trees in a git repository of Rookery's own.
import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { randomId } from '../../core/ids.js';
import type { FileChange } from '../../core/result.js';
import { findOffer } from './borrow.js';
import { asFields, type Entry, entriesOf, fieldsOf, type GitOptions, git, NO_CONFIG, sizesOf } from './git.js';
import { listWithinLimits } from './limits.js';
import { isReadable, listFolder, type StatsOf, statsIn } from './listing.js';

/** A side is absent where the file is. */
export interface Change {
  path: string;
  from?: Entry;
  to?: Entry;
}

export interface Snapshot {
  tree: string;
  /** Files and folders that were there, and that it does not hold. */
  leftOut: string[];
}

export const isSame = (a?: Entry, b?: Entry): boolean => a?.id === b?.id && a?.mode === b?.mode;

/** The changes that take these back. */
export const reversed = (changes: Change[]): Change[] =>
  changes.map(({ path, from, to }) => ({ path, from: to, to: from })).reverse();

/** This file outranks the folder's `.gitattributes`, so bytes are stored as they are. */
const AS_IT_IS = '* -text -eol -filter -ident -working-tree-encoding !diff !merge\n';

/** Otherwise glibc gives zlib's buffers back to the kernel after each file, and asks for them again. */
const KEEP_HEAP = { MALLOC_TRIM_THRESHOLD_: String(2 ** 24) };

const MANY_FILES = 500;
const PACK_BYTES = 8 * 2 ** 20;
const PACK = ['-c', 'pack.compression=1', 'fast-import', '--quiet', '--depth=0'];
/** Marks a repository that has had a whole folder stored, after which few files are new to it. */
const PACKED = 'packed';

/** Its methods must be called one at a time. */
export class Repository {
  /** Knows which files are unchanged since the last snapshot. One for each instance, so a killed process locks out no other. */
  readonly #index: string;

  /** Both paths are absolute, and `folder` has no link in it. */
  constructor(
    readonly dir: string,
    readonly folder: string,
    index = join(dir, randomId('index')),
  ) {
    this.#index = index;
  }

  /** Makes the repository, if it is not there. Only its owner may enter it. */
  async create(): Promise<void> {
    const attributes = join(this.dir, 'info', 'attributes');
    if (existsSync(attributes)) return;
    await rm(this.dir, { recursive: true, force: true });
    await mkdir(join(this.dir, 'info'), { recursive: true, mode: 0o700 });
    await git(['init', '--quiet', '--bare', '--template=', this.dir], { folder: this.folder, env: NO_CONFIG });
    await writeFile(attributes, AS_IT_IS);
  }

  close(): Promise<void> {
    return rm(this.#index, { force: true });
  }

  git(args: string[], input?: string | Buffer, index = this.#index): Promise<Buffer> {
    return git(args, { ...this.#options(index), input });
  }

  /**
   * The folder as it is. With `like`, it holds the files that an earlier snapshot held and leaves out what that left out,
   * so that an edit of `.gitignore` between the two makes no file seem new or deleted.
   */
  async take({ like, without = [] }: { like?: Snapshot; without?: string[] } = {}): Promise<Snapshot> {
    const names = async (...args: string[]) => fieldsOf(await this.git(args));
    const hasIndex = existsSync(this.#index);
    // Git finds what has changed since the last snapshot several times faster than a look at each file from here.
    const [indexed, changed, held] = await Promise.all([
      hasIndex ? names('ls-files', '-z') : [],
      hasIndex ? names('diff-files', '-z', '--name-only') : [],
      like ? names('ls-tree', '-r', '-z', '--name-only', like.tree) : [],
    ]);
    const unchanged = new Set(indexed);
    for (const path of changed) unchanged.delete(path);
    const statsOf = statsIn(this.folder);
    const { files, ignored } = await (hasIndex
      ? listFolder(this.folder, this.dir, { statsOf, unchanged })
      : listWithinLimits(this.folder, this.dir, statsOf, without));
    const barred = new Set([...without, ...(like?.leftOut ?? [])]);
    const isBarred = (path: string): boolean =>
      barred.has(path) || (path.includes('/') && isBarred(path.slice(0, path.lastIndexOf('/'))));
    const canStore = (path: string) =>
      statsOf(path)?.kind === 'link' || (statsOf(path)?.kind === 'file' && isReadable(`${this.folder}/${path}`));
    const kept = new Set<string>();
    for (const path of [...held, ...files.filter((path) => !isBarred(path))]) {
      if (unchanged.has(path) || canStore(path)) kept.add(path);
      else if (statsOf(path)?.kind === 'file') ignored.push(path);
    }
    const gone = indexed.filter((path) => !kept.has(path));
    await this.#forget(gone);
    const fresh = [...kept].filter((path) => !unchanged.has(path));
    if (fresh.length >= MANY_FILES && !existsSync(join(this.dir, PACKED))) await this.#addFolder(fresh, statsOf);
    else if (fresh.length > 0 || indexed.length === 0) await this.#add(fresh, this.#index);
    const tree = await this.git(['write-tree']).catch(async () => {
      await this.#storeMissing();
      return this.git(['write-tree']);
    });
    return { tree: String(tree).trim(), leftOut: ignored };
  }

  /** Stores these files as they are now, ignored or not. One that is absent, or is a folder, has no entry. */
  store(paths: string[]): Promise<Map<string, Entry>> {
    const statsOf = statsIn(this.folder);
    const present = paths.filter((path) => statsOf(path)?.kind === 'file' || statsOf(path)?.kind === 'link');
    return this.withIndex([], async (index) => {
      await this.#add(present, index);
      return this.#entries(index);
    });
  }

  /** What differs between two trees. A renamed file is one deleted and one new. */
  async changes(before: string, after: string): Promise<Change[]> {
    if (before === after) return [];
    const fields = fieldsOf(await this.git(['diff-tree', '-r', '-z', '--no-renames', before, after]));
    const entry = (mode = '', id = '') => (Number(mode) ? { mode, id } : undefined);
    return Array.from({ length: fields.length / 2 }, (_, n) => {
      const [fromMode, toMode, fromId, toId] = String(fields[2 * n])
        .slice(1)
        .split(' ');
      return { path: String(fields[2 * n + 1]), from: entry(fromMode, fromId), to: entry(toMode, toId) };
    });
  }

  /** Fills the folder, which must be empty, on every core. */
  async checkOut(tree: string): Promise<void> {
    await this.git(['-c', 'checkout.workers=0', 'read-tree', '--reset', '-u', tree]);
  }

  /** A unified diff that `git apply` takes. A file that is changed twice is in it twice. */
  async diff(changes: Change[], { binary = true } = {}): Promise<Buffer> {
    return Buffer.concat(await this.#compare(changes, ['-p', '-M', ...(binary ? ['--binary'] : [])]));
  }

  /** Each file once, with the lines added and removed. A binary file has none. */
  async count(changes: Change[]): Promise<FileChange[]> {
    const files = new Map<string, FileChange>();
    for (const row of (await this.#compare(changes, ['-r', '-z', '--numstat', '--no-renames'])).flatMap(fieldsOf)) {
      const [added, removed, ...name] = row.split('\t');
      const file = files.get(name.join('\t')) ?? { path: name.join('\t'), added: 0, removed: 0 };
      file.added += Number(added) || 0;
      file.removed += Number(removed) || 0;
      files.set(file.path, file);
    }
    return [...files.values()];
  }

  /** What `diff-tree` says of each file's first change, then of each one's second, and so on. */
  async #compare(changes: Change[], options: string[]): Promise<Buffer[]> {
    if (changes.length === 0) return [];
    const firsts = new Map([...changes].reverse().map((change) => [change.path, change]));
    const treeOf = (side: 'from' | 'to') =>
      this.withIndex(
        [...firsts.values()].map((change) => [change.path, change[side]]),
        async (index) => String(await this.git(['write-tree'], undefined, index)).trim(),
      );
    const trees = [await treeOf('from'), await treeOf('to')];
    const output = await this.git(['-c', 'core.quotePath=false', 'diff-tree', ...options, ...trees]);
    const later = changes.filter((change) => firsts.get(change.path) !== change);
    return [output, ...(await this.#compare(later, options))];
  }

  /** Gives `use` the path of a temporary index that holds these entries. */
  async withIndex<T>(entries: [string, Entry | undefined][], use: (index: string) => Promise<T>): Promise<T> {
    const index = join(this.dir, randomId('index'));
    const rows = entries.flatMap(([path, entry]) => (entry ? `${entry.mode} ${entry.id}\t${path}` : []));
    try {
      await this.git(['update-index', '-z', '--index-info'], asFields(rows), index);
      return await use(index);
    } finally {
      await rm(index, { force: true });
    }
  }

  /**
   * Files that the user's repository seems to have are only hashed, while its objects are copied. Where that guess is
   * wrong, the index names an object that is not stored, and `write-tree` refuses it.
   */
  async #addFolder(paths: string[], statsOf: StatsOf): Promise<void> {
    const offer = await findOffer(this.#options(this.#index), paths, statsOf).catch(() => undefined);
    if (offer?.paths.length) {
      const copying = offer.copy();
      await this.#add(offer.paths, this.#index, ['--info-only']).finally(() => copying);
    }
    const offered = new Set(offer?.paths);
    await this.#packAndAdd(paths.filter((path) => !offered.has(path)));
    await writeFile(join(this.dir, PACKED), '');
  }

  /** Stores the files that were only hashed, and whose objects did not come from the user's repository after all. */
  async #storeMissing(): Promise<void> {
    const entries = [...(await this.#entries(this.#index))];
    const ids = entries.map(([, { id }]) => id);
    const stored = await sizesOf(ids, this.#options(this.#index));
    const missing = entries.filter(([, { id }]) => !stored.has(id)).map(([path]) => path);
    // Git would not read a file again whose entry is up to date.
    await this.#forget(missing);
    await this.#packAndAdd(missing);
  }

  async #packAndAdd(paths: string[]): Promise<void> {
    if (paths.length >= MANY_FILES) await this.#pack(paths);
    if (paths.length > 0) await this.#add(paths, this.#index);
  }

  /** Stores a folder's files in a few packs. `update-index` would make a file of each, which takes several times as long. */
  async #pack(paths: string[]): Promise<void> {
    const { readSmallFile } = await import('../../code/workspace.js');
    let [parts, size]: [Buffer[], number] = [[], 0];
    let previous: Promise<unknown> = Promise.resolve();
    for (const [index, path] of paths.entries()) {
      const bytes = readSmallFile(`${this.folder}/${path}`);
      if (bytes) parts.push(Buffer.from(`blob\ndata ${bytes.length}\n`), bytes);
      size += bytes?.length ?? 0;
      if (index % 100 === 0) await nextTurn();
      if (size < PACK_BYTES && index < paths.length - 1) continue;
      await previous;
      // What this fails to store, `update-index` stores or reports.
      previous = this.git(PACK, Buffer.concat(parts)).catch(() => {});
      [parts, size] = [[], 0];
    }
    await previous;
  }

  #add(paths: string[], index: string, flags: string[] = []): Promise<Buffer> {
    const args = ['update-index', '--add', '--remove', '--replace', ...flags, '-z', '--stdin'];
    return this.git(args, asFields(paths), index);
  }

  async #forget(paths: string[]): Promise<void> {
    if (paths.length > 0) await this.git(['update-index', '--force-remove', '-z', '--stdin'], asFields(paths));
  }

  async #entries(index: string): Promise<Map<string, Entry>> {
    return entriesOf(await this.git(['ls-files', '--stage', '-z'], undefined, index));
  }

  #options(index: string): GitOptions {
    const env = { ...NO_CONFIG, ...KEEP_HEAP, GIT_DIR: this.dir, GIT_WORK_TREE: this.folder, GIT_INDEX_FILE: index };
    return { folder: this.folder, env };
  }
}
