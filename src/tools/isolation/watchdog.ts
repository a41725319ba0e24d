// Guards a tool process from a second thread, because the tool may block the first one for ever.
import { writeSync } from 'node:fs';
import { OUT_OF_MEMORY } from './protocol.js';
import { killTrees } from './subprocesses.js';

export interface Watch {
  parentPid: number;
  /** One shared number: the most that the process may have resident now. */
  limitMb: Int32Array;
}

/** Memory fills at a few GB a second, so a tool overshoots its cap by tens of MB at most. */
const INTERVAL_MS = 10;

/** Room for the TypeScript compiler and the module's imports, until they have been measured. */
const LOADING_MB = 512;
/** Room for garbage: V8 lets 64 MB of dead Buffers gather before it collects them, and frees them later still. */
const GARBAGE_MB = 96;

function residentMb(): number {
  return process.memoryUsage.rss() / 2 ** 20;
}

/** The cap counts from what the process holds once the module is loaded. */
export function capMemory(memoryMb: number) {
  const limitMb = new Int32Array(new SharedArrayBuffer(4));
  Atomics.store(limitMb, 0, LOADING_MB + memoryMb);
  return {
    limitMb,
    onLoaded: () => void Atomics.store(limitMb, 0, residentMb() + memoryMb + GARBAGE_MB),
    // No call should die of what earlier ones left behind.
    isSpent: () => Atomics.load(limitMb, 0) - residentMb() < memoryMb,
  };
}

export function watch({ parentPid, limitMb }: Watch): void {
  const timer = setInterval(() => {
    const isOver = residentMb() > Atomics.load(limitMb, 0);
    if (!isOver && isParent(parentPid)) return;
    clearInterval(timer);
    try {
      if (isOver) writeSync(2, OUT_OF_MEMORY);
    } finally {
      void killTrees([process.pid]);
    }
  }, INTERVAL_MS);
}

function isParent(pid: number): boolean {
  try {
    // On Windows an orphan keeps its parent's id.
    return process.platform === 'win32' ? process.kill(pid, 0) : process.ppid === pid;
  } catch {
    return false;
  }
}
