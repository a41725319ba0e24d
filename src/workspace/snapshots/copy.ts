// An isolated engine's own copy of a folder.
import { existsSync } from 'node:fs';
import { link, mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { PLACE_FILE, type Place, placeOf } from '../../code/sandbox/copies.js';
import { RookeryError } from '../../core/errors.js';
import { randomId } from '../../core/ids.js';
import type { FileChange } from '../../core/result.js';
import { holdsSecrets } from '../../core/secret-files.js';
import { replaceFile } from '../replace.js';
import { asFields, fieldsOf, git } from './git.js';
import type { History } from './history.js';
import { shareIgnored } from './ignored.js';
import { portable } from './location.js';
import { type Change, Repository, type Snapshot } from './repository.js';

/** What a copy needs of its run's store. */
interface Keeper {
  dir: string;
  ledgerFile: string | undefined;
  history(folder: string): Promise<History>;
}

interface State {
  engineId: string;
  /** The folder that was copied, which the changes are applied to. */
  source: string;
  base: Snapshot;
}

/** Written last, so a copy that a crash left half made is made again. */
const STATE = 'copy.json';

export class Copy {
  readonly folder: string;
  readonly engineId: string;
  readonly source: string;
  readonly #base: Snapshot;
  readonly #repository: Repository;

  private constructor(
    private readonly keeper: Keeper,
    private readonly home: string,
    { engineId, source, base }: State,
  ) {
    this.folder = join(home, 'work');
    this.engineId = engineId;
    this.source = resolve(keeper.dir, source);
    this.#base = base;
    this.#repository = new Repository(keeper.dir, this.folder);
  }

  static isAt(home: string): boolean {
    return existsSync(join(home, STATE));
  }

  static async open(keeper: Keeper, home: string): Promise<Copy> {
    const copy = new Copy(keeper, home, JSON.parse(await readFile(join(home, STATE), 'utf8')));
    // The project has been moved since.
    if (placeOf(copy.folder).originals[0] !== copy.source) await copy.#note([]);
    return copy;
  }

  static async make(keeper: Keeper, home: string, engineId: string, from: string | Copy): Promise<Copy> {
    const source = typeof from === 'string' ? from : from.folder;
    const history = await keeper.history(source);
    const base = await history.snapshot(typeof from === 'string' ? undefined : () => from.#take());
    const state = { engineId, source: portable(keeper.dir, source), base };
    const copy = new Copy(keeper, home, state);
    await rm(home, { recursive: true, force: true });
    await mkdir(copy.folder, { recursive: true });
    // Git stops here, and so never takes a command in the copy for one in the user's repository above it.
    await writeFile(join(home, '.git'), 'gitdir: this-copy-is-no-repository\n');
    await copy.#note([]);
    await new Repository(keeper.dir, copy.folder, join(home, 'index')).checkOut(base.tree);
    const hidden = [keeper.dir, keeper.ledgerFile ?? keeper.dir];
    await copy.#note(await shareIgnored(source, copy.folder, base.leftOut, hidden));
    await replaceFile(join(home, STATE), JSON.stringify(state));
    return copy;
  }

  /** It is a copy of another engine's copy. */
  get isNested(): boolean {
    return placeOf(this.source).originals.length > 0;
  }

  /** Against what the engine was given. */
  async diff(): Promise<Buffer> {
    return this.#repository.diff(await this.#between(this.#base.tree, (await this.#take()).tree));
  }

  /** The diff for a reader: without the bytes of binary files, or the text of files that hold secrets. */
  async review(): Promise<string> {
    const changes = await this.#between(this.#base.tree, (await this.#take()).tree);
    const isSecret = ({ path }: Change) => [this.folder, this.source].some((each) => holdsSecrets(join(each, path)));
    const named = changes.filter(isSecret).map(({ path }) => `${path} is changed too, and may hold secrets.\n`);
    const shown = changes.filter((change) => !isSecret(change));
    return String(await this.#repository.diff(shown, { binary: false })) + named.join('');
  }

  async changes(): Promise<FileChange[]> {
    return this.#repository.count(await this.#between(this.#base.tree, (await this.#take()).tree));
  }

  /** Those that `apply` would now merge. */
  async unapplied(): Promise<FileChange[]> {
    const applied = (await this.keeper.history(this.source)).appliedOf(this.engineId) ?? this.#base.tree;
    return this.#repository.count(await this.#between(applied, (await this.#take()).tree));
  }

  /** Merges what has changed since the last time into the source, and resolves with what that did there. */
  async apply(): Promise<FileChange[]> {
    const history = await this.keeper.history(this.source);
    const done = await history.merge(this.engineId, async (applied = this.#base.tree) => {
      const { tree } = await this.#take();
      return { tree, changes: await this.#between(applied, tree) };
    });
    return this.#repository.count(done);
  }

  #note(readable: string[]): Promise<void> {
    const above = placeOf(this.source);
    const place: Place = { originals: [this.source, ...above.originals], readable: [...readable, ...above.readable] };
    return replaceFile(join(this.home, PLACE_FILE), JSON.stringify(place));
  }

  /** Works on a link to the index, which git replaces and never edits, so any number of processes may look at once. */
  async #take(): Promise<Snapshot> {
    if (!existsSync(this.folder)) throw new RookeryError('not_found', `The copy of ${this.engineId} is gone.`);
    const [kept, index] = [join(this.home, 'index'), join(this.home, randomId('index'))];
    try {
      // Without it, every file is read again.
      await link(kept, index).catch(() => {});
      const { tree, leftOut } = await new Repository(this.keeper.dir, this.folder, index).take({ like: this.#base });
      await rename(index, kept);
      return { tree, leftOut: [...new Set([...this.#base.leftOut, ...leftOut])] };
    } finally {
      await rm(index, { force: true });
    }
  }

  /** Without new files that the user's repository ignores by rules that were not copied, such as those of a folder above. */
  async #between(before: string, after: string): Promise<Change[]> {
    const changes = await this.#repository.changes(before, after);
    const added = changes.filter(({ from }) => !from).map(({ path }) => `./${path}`);
    const folder = placeOf(this.folder).originals.at(-1);
    if (added.length === 0 || !folder || changes.some(({ path }) => /(^|\/)\.gitignore$/.test(path))) return changes;
    const input = asFields(['.', ...added]);
    // It fails where nothing is ignored, and where there is no repository.
    const found = await git(['check-ignore', '-z', '--stdin'], { folder, input }).catch(() => Buffer.of());
    const ignored = new Set(fieldsOf(found));
    // If the repository ignores the whole folder, its ignore rules are not applied.
    return ignored.has('.') ? changes : changes.filter(({ path }) => !ignored.has(`./${path}`));
  }
}
