// A block must not destroy a repository's history, nor leave anything that makes git run code later, outside the sandbox.
import { chmodSync, lstatSync, mkdirSync, readdirSync, readlinkSync, rmSync, symlinkSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { readSmallFile } from '../workspace.js';
import { isWithin, realPath, tolerate } from './paths.js';

export interface GitLock {
  /** Real paths in the workspace to mount read-only. */
  readOnly: string[];
  /** Real paths in the workspace that must not be renamed. */
  pinned: string[];
  /** Call when the block has ended. Undoes what no mount could prevent, and returns the paths that it put right. */
  release(): string[];
}

/** A mount needs something to cover, and goes through links. So these are checked afterwards: `link` is what was there. */
interface Watched {
  path: string;
  link: string | undefined;
}

interface Plan extends Omit<GitLock, 'release'> {
  watched: Watched[];
  /** Those that hold objects and refs. */
  gitFolders: string[];
  blocks: number;
}

/** Each costs several mounts, and bubblewrap takes 9,000 arguments. */
const MAX_GIT_FOLDERS = 200;
const MAX_CONFIG_FILES = 16;

/** A plan is made only while no block runs, or one could swap a folder for a link between the check and the mount. */
const plans = new Map<string, Plan>();

/** `repositories` are relative to the workspace. No mount lets refs be moved but not deleted, so `commits` allows both. */
export function lockGit(workspace: string, repositories: string[], commits = false): GitLock {
  const plan = plans.get(workspace) ?? makePlan(workspace, repositories);
  plans.set(workspace, plan);
  plan.blocks++;
  return {
    readOnly: commits ? plan.readOnly : [...plan.readOnly, ...plan.gitFolders],
    pinned: plan.pinned,
    release() {
      if (--plan.blocks === 0) plans.delete(workspace);
      return plan.watched.filter(restore).map(({ path }) => path);
    },
  };
}

function makePlan(workspace: string, repositories: string[]): Plan {
  const plan: Plan = { readOnly: [], pinned: [], watched: [], gitFolders: [], blocks: 0 };
  const inside = (path: string | undefined): path is string =>
    !!path && path !== workspace && isWithin(path, workspace);

  /** Follows the path step by step, so that no folder or link on the way can be replaced. Returns where it leads. */
  function hold(path: string): string | undefined {
    if (!inside(path)) return path === workspace ? path : undefined;
    const parent = hold(dirname(path));
    if (!parent) return undefined;
    const step = join(parent, path.slice(dirname(path).length));
    const real = realPath(step);
    const link = linkAt(step);
    if (link !== undefined || isAbsent(step)) plan.watched.push({ path: step, link });
    // What cannot be looked into is frozen whole, or a block could lock a folder for the next one to unlock.
    else if (!real && inside(parent)) plan.readOnly.push(parent);
    if (!inside(real)) return undefined;
    plan.pinned.push(real);
    return real;
  }

  function freeze(path: string): string | undefined {
    const real = hold(path);
    if (!inside(real)) return undefined;
    plan.readOnly.push(real);
    return real;
  }

  function freezeHooks(path: string): void {
    const hooks = freeze(path);
    // Husky points git at `.husky/_`, whose scripts call those beside it.
    if (hooks?.endsWith('/.husky/_')) freeze(dirname(hooks));
    for (const hook of hooks ? names(hooks) : []) {
      const target = realPath(`${hooks}/${hook}`);
      if (target && target !== `${hooks}/${hook}`) freeze(target);
    }
  }

  const gitFolders = new Map<string, string>();
  for (const repository of new Set(['', ...repositories])) {
    const tree = resolve(workspace, repository);
    const dotGit = realPath(`${tree}/.git`) && hold(`${tree}/.git`);
    if (!dotGit) continue;
    const pointer = readSmallFile(dotGit)?.toString();
    if (pointer !== undefined) freeze(dotGit);
    const folder = pointer === undefined ? dotGit : hold(resolve(tree, pointer.replace(/^gitdir:/, '').trim()));
    if (folder) gitFolders.set(folder, tree);
  }

  let count = 0;
  for (const [folder, tree] of gitFolders) {
    if (++count > MAX_GIT_FOLDERS) {
      freeze(folder);
      continue;
    }
    plan.gitFolders.push(folder);
    for (const kind of ['modules', 'worktrees']) {
      for (const name of names(`${folder}/${kind}`)) {
        const inner = realPath(`${folder}/${kind}/${name}/HEAD`) && hold(`${folder}/${kind}/${name}`);
        if (inner && !gitFolders.has(inner)) gitFolders.set(inner, tree);
      }
    }
    // If this fails it is there already, or else it is watched.
    tolerate(() => mkdirSync(`${folder}/hooks`));
    freezeHooks(`${folder}/hooks`);
    // `commondir` sends git to another folder for its config and hooks.
    const common = readSmallFile(freeze(`${folder}/commondir`) ?? '')?.toString();
    const shared = common && hold(resolve(folder, common.trim()));
    if (shared && !gitFolders.has(shared)) gitFolders.set(shared, tree);
    const configs = new Set([`${folder}/config`, `${folder}/config.worktree`]);
    for (const config of configs) {
      const text = readSmallFile(freeze(config) ?? '')?.toString() ?? '';
      for (const hooks of valuesOf('hooksPath', text)) freezeHooks(resolve(tree, hooks));
      for (const monitor of valuesOf('fsmonitor', text)) if (monitor.includes('/')) freeze(resolve(tree, monitor));
      for (const included of valuesOf('path', text)) {
        if (configs.size < MAX_CONFIG_FILES) configs.add(resolve(dirname(config), included));
      }
    }
  }
  return plan;
}

function valuesOf(key: string, config: string): string[] {
  const lines = config.matchAll(new RegExp(`^[ \\t]{0,16}${key}[ \\t]{0,16}=([^#;\\n]*)`, 'gim'));
  return Array.from(lines, ([, value = '']) => value.replaceAll('"', '').trim()).filter((value) => /^[^~]/.test(value));
}

const names = (folder: string) => tolerate(() => readdirSync(folder)) ?? [];
const linkAt = (path: string) => tolerate(() => readlinkSync(path));
const isAbsent = (path: string) => tolerate(() => !lstatSync(path, { throwIfNoEntry: false })) ?? false;

/** Whether the path had to be put back. Its folder was pinned, so it still lies in the workspace. */
function restore({ path, link }: Watched): boolean {
  if (link === undefined ? isAbsent(path) : linkAt(path) === link) return false;
  // The block may have taken away the right to remove what it made.
  chmodSync(dirname(path), lstatSync(dirname(path)).mode | 0o700);
  if (lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) chmodSync(path, 0o700);
  const changed = link !== undefined || !isAbsent(path);
  rmSync(path, { recursive: true, force: true });
  if (link !== undefined) symlinkSync(link, path);
  return changed;
}
