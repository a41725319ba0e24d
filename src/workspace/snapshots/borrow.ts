// Copies compressed files out of the user's repository, which is several times faster than compressing them again.
import { resolve } from 'node:path';
import { entriesOf, type GitOptions, git, sizesOf, startGit } from './git.js';
import type { StatsOf } from './listing.js';

interface Offer {
  /** Files that probably have the same bytes as one of the objects. Only hashing them can tell. */
  paths: string[];
  /** Never rejects. An object that it fails to copy is absent afterwards. */
  copy(): Promise<void>;
}

/** What the folder's repository has for these files. `ours` runs git in Rookery's. Rejects if there is no repository. */
export async function findOffer(ours: GitOptions, paths: string[], statsOf: StatsOf): Promise<Offer> {
  const { folder } = ours;
  const [objects, tracked] = await Promise.all([
    git(['rev-parse', '--git-path', 'objects'], { folder }),
    git(['ls-files', '--stage', '-z'], { folder }).then(entriesOf),
  ]);
  // The user's objects without the user's config, under which asking for a missing one could start a fetch.
  const theirs = { folder, env: { ...ours.env, GIT_OBJECT_DIRECTORY: resolve(folder, String(objects).slice(0, -1)) } };
  const idsOf = (files: string[]) => files.flatMap((path) => tracked.get(path)?.id ?? []);
  const sizes = await sizesOf(idsOf(paths), theirs);
  // This rules out most files that have been edited, filtered or given other line endings.
  const alike = paths.filter((path) => sizes.get(tracked.get(path)?.id ?? '') === statsOf(path)?.size);
  return { paths: alike, copy: () => copyObjects(idsOf(alike), theirs, ours) };
}

/** `index-pack` names each object by hashing it, so a damaged repository cannot pass off other bytes as a file's. */
async function copyObjects(ids: string[], from: GitOptions, to: GitOptions): Promise<void> {
  const sender = startGit(['pack-objects', '--quiet', '--stdout', '--window=0', '--compression=1'], from);
  sender.on('error', () => {}).stderr?.resume();
  sender.stdin?.on('error', () => {}).end(ids.map((id) => `${id}\n`).join(''));
  await git(['index-pack', '--stdin'], { ...to, input: sender.stdout ?? '' }).catch(() => {});
  sender.kill();
  sender.stdout?.destroy();
}
