// Measures all of a block's processes together, from /proc. The kernel's own limits would not do: those on memory and
// CPU time are for each process, runtimes reserve far more memory than they use, the one on processes does not bind
// root, and few users may make a cgroup.
import { readdirSync, readFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import type { CodeOptions } from '../../core/code.js';
import { tolerate } from './paths.js';

type Limits = Required<NonNullable<CodeOptions['limits']>>;

const WORDS: Record<keyof Limits, string> = {
  processes: 'processes at once',
  memoryMb: 'MiB of memory',
  cpuSeconds: 's of CPU time',
};

const LOOK_MS = 100;
const TICKS_PER_SECOND = 100;

/** The group's leader, bubblewrap and its init are the ancestors of the block's first process. */
const BLOCK_DEPTH = 3;
const FOREIGN = -1;

export class LimitExceeded extends Error {}

export function limitsFrom(given: CodeOptions['limits'] = {}): Limits {
  const machineMb = Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2 ** 20;
  const { memoryMb = Math.min(8192, Math.floor(machineMb * 0.75)), cpuSeconds = 3600, processes = 1024 } = given;
  return { memoryMb, cpuSeconds, processes };
}

/** Watches what descends from `leader`, until the returned function is called. */
export function watchLimits(leader: number, limits: Limits, exceeded: (error: LimitExceeded) => void): () => void {
  let foreign = new Set<string>();
  const timer = setInterval(() => {
    const look = measure(String(leader), foreign);
    foreign = look.foreign;
    const over = (Object.keys(WORDS) as (keyof Limits)[]).find((name) => look.used[name] > limits[name]);
    if (over) exceeded(new LimitExceeded(`Stopped: a block may use at most ${limits[over]} ${WORDS[over]}`));
  }, LOOK_MS);
  return () => clearInterval(timer);
}

const read = (pid: string, file: string) => tolerate(() => readFileSync(`/proc/${pid}/${file}`, 'latin1'));

/** `others` are known not to be the block's, and are not read again. Orphans go to the sandbox's init, so none escapes. */
function measure(leader: string, others: Set<string>): { used: Limits; foreign: Set<string> } {
  const used = { memoryMb: 0, cpuSeconds: 0, processes: 0 };
  const depths = new Map<string, number | undefined>([[leader, 0]]);

  /** Undefined if the process or one above it has just ended. The next poll checks it again. */
  function depthOf(pid: string): number | undefined {
    if (depths.has(pid)) return depths.get(pid);
    if (pid === '0' || others.has(pid)) return FOREIGN;
    depths.set(pid, undefined);
    // The fields follow the program's name, which may hold anything.
    const fields = read(pid, 'stat')?.split(') ').at(-1)?.split(' ');
    const above = fields?.[1] === undefined ? undefined : depthOf(fields[1]);
    if (!fields || above === undefined) return undefined;
    const depth = above === FOREIGN ? FOREIGN : above + 1;
    depths.set(pid, depth);
    // Its own time, and that of the children which it has waited for.
    if (depth !== FOREIGN)
      for (const ticks of fields.slice(11, 15)) used.cpuSeconds += Number(ticks) / TICKS_PER_SECOND;
    if (depth >= BLOCK_DEPTH) {
      used.processes++;
      const sizes = (read(pid, 'status') ?? '').matchAll(/^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)/gm);
      for (const [, kilobytes] of sizes) used.memoryMb += Number(kilobytes) / 1024;
    }
    return depth;
  }

  const pids = (tolerate(() => readdirSync('/proc')) ?? []).filter((name) => /^\d+$/.test(name));
  return { used, foreign: new Set(pids.filter((pid) => depthOf(pid) === FOREIGN)) };
}
