// Detects what a block changed by comparing file contents, so it works the same with or without git.

import { createHash } from 'node:crypto';
import fs, { type Stats } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import ignore from 'ignore';
import { isOpenDatabase } from '../core/databases.js';
import { filesOfLedger } from '../core/secret-files.js';
import { tolerate } from './sandbox/paths.js';

interface Entry {
  /**
   * Differs whenever the file may have changed. Empty if the file changed too recently for its timestamp to be trusted.
   */
  stamp: string;
  hash: string;
}

export interface Snapshot {
  /** By path relative to the workspace. Undefined if there are too many files to follow. */
  files: Map<string, Entry> | undefined;
  /** The folders that were not entered, each with a slash at its end. */
  skipped: Set<string>;
  /** The folders that hold a `.git`, each empty or with a slash at its end. */
  repositories: string[];
}

/** A path with its hashes before and after; null where there was no file. */
export type Change = [path: string, before: string | null, after: string | null];

/** What running a project leaves behind, which is no edit. The top `.gitignore` adds to these. */
const CACHES = new Set([
  '.git',
  '.rookery',
  'node_modules',
  '__pycache__',
  '.pytest_cache',
  '.mypy_cache',
  '.ruff_cache',
  '.tox',
  '.venv',
]);

const MAX_FILES = 200_000;
const MAX_IGNORE_LINES = 2000;

/** A larger file is known by its size and time, since reading it would hold up the main thread. */
const MAX_HASHED_BYTES = 4 * 2 ** 20;

/** The calls are synchronous, which is several times faster, so the scan gives way to other work this often. */
const SLICE_MS = 4;

const open = new Map<string, WeakRef<Workspace>>();
const forgotten = new FinalizationRegistry<string>((key) => open.get(key)?.deref() || open.delete(key));

/** Engines that share a folder share its scans. */
export function workspaceAt(root: string, ledgerPath: string | undefined): Workspace {
  const key = `${root}\0${ledgerPath}`;
  let workspace = open.get(key)?.deref();
  if (!workspace) {
    workspace = new Workspace(root, ledgerPath);
    open.set(key, new WeakRef(workspace));
    forgotten.register(workspace, key);
  }
  return workspace;
}

class Workspace {
  readonly #root: string;
  readonly #ledgerFiles: Set<string>;
  #known: Snapshot['files'];
  #latest: Promise<unknown> = Promise.resolve();
  #waiting: Promise<Snapshot> | undefined;

  constructor(root: string, ledgerPath: string | undefined) {
    this.#root = root;
    this.#ledgerFiles = new Set(ledgerPath ? filesOfLedger(ledgerPath) : []);
  }

  /** The folder as some scan that starts after this call finds it. Never rejects: what cannot be read is left out. */
  scan(): Promise<Snapshot> {
    this.#waiting ??= this.#latest.then(() => {
      this.#waiting = undefined;
      return this.#walk();
    });
    this.#latest = this.#waiting;
    return this.#waiting;
  }

  async #walk(): Promise<Snapshot> {
    const files = new Map<string, Entry>();
    const snapshot: Snapshot = { files, skipped: new Set(), repositories: [] };
    const isIgnored = ignoredFolders(this.#root);
    const folders = [''];
    let sliceEnd = performance.now() + SLICE_MS;
    for (const folder of folders) {
      for (const child of list(`${this.#root}/${folder}`)) {
        const path = folder + child.name;
        if (child.name === '.git') snapshot.repositories.push(folder);
        if (child.isDirectory()) {
          if (CACHES.has(child.name) || isIgnored(path)) snapshot.skipped.add(`${path}/`);
          else folders.push(`${path}/`);
        } else if (!this.#ledgerFiles.has(`${this.#root}/${path}`)) {
          const entry = tolerate(() => entryFor(`${this.#root}/${path}`, this.#known?.get(path)));
          if (entry) files.set(path, entry);
        }
        if (files.size + folders.length > MAX_FILES) {
          this.#known = files;
          return { ...snapshot, files: undefined };
        }
        if (performance.now() > sliceEnd) {
          await nextTurn();
          sliceEnd = performance.now() + SLICE_MS;
        }
      }
    }
    this.#known = files;
    return snapshot;
  }
}

/** Returns undefined if either scan found too many files to track. */
export function changesBetween(before: Snapshot, after: Snapshot): Change[] | undefined {
  if (!before.files || !after.files) return undefined;
  const changes: Change[] = [];
  // A folder that an edit of `.gitignore` hid or revealed has not itself changed.
  for (const [path, { hash }] of after.files) {
    const old = before.files.get(path)?.hash ?? null;
    if (old !== hash && !wasSkipped(path, before)) changes.push([path, old, hash]);
  }
  for (const [path, { hash }] of before.files) {
    if (!after.files.has(path) && !wasSkipped(path, after)) changes.push([path, hash, null]);
  }
  return changes;
}

function wasSkipped(path: string, { skipped }: Snapshot): boolean {
  for (let slash = path.indexOf('/'); slash >= 0; slash = path.indexOf('/', slash + 1)) {
    if (skipped.has(path.slice(0, slash + 1))) return true;
  }
  return false;
}

/** A block can write `.gitignore`, so a pattern that could take long to match, or cannot be matched, is passed over. */
function ignoredFolders(root: string): (path: string) => boolean {
  const lines = (readSmallFile(`${root}/.gitignore`)?.toString() ?? '').split(/\r?\n/, MAX_IGNORE_LINES);
  const rules = ignore({ ignorecase: false }).add(
    lines.filter((line) => line.length < 256 && line.split(/\*+/).length <= 3),
  );
  return (path) => tolerate(() => rules.ignores(`${path}/`)) ?? false;
}

const list = (folder: string) => tolerate(() => fs.readdirSync(folder, { withFileTypes: true })) ?? [];

function entryFor(file: string, known: Entry | undefined): Entry | undefined {
  const stats = fs.lstatSync(file);
  // Unlike mtime, ctime cannot be set back.
  const stamp = `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
  if (known?.stamp === stamp) return known;
  if (!stats.isFile() && !stats.isSymbolicLink()) return undefined;
  const settled = isSettled(stats);
  const content = stats.isSymbolicLink() ? fs.readlinkSync(file) : readSmallFile(file);
  const hash = createHash('sha256')
    .update(`${stats.mode & (fs.constants.S_IFMT | 0o100)} `)
    .update(content ?? `${stats.size} ${stats.mtimeMs}`);
  return { stamp: settled ? stamp : '', hash: hash.digest().toString('base64url', 0, 9) };
}

/** File times move in ticks, and a second write within one tick leaves them as they were. Some ticks last two seconds. */
function isSettled({ ctimeMs }: Stats): boolean {
  return Math.abs(Date.now() - ctimeMs) > (ctimeMs % 1000 === 0 ? 2000 : 20);
}

/** Safe on a path that a block made: it follows no link, waits on no pipe, and reads nothing large and no open database. */
export function readSmallFile(file: string): Buffer | undefined {
  if (isOpenDatabase(file)) return undefined;
  let descriptor: number | undefined;
  try {
    descriptor = fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK);
    const stats = fs.fstatSync(descriptor);
    if (!stats.isFile() || stats.size > MAX_HASHED_BYTES) return undefined;
    const content = Buffer.allocUnsafe(stats.size);
    return content.subarray(0, fs.readSync(descriptor, content));
  } catch {
    return undefined;
  } finally {
    if (descriptor !== undefined) fs.closeSync(descriptor);
  }
}
