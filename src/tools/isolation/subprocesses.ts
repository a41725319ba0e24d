import { execFile } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';

const run = promisify(execFile);

/** Linux lists the children of each thread, even of one that is blocked in `execSync`. */
export function childrenOfTask(task: string): number[] {
  try {
    return readFileSync(`/proc/${task}/children`, 'latin1').split(' ').filter(Boolean).map(Number);
  } catch {
    return [];
  }
}

export async function withDescendants(roots: number[]): Promise<Set<number>> {
  const childrenOf = existsSync('/proc/thread-self/children') ? childrenFromProc : await childrenFromPs();
  const pids = new Set(roots);
  for (const pid of pids) for (const child of childrenOf(pid)) pids.add(child);
  return pids;
}

/** Kills these processes and all that descend from them. Never rejects. */
export async function killTrees(roots: number[]): Promise<void> {
  if (roots.length === 0) return;
  if (process.platform === 'win32') {
    await run('taskkill', ['/T', '/F', ...roots.flatMap((pid) => ['/PID', String(pid)])]).catch(() => {});
    return;
  }
  // All are found before any is killed, because an orphan can no longer be traced to its parent.
  const doomed = await withDescendants(roots);
  // A process that is ending itself goes last, and takes its group with it.
  const self = doomed.delete(process.pid);
  for (const pid of doomed) kill(pid);
  if (self) kill(-process.pid);
}

/** A negative id names a process group. */
export function kill(pid: number, signal: NodeJS.Signals = 'SIGKILL'): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has gone already.
  }
}

function childrenFromProc(pid: number): number[] {
  try {
    return readdirSync(`/proc/${pid}/task`).flatMap((task) => childrenOfTask(`${pid}/task/${task}`));
  } catch {
    return [];
  }
}

async function childrenFromPs(): Promise<(pid: number) => number[]> {
  const { stdout } = await run('ps', ['-A', '-o', 'pid=', '-o', 'ppid=']).catch(() => ({ stdout: '' }));
  const rows = [...stdout.matchAll(/(\d+) +(\d+)/g)];
  return (pid) => rows.filter((row) => Number(row[2]) === pid).map((row) => Number(row[1]));
}
