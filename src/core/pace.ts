// Keeps a burst of work, such as 10,000 engines starting at once, from holding up the thread's timers and I/O.
import { performance } from 'node:perf_hooks';
import { nextTick } from 'node:process';
import { setImmediate } from 'node:timers';

/** How long Rookery's work may go on in one turn of the event loop. */
const SLICE_MS = 5;

/**
 * This many callers proceed in each turn even after the slice is over, so the order of a small program's work never
 * depends on the clock.
 */
const ALWAYS_ADMITTED = 100;

let sliceEnds: number | undefined;
let asked = 0;
const line: (() => void)[] = [];

/** The slice begins when this is first asked in a turn of the event loop. */
export function isSliceOver(): boolean {
  const now = performance.now();
  if (sliceEnds === undefined) {
    sliceEnds = now + SLICE_MS;
    setImmediate(() => {
      sliceEnds = undefined;
      asked = 0;
      serveLine();
    });
  }
  return now > sliceEnds;
}

/**
 * Returns `undefined` if the caller may proceed now, or else a promise that resolves when it may, first come first
 * served.
 */
export function turnInLine(): Promise<void> | undefined {
  const isLate = isSliceOver() && ++asked > ALWAYS_ADMITTED;
  if (!isLate && line.length === 0) return undefined;
  return new Promise((resolve) => line.push(resolve));
}

function serveLine(): void {
  if (line.length === 0 || isSliceOver()) return;
  line.shift()?.();
  // A tick that is queued by a microtask runs after all microtasks, so the time that the caller takes is counted.
  queueMicrotask(() => nextTick(serveLine));
}
