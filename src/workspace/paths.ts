import { realpathSync, statSync } from 'node:fs';
import { lstat, realpath, stat } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import { placeOf } from '../code/sandbox/copies.js';
import { realPath } from '../code/sandbox/paths.js';
import { refuse } from '../core/check.js';
import { describeError, RookeryError } from '../core/errors.js';
import { findSecretFiles, holdsSecrets } from '../core/secret-files.js';

const SLOW_SEARCH_MS = 100;
const MAX_OTHERS = 200;

/** Writing to the first can run code at the next git command, and the second holds the ledger. */
const PROTECTED_FOLDERS = ['.git', '.rookery'];

/** macOS and Windows take other spellings for the same name. */
export function isProtected(name: string): boolean {
  return PROTECTED_FOLDERS.includes(name.toLowerCase().replace(/[. ]+$|:.*/, ''));
}

/** A folder, and the only way from a model's path to a real one. */
export class Workspace {
  /** With no symlink in it. */
  readonly root: string;
  /** As the user spelt it, which is how a model may have seen it. */
  readonly #alias: string;
  /** Shared by the calls that come while it runs. */
  #search: Promise<Set<string>> | undefined;

  #others: Map<string, Workspace> | undefined;

  constructor(dir: string) {
    if (!statSync(dir, { throwIfNoEntry: false })?.isDirectory()) refuse(`The workspace ${dir} is not a folder.`);
    this.root = realpathSync.native(dir);
    this.#alias = resolve(dir);
  }

  /**
   * The workspace at another real path, such as a copy of this one. Recent ones are cached, so that their searches for
   * secret files are reused.
   */
  at(folder = this.root): Workspace {
    if (folder === this.root) return this;
    if (!this.#others || this.#others.size > MAX_OTHERS) this.#others = new Map();
    const other = this.#others.get(folder) ?? new Workspace(folder);
    this.#others.set(folder, other);
    return other;
  }

  /** For a path of a copy that leads into one of its original's ignored folders: where to read it. */
  sharedAt(path: string): { workspace: Workspace; path: string } | undefined {
    const { originals, readable } = placeOf(this.root);
    const real = realPath(resolve(this.root, path));
    if (!real || contains(this.root, real) || !readable.some((folder) => contains(folder, real))) return undefined;
    const workspace = this.at(originals.find((folder) => contains(folder, real)));
    return { workspace, path: workspace.nameOf(real) };
  }

  /** The real path of something inside the workspace, which need not exist. */
  async locate(path: string): Promise<string> {
    const named = resolve(this.root, path);
    const real = (contains(this.root, named) || contains(this.#alias, named)) && (await realPathOf(named));
    if (!real || !contains(this.root, real))
      throw new RookeryError('outside_workspace', `${path} leads outside the workspace, or through a broken link.`);
    const isFile = (await stat(real).catch(() => undefined))?.isFile();
    if (isFile && (holdsSecrets(named) || (await this.secretFiles())(real)))
      throw new RookeryError(
        'protected_path',
        `${path} may hold secrets, so it cannot be read or changed. Ask the user for what you need from it.`,
      );
    return real;
  }

  /**
   * Returns a function that tells whether a real path is a secret file. This needs a search of the workspace, because
   * the target of a link such as `.env` is secret too.
   */
  async secretFiles(): Promise<(real: string) => boolean> {
    const startedAt = performance.now();
    this.#search ??= findSecretFiles(this.root).finally(() => {
      const tookMs = performance.now() - startedAt;
      const forget = () => {
        this.#search = undefined;
      };
      // In a large workspace a search is reused for a while, so that reading files is not mostly searching.
      if (tookMs < SLOW_SEARCH_MS) forget();
      else setTimeout(forget, tookMs * 20).unref();
    });
    const found = await this.#search;
    return (real) => found.has(real) || holdsSecrets(real);
  }

  async locateForWriting(path: string): Promise<string> {
    const real = await this.locate(path);
    const folder = [real, resolve(this.root, path)].flatMap((each) => this.nameOf(each).split('/')).find(isProtected);
    if (folder) throw new RookeryError('protected_path', `${path} is in ${folder}, which may not be changed.`);
    return real;
  }

  /** The path that a model is shown: from the root, with forward slashes. */
  nameOf(real: string): string {
    return relative(this.root, real).replaceAll(sep, '/');
  }
}

function contains(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way !== '..' && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

/** Returns undefined for a path through a dangling link: writing to it would create the target, wherever that is. */
async function realPathOf(path: string): Promise<string | undefined> {
  try {
    return await realpath(path);
  } catch (error) {
    if (describeError(error).code !== 'ENOENT') throw error;
    if (await lstat(path).catch(() => false)) return undefined;
    const folder = await realPathOf(dirname(path));
    return folder && join(folder, basename(path));
  }
}
