// All that is kept of one run's folders: a repository, a history of each folder that it changed, and its engines' copies.
import { existsSync, realpathSync } from 'node:fs';
import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { isWithin, realPath } from '../../code/sandbox/paths.js';
import { once } from '../../core/async.js';
import { RookeryError } from '../../core/errors.js';
import { Copy } from './copy.js';
import { History } from './history.js';
import { digestOf, ledgerFilesIn, portable } from './location.js';
import { Repository } from './repository.js';

const BORN = 'born';
const HISTORY = /^history-[\da-f]+\.json$/;

interface Run {
  dir: string;
  /** When the run was created in the ledger, which distinguishes it from an earlier run of the same name. */
  createdAt: number;
  ledgerFile: string | undefined;
  /** No other process is running it, so this one finishes what a crash left open. */
  owned: boolean;
}

export class RunStore {
  readonly #histories = new Map<string, Promise<History>>();
  readonly #copies = new Map<string, Promise<Copy>>();
  #created: Promise<void> | undefined;

  private constructor(private readonly run: Run) {}

  /** Writes nothing until a history or a copy is begun. */
  static async open(run: Run): Promise<RunStore> {
    const born = await readFile(join(run.dir, BORN), 'utf8').catch(() => '');
    if (born && Number(born) !== run.createdAt) await rm(run.dir, { recursive: true, force: true });
    return new RunStore(run);
  }

  get exists(): boolean {
    return existsSync(join(this.run.dir, BORN));
  }

  /** A real path, once the store exists. */
  get dir(): string {
    return realpathSync.native(this.run.dir);
  }

  get ledgerFile(): string | undefined {
    return this.run.ledgerFile && realPath(this.run.ledgerFile);
  }

  /** Of a real path. */
  async history(folder: string): Promise<History> {
    await this.#create(folder);
    const name = `history-${digestOf(portable(this.dir, folder))}.json`;
    const begin = () => History.begin(join(this.dir, name), folder, ledgerFilesIn(folder, this.ledgerFile));
    return this.#load(name, begin);
  }

  /** Of the user's own folders, and not of copies. */
  async histories(): Promise<History[]> {
    const names = this.exists ? (await readdir(this.dir)).filter((name) => HISTORY.test(name)) : [];
    const all = await Promise.all(names.map((name) => this.#load(name)));
    return all.filter(({ folder }) => !isWithin(folder, this.dir));
  }

  /** The engine's copy, which is made if it has none: of a real path, or of its parent's copy. */
  copyFor(engineId: string, source: string | Copy): Promise<Copy> {
    return once(this.#copies, digestOf(engineId), async () => {
      await this.#create(typeof source === 'string' ? source : source.folder);
      const home = this.#homeOf(digestOf(engineId));
      return Copy.isAt(home) ? Copy.open(this, home) : Copy.make(this, home, engineId, source);
    });
  }

  async findCopy(engineId: string): Promise<Copy | undefined> {
    return this.#findCopy(digestOf(engineId));
  }

  /** In order of id. */
  async copies(): Promise<Copy[]> {
    const names = await readdir(join(this.run.dir, 'copies')).catch(() => []);
    const found = await Promise.all(names.map((name) => this.#findCopy(name)));
    return found.flatMap((copy) => copy ?? []).sort((a, b) => (a.engineId < b.engineId ? -1 : 1));
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#histories.values()].map(async (history) => (await history).close()));
  }

  #homeOf(name: string): string {
    return join(this.dir, 'copies', name);
  }

  async #findCopy(name: string): Promise<Copy | undefined> {
    if (!this.exists || !Copy.isAt(this.#homeOf(name))) return undefined;
    return once(this.#copies, name, () => Copy.open(this, this.#homeOf(name)));
  }

  #load(name: string, begin?: () => History): Promise<History> {
    return once(this.#histories, name, async () => {
      const history = (await History.find(join(this.dir, name))) ?? begin?.();
      if (!history) throw new RookeryError('not_found', "The run's snapshots are gone.");
      if (this.run.owned) await history.recover();
      return history;
    });
  }

  #create(folder: string): Promise<void> {
    const { dir, createdAt } = this.run;
    const create = async () => {
      if (this.exists) return;
      await mkdir(dirname(dir), { recursive: true, mode: 0o700 });
      await writeFile(join(dirname(dir), '.gitignore'), '*\n');
      await new Repository(dir, folder).create();
      await writeFile(join(dir, BORN), String(createdAt));
    };
    this.#created ??= create().catch((error) => {
      this.#created = undefined;
      throw error;
    });
    return this.#created;
  }
}
