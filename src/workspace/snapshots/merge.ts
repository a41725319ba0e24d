// Merges changes into a folder that may have moved on since they were made: all of them, or none.
import { readdirSync } from 'node:fs';
import * as fs from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { RookeryError } from '../../core/errors.js';
import { inTurn } from '../turns.js';
import type { Entry } from './git.js';
import { foldersAbove, statsIn } from './listing.js';
import { type Change, isSame, type Repository, reversed } from './repository.js';

const LINK = '120000';
const EXECUTABLE = '100755';
/** Always the same name, so that writing again clears away what a crash left. */
const DRAFT = '.rookery-draft.tmp';

type Journal = (planned: Change[]) => Promise<void>;

class MergeConflict extends RookeryError {
  constructor(readonly paths: string[]) {
    super('merge_conflict', `Nothing was changed, because of conflicting edits in ${paths.join(', ')}.`);
  }
}

/**
 * Makes `changes` in order, each by a three-way merge with what is on the disk, and resolves with what that changed.
 * `beforeWriting` is given the same list. Store it: after a crash, merging that list finishes the work.
 */
export function mergeInto(repository: Repository, changes: Change[], beforeWriting: Journal): Promise<Change[]> {
  return inTurn(() => merge(repository, changes, beforeWriting));
}

/** Finishes a merge that a crash interrupted. If its files have been edited since, takes it back, and resolves with nothing. */
export async function finishMerge(repository: Repository, planned: Change[]): Promise<Change[] | undefined> {
  const forget = async () => {};
  for (const folder of new Set(planned.map(({ path }) => dirname(path))))
    await fs.unlink(join(repository.folder, folder, DRAFT)).catch(() => {});
  try {
    await mergeInto(repository, planned, forget);
    return planned;
  } catch (error) {
    if (!(error instanceof MergeConflict)) throw error;
    const onDisk = await repository.store(planned.map(({ path }) => path));
    await mergeInto(repository, reversed(planned.filter(({ path, to }) => isSame(onDisk.get(path), to))), forget);
    return undefined;
  }
}

async function merge(repository: Repository, changes: Change[], beforeWriting: Journal): Promise<Change[]> {
  const scratch = await fs.mkdtemp(join(repository.dir, 'merge-'));
  try {
    const planned = await plan(repository, changes, scratch);
    await beforeWriting(planned);
    const written: Change[] = [];
    await write(repository, planned, join(scratch, 'new'), written).catch(async (error) => {
      await write(repository, reversed(written), join(scratch, 'old'), []);
      throw error;
    });
    return planned;
  } finally {
    await fs.rm(scratch, { recursive: true, force: true });
  }
}

async function plan(repository: Repository, changes: Change[], scratch: string): Promise<Change[]> {
  const paths = [...new Set(changes.map(({ path }) => path))];
  const onDisk = await repository.store(paths);
  const merged = new Map<string, Entry | undefined>(onDisk);
  const conflicts = new Set<string>();
  for (const { path, from, to } of changes) {
    const current = merged.get(path);
    if (isSame(current, to)) continue;
    if (isSame(current, from)) merged.set(path, to);
    else {
      const entry = current && from && to && (await mergeFile(repository, [current, from, to], scratch));
      if (entry) merged.set(path, entry);
      else conflicts.add(path);
    }
  }
  const planned = paths
    .map((path) => ({ path, from: onDisk.get(path), to: merged.get(path) }))
    .filter(({ from, to }) => !isSame(from, to));
  for (const path of obstructed(repository.folder, planned)) conflicts.add(path);
  if (conflicts.size > 0) throw new MergeConflict([...conflicts].sort());
  return planned;
}

/** Returns undefined if both sides changed the same lines, or a link or a binary file. */
async function mergeFile(repository: Repository, sides: [Entry, Entry, Entry], scratch: string) {
  const [current, base, other] = sides;
  if (sides.some(({ mode }) => mode === LINK)) return undefined;
  const mode = current.mode === base.mode ? other.mode : current.mode;
  if (current.id === base.id) return { mode, id: other.id };
  if (other.id === base.id || other.id === current.id) return { mode, id: current.id };
  for (const { id } of sides) await fs.writeFile(join(scratch, id), await repository.git(['cat-file', 'blob', id]));
  const files = sides.map(({ id }) => join(scratch, id));
  const bytes = await repository.git(['merge-file', '--stdout', ...files]).catch(() => undefined);
  return bytes && { mode, id: String(await repository.git(['hash-object', '-w', '--stdin'], bytes)).trim() };
}

/** New files whose place is taken: by a folder that keeps some file, or by a file or link where they need a folder. */
function obstructed(folder: string, planned: Change[]): string[] {
  const statsOf = statsIn(folder);
  const deleted = new Set(planned.filter(({ to }) => !to).map(({ path }) => path));
  const stays = (path: string): boolean =>
    statsOf(path)?.kind === 'folder'
      ? readdirSync(join(folder, path)).some((name) => stays(`${path}/${name}`))
      : Boolean(statsOf(path)) && !deleted.has(path);
  const isBlocked = (path: string) =>
    stays(path) || foldersAbove(path).some((above) => statsOf(above)?.kind !== 'folder' && stays(above));
  return planned.filter(({ path, from }) => !from && isBlocked(path)).map(({ path }) => path);
}

/** Each file is replaced by a rename, so it is always either as it was or as it should be. */
async function write(repository: Repository, changes: Change[], stage: string, written: Change[]): Promise<void> {
  const { folder } = repository;
  await repository.withIndex(
    changes.map(({ path, to }) => [path, to]),
    (index) => repository.git(['checkout-index', '--all', `--prefix=${stage}/`], undefined, index),
  );
  // Deletions go first, since a new file may take a folder's place.
  for (const change of changes.filter(({ to }) => !to)) {
    await fs.rm(join(folder, change.path));
    written.push(change);
    for (const above of foldersAbove(change.path).reverse()) await fs.rmdir(join(folder, above)).catch(() => {});
  }
  for (const change of changes) {
    if (!change.to) continue;
    await place(join(stage, change.path), join(folder, change.path), change.to);
    written.push(change);
  }
}

async function place(staged: string, file: string, { mode }: Entry): Promise<void> {
  const old = await fs.lstat(file).catch(() => undefined);
  if (old?.isDirectory()) await fs.rm(file, { recursive: true });
  await fs.mkdir(dirname(file), { recursive: true });
  const draft = join(dirname(file), DRAFT);
  await fs.rm(draft, { force: true });
  try {
    if (mode === LINK) await fs.symlink(await fs.readlink(staged, 'buffer'), draft);
    else {
      // Git knows only whether a file is executable. Who may read it stays as it is.
      if (old?.isFile()) await fs.chmod(staged, permissions(old.mode, mode === EXECUTABLE));
      await fs.copyFile(staged, draft, fs.constants.COPYFILE_EXCL);
      // Keeps the owner. Only root may change a file's owner, so a failure is ignored.
      if (old) await fs.chown(draft, old.uid, old.gid).catch(() => {});
    }
    await fs.rename(draft, file);
  } finally {
    await fs.rm(draft, { force: true });
  }
}

function permissions(mode: number, executable: boolean): number {
  if (Boolean(mode & 0o100) === executable) return mode;
  return executable ? mode | ((mode & 0o444) >> 2) : mode & ~0o111;
}
