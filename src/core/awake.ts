// The clock for timeouts. It leaves out time during which the machine slept or the process was stopped.
import { performance as loop } from 'node:perf_hooks';

const BEAT_MS = 500;
/** A gap between beats that is longer than this counts as sleep, even if the event loop was not idle. */
const LONGEST_BLOCK_MS = 300_000;

let last: { at: number; idleMs: number } | undefined;
let sleptMs = 0;

/** The interval timer wakes the event loop every beat, so a much longer idle time means that the process was suspended. */
function beat(): number {
  if (!last) setInterval(beat, BEAT_MS).unref();
  const now = { at: performance.now(), idleMs: loop.nodeTiming.idleTime };
  const gapMs = now.at - (last ?? now).at;
  const awayMs = gapMs > LONGEST_BLOCK_MS ? gapMs : Math.min(gapMs, now.idleMs - (last ?? now).idleMs);
  if (awayMs > 2 * BEAT_MS) sleptMs += awayMs - BEAT_MS;
  last = now;
  return now.at - sleptMs;
}

/** Like `performance.now()`, but it does not advance during sleep. Each thread has its own. */
export function awakeNow(): number {
  const now = performance.now();
  return last && Math.abs(now - last.at) < BEAT_MS ? now - sleptMs : beat();
}

export interface Deadline {
  clear(): void;
}

/** Calls `expire` after `ms` of time awake. With `ref: false` it does not keep the process alive. */
export function deadline(ms: number, expire: () => void, { ref = true } = {}): Deadline {
  const dueAt = awakeNow() + ms;
  let timer: NodeJS.Timeout;
  const wait = (leftMs: number) => {
    const sleptBefore = sleptMs;
    timer = setTimeout(() => {
      const now = awakeNow();
      if (sleptMs > sleptBefore && now < dueAt) wait(dueAt - now);
      else expire();
    }, leftMs);
    if (!ref) timer.unref();
  };
  wait(ms);
  return { clear: () => clearTimeout(timer) };
}
