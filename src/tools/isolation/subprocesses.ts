import { readFileSync } from 'node:fs';

/** Linux lists the children of each thread, even of one that is blocked in `execSync`. */
export function childrenOfTask(task: string): number[] {
  try {
    return readFileSync(`/proc/${task}/children`, 'latin1').split(' ').filter(Boolean).map(Number);
  } catch {
    return [];
  }
}

export async function withDescendants(roots: number[]): Promise<Set<number>> {
  const { pidtree } = await import('pidtree');
  // pidtree rejects for a process that has gone already.
  const descendants = await Promise.all(roots.map((pid) => pidtree(pid).catch(() => [])));
  return new Set([...roots, ...descendants.flat()]);
}

/** Kills these processes and all that descend from them. Never rejects. */
export async function killTrees(roots: number[]): Promise<void> {
  if (roots.length === 0) return;
  // All are found before any is killed, because an orphan can no longer be traced to its parent.
  const doomed = await withDescendants(roots);
  // A process that is ending itself goes last, and takes its group with it.
  const self = doomed.delete(process.pid);
  for (const pid of doomed) kill(pid);
  if (self) kill(process.platform === 'win32' ? process.pid : -process.pid);
}

/** A negative id names a process group. */
export function kill(pid: number, signal: NodeJS.Signals = 'SIGKILL'): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has gone already.
  }
}
