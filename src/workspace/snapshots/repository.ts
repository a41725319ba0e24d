// Snapshots of a folder, as trees in a git repository of Rookery's own.
import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { randomId } from '../../core/ids.js';
import { asFields, fieldsOf, type GitOptions, git, NO_CONFIG } from './git.js';
import { foldersAbove, isReadable, listFolder, statsIn } from './listing.js';

/** A file or a symbolic link, as git stores it. */
export interface Entry {
  mode: string;
  id: string;
}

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

/** Its methods must be called one at a time. */
export class Repository {
  /** Knows which files are unchanged since the last snapshot. One for each instance, so a killed process locks out no other. */
  readonly #index: string;

  /** Both paths are absolute, and `folder` has no link in it. */
  constructor(
    readonly dir: string,
    readonly folder: string,
  ) {
    this.#index = join(dir, randomId('index'));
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

  git(args: string[], input?: GitOptions['input'], index = this.#index): Promise<Buffer> {
    const env = { ...NO_CONFIG, GIT_DIR: this.dir, GIT_WORK_TREE: this.folder, GIT_INDEX_FILE: index };
    return git(args, { folder: this.folder, env, input });
  }

  /**
   * The folder as it is. With `like`, it holds the files that an earlier snapshot held and leaves out what that left out,
   * so that an edit of `.gitignore` between the two makes no file seem new or deleted.
   */
  async take({ like, without = [] }: { like?: Snapshot; without?: string[] } = {}): Promise<Snapshot> {
    const { files, ignored } = await listFolder(this.folder, this.dir);
    const held = like ? fieldsOf(await this.git(['ls-tree', '-r', '-z', '--name-only', like.tree])) : [];
    const barred = new Set([...without, ...(like?.leftOut ?? [])]);
    const allowed = files.filter((path) => ![...foldersAbove(path), path].some((each) => barred.has(each)));
    const statsOf = statsIn(this.folder);
    const kept = new Set<string>();
    for (const path of [...held, ...allowed]) {
      const stats = statsOf(path);
      if (stats?.isSymbolicLink() || (stats?.isFile() && isReadable(join(this.folder, path)))) kept.add(path);
      else if (stats?.isFile()) ignored.push(path);
    }
    const gone = fieldsOf(await this.git(['ls-files', '-z'])).filter((path) => !kept.has(path));
    if (gone.length > 0) await this.git(['update-index', '--force-remove', '-z', '--stdin'], asFields(gone));
    await this.#add([...kept], this.#index);
    return { tree: String(await this.git(['write-tree'])).trim(), leftOut: ignored };
  }

  /** Stores these files as they are now, ignored or not. One that is absent, or is a folder, has no entry. */
  store(paths: string[]): Promise<Map<string, Entry>> {
    const statsOf = statsIn(this.folder);
    const present = paths.filter((path) => statsOf(path)?.isFile() || statsOf(path)?.isSymbolicLink());
    return this.withIndex([], async (index) => {
      await this.#add(present, index);
      const rows = fieldsOf(await this.git(['ls-files', '--stage', '-z'], undefined, index));
      return new Map(
        rows.map((row) => {
          const [mode = '', id = ''] = row.split(' ', 2);
          return [row.slice(row.indexOf('\t') + 1), { mode, id }];
        }),
      );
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

  /** A unified diff that `git apply` takes. A file that is changed twice is in it twice. */
  async diff(changes: Change[]): Promise<Buffer> {
    if (changes.length === 0) return Buffer.of();
    const firsts = new Map([...changes].reverse().map((change) => [change.path, change]));
    const treeOf = (side: 'from' | 'to') =>
      this.withIndex(
        [...firsts.values()].map((change) => [change.path, change[side]]),
        async (index) => String(await this.git(['write-tree'], undefined, index)).trim(),
      );
    const trees = [await treeOf('from'), await treeOf('to')];
    const patch = await this.git(['-c', 'core.quotePath=false', 'diff-tree', '-p', '--binary', '-M', ...trees]);
    return Buffer.concat([patch, await this.diff(changes.filter((change) => firsts.get(change.path) !== change))]);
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

  #add(paths: string[], index: string): Promise<Buffer> {
    return this.git(['update-index', '--add', '--remove', '--replace', '-z', '--stdin'], asFields(paths), index);
  }
}
