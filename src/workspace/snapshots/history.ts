// What one run has changed in its folder. A snapshot is taken on each side of every write and block, so that what a
// person does between them, or between two processes of the run, is never attributed to the run.
import { closeSync, existsSync, openSync } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { RookeryError } from '../../core/errors.js';
import type { FileChange } from '../../core/result.js';
import { replaceFile } from '../replace.js';
import { NO_CONFIG, startGit } from './git.js';
import { statsIn } from './listing.js';
import { portable } from './location.js';
import { finishMerge, mergeInto } from './merge.js';
import { type Change, isSame, Repository, reversed, type Snapshot } from './repository.js';

interface State {
  folder: string;
  /** Paths that are never stored, such as the ledger's. */
  without: string[];
  /** In order. A file is here twice if someone else changed it in between. */
  changes: Change[];
  /** Taken before work whose changes are not yet in the list. */
  open?: Snapshot;
  /** Files that changed both after that snapshot and after the process died. They are taken to be the person's. */
  unsure?: string[];
  /** By engine, the tree of its copy when that was last applied. */
  applied?: Record<string, string>;
  /** A copy that is being applied. */
  merging?: { engineId: string; tree: string; planned: Change[] };
}

const DIED = 'died';

export class History {
  readonly #repository: Repository;
  #state: State;
  #working = 0;
  #last: Promise<unknown> = Promise.resolve();
  #witness: ReturnType<typeof startGit> | undefined;

  private constructor(
    private readonly file: string,
    state: State,
  ) {
    this.#repository = new Repository(dirname(file), state.folder);
    this.#state = state;
  }

  /** Returns undefined if no change has been recorded. `file` is in the repository's folder. */
  static async find(file: string): Promise<History | undefined> {
    if (!existsSync(file)) return undefined;
    const state: State = JSON.parse(await readFile(file, 'utf8'));
    state.folder = resolve(dirname(file), state.folder);
    if (!existsSync(state.folder)) throw new RookeryError('not_found', `The run's folder, ${state.folder}, is gone.`);
    return new History(file, state);
  }

  /** Writes nothing until the first work. */
  static begin(file: string, folder: string, without: string[]): History {
    return new History(file, { folder, without, changes: [] });
  }

  get folder(): string {
    return this.#state.folder;
  }

  get unsure(): string[] {
    return this.#state.unsure ?? [];
  }

  /** Runs work that may change the folder, unless no snapshot can be taken first. Work that overlaps shares one pair. */
  async around<T>(work: () => Promise<T>, onLost: (error: unknown) => void): Promise<T> {
    await this.#inTurn(async () => {
      if (this.#working === 0) await this.#open();
      this.#working++;
    });
    try {
      return await work();
    } finally {
      await this.#inTurn(async () => {
        if (--this.#working === 0) await this.#settle();
      }).catch(onLost);
    }
  }

  /** Notes the changes of work that a crash interrupted. Only for a run that no other process is running. */
  recover(): Promise<void> {
    return this.#inTurn(async () => {
      await this.#settle();
      if (this.#state.merging) await this.#merged(await finishMerge(this.#repository, this.#state.merging.planned));
    });
  }

  /** The folder as it is, and never in the middle of a merge. A copy brings its own way to take one. */
  snapshot(take = () => this.#repository.take({ without: this.#state.without })): Promise<Snapshot> {
    return this.#inTurn(take);
  }

  appliedOf(engineId: string): string | undefined {
    return this.#state.applied?.[engineId];
  }

  /** Applies an engine's copy, and resolves with what that did to the folder. `since` is given the tree last applied. */
  merge(engineId: string, since: (applied?: string) => Promise<{ tree: string; changes: Change[] }>) {
    return this.#inTurn(async () => {
      const { tree, changes } = await since(this.appliedOf(engineId));
      if (changes.length === 0) return [];
      // Work that is under way must not be credited with these changes as well.
      await this.#settle();
      let done: Change[] | undefined;
      try {
        const keep = (planned: Change[]) => this.#save({ merging: { engineId, tree, planned } });
        done = await mergeInto(this.#repository, changes, keep);
        return done;
      } finally {
        await this.#merged(done);
        if (this.#working > 0) await this.#open();
      }
    });
  }

  changes(): Promise<FileChange[]> {
    return this.#repository.count(this.#state.changes);
  }

  diff(): Promise<Buffer> {
    return this.#repository.diff(this.#state.changes);
  }

  /** Takes the run's changes back, and resolves with what that did to the folder. */
  async undo(): Promise<Change[]> {
    const keep = (planned: Change[]) => this.#save({ changes: reversed(planned) });
    const undone = await mergeInto(this.#repository, reversed(this.#state.changes), keep);
    await this.#save({ changes: [], unsure: undefined, applied: undefined });
    return undone;
  }

  close(): Promise<void> {
    return this.#inTurn(async () => {
      this.#witness?.stdin?.end();
      await this.#repository.close();
    });
  }

  /** One write, so that a merge is never both recorded and still to be finished. */
  async #merged(done: Change[] | undefined): Promise<void> {
    const { merging, changes, applied } = this.#state;
    if (!merging) return;
    const outcome = done && {
      changes: joined(changes, done),
      applied: { ...applied, [merging.engineId]: merging.tree },
    };
    await this.#save({ ...outcome, merging: undefined });
  }

  async #open(): Promise<void> {
    await this.#settle();
    this.#witness ??= this.#startWitness();
    await this.#save({ open: await this.#repository.take({ without: this.#state.without }) });
  }

  async #settle(): Promise<void> {
    const { open, without, changes } = this.#state;
    if (!open) return;
    const { tree } = await this.#repository.take({ like: open, without });
    const found = await this.#repository.changes(open.tree, tree);
    const later = await this.#changedSinceDeath(found);
    const own = found.filter(({ path }) => !later.has(path));
    await this.#save({ open: undefined, changes: joined(changes, own), unsure: [...this.unsure, ...later] });
  }

  /** A process that writes to a file when its input closes, which dates the end of this one even under `kill -9`. */
  #startWitness() {
    const { dir, folder } = this.#repository;
    const file = openSync(join(dir, DIED), 'w');
    const witness = startGit(['hash-object', '--stdin'], { folder, cwd: dir, env: NO_CONFIG }, file);
    closeSync(file);
    witness.stdin?.on('error', () => {});
    return witness.on('error', () => {});
  }

  async #changedSinceDeath(changes: Change[]): Promise<Set<string>> {
    const { dir, folder } = this.#repository;
    const died = await stat(join(dir, DIED)).catch(() => undefined);
    if (this.#witness || !died?.size) return new Set();
    const statsOf = statsIn(folder);
    return new Set(changes.map(({ path }) => path).filter((path) => (statsOf(path)?.ctimeMs ?? 0) > died.mtimeMs));
  }

  async #save(changed: Partial<State>): Promise<void> {
    const state = { ...this.#state, ...changed };
    await replaceFile(this.file, JSON.stringify({ ...state, folder: portable(dirname(this.file), state.folder) }));
    this.#state = state;
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#last.then(work);
    this.#last = done.catch(() => {});
    return done;
  }
}

/** A change that goes on from where a file's last one ended becomes one with it. */
function joined(earlier: Change[], later: Change[]): Change[] {
  const all = earlier.map((change) => ({ ...change }));
  const lasts = new Map(all.map((change) => [change.path, change]));
  for (const change of later) {
    const last = lasts.get(change.path);
    if (last && isSame(last.to, change.from)) last.to = change.to;
    else all.push(change);
  }
  return all.filter(({ from, to }) => !isSame(from, to));
}
