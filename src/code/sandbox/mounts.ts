// The file system that a block sees, as bubblewrap arguments. A later mount covers an earlier one.

import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { filesOfLedger } from '../../core/secret-files.js';
import type { GitLock } from './git.js';
import { isWithin, realPath } from './paths.js';

/** A list of what to show, not of what to hide: a read-only mount still lets a block connect to any socket on it. */
const SYSTEM = [
  '/usr',
  '/bin',
  '/sbin',
  '/lib',
  '/lib32',
  '/lib64',
  '/etc',
  '/opt',
  '/nix/store',
  '/sys/devices/system/cpu',
];

export const SYSTEM_MOUNTS = [...show(SYSTEM), '--proc', '/proc', '--dev', '/dev'];

export interface View {
  workspace: string;
  home: string | undefined;
  readable: string[];
  ledgerPath: string | undefined;
  secretFiles: string[];
  /** Undefined when the whole workspace is read-only. */
  git: GitLock | undefined;
}

function show(paths: string[]): string[] {
  return paths.flatMap((path) => ['--ro-bind-try', path, path]);
}

export function mountsFor({ workspace, home, readable, ledgerPath, secretFiles, git }: View): string[] {
  const isSystem = (path: string) => SYSTEM.some((folder) => isWithin(path, folder));
  const coveredHome = home && isSystem(home) && !SYSTEM.includes(home) ? home : undefined;
  // What a folder's mount already shows gets none of its own: bubblewrap refuses to mount on a link.
  const outermost = [...new Set(readable)].filter(
    (path) => !readable.some((other) => other !== path && isWithin(path, other)),
  );
  const outside = outermost.filter(
    (path) => !isWithin(path, workspace) && (!isSystem(path) || (coveredHome && isWithin(path, coveredHome))),
  );
  const isVisible = (path: string) => isSystem(path) || [workspace, ...outside].some((shown) => isWithin(path, shown));

  const { folders, files } = ledgerPaths(workspace, ledgerPath);
  const hiddenFolders = folders.filter(isVisible);
  // A mount point cannot be renamed, but the folders above it can, unless they are mount points too.
  const pinned = git ? [...git.pinned, ...hiddenFolders.map(dirname)].flatMap((path) => downTo(path, workspace)) : [];
  const readOnly = git?.readOnly ?? [];

  return [
    ...(coveredHome ? ['--tmpfs', coveredHome] : []),
    ...show(outside),
    ...[git ? '--bind' : '--ro-bind', workspace, workspace],
    ...[...new Set(pinned)].sort().flatMap((path) => (readOnly.includes(path) ? [] : ['--bind', path, path])),
    ...show(readOnly),
    ...[...files, ...secretFiles].filter(isVisible).flatMap((file) => ['--ro-bind', '/dev/null', file]),
    ...hiddenFolders.flatMap((folder) => ['--tmpfs', folder]),
    ...[...hiddenFolders, ...(coveredHome ? [coveredHome] : []), '/'].flatMap((folder) => ['--remount-ro', folder]),
  ];
}

/** The folders between the workspace and the path, and the path. */
function downTo(path: string, workspace: string): string[] {
  return path !== workspace && isWithin(path, workspace) ? [...downTo(dirname(path), workspace), path] : [];
}

function ledgerPaths(workspace: string, ledgerPath: string | undefined) {
  const files: string[] = [];
  const usual = join(workspace, '.rookery');
  const folders = realPath(usual) === usual ? [usual] : [];
  if (ledgerPath && !folders.some((folder) => isWithin(ledgerPath, folder))) {
    const folder = dirname(ledgerPath);
    if (folder !== workspace && isWithin(folder, workspace)) folders.push(folder);
    else files.push(...filesOfLedger(ledgerPath).filter((file) => existsSync(file)));
  }
  return { folders, files };
}
