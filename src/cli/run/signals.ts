import type { Runtime } from '../../open.js';
import type { Screen } from '../terminal/screen.js';

/** Long enough for most replies to finish, so that they need not be requested and paid for again. */
export const DRAIN_MS = 30_000;

/** `npm run` passes on a Ctrl-C that the terminal has already delivered. */
const ECHO_MS = 100;

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Returns whether it has dealt with the signal, which then does not count. */
type Taker = (signal: NodeJS.Signals) => boolean;

/**
 * The first signal drains, the second cuts the drain short, and a third ends the process. Returns a function that
 * removes the handlers.
 */
export function onStopSignals(runtime: Runtime, screen: Screen, onStop: () => unknown, takes?: Taker): () => void {
  // The session closes the runtime too, and reports any failure.
  const drain = () => {
    onStop();
    screen.print('Stopping once the steps in flight have finished. Press Ctrl-C again to stop now.');
    runtime.close({ drainMs: DRAIN_MS }).catch(() => {});
  };
  const cutShort = () => {
    screen.print('Stopping now.');
    runtime.close().catch(() => {});
  };
  return onRepeatedSignals(drain, cutShort, takes);
}

export function onRepeatedSignals(onFirst: () => void, onSecond: () => void, takes?: Taker): () => void {
  let firstAt: number | undefined;
  const unwatch = () => {
    for (const signal of SIGNALS) process.off(signal, stop);
  };
  const stop = (signal: NodeJS.Signals) => {
    if (firstAt === undefined && takes?.(signal)) return;
    const now = performance.now();
    if (firstAt === undefined) {
      firstAt = now;
      onFirst();
    } else if (now - firstAt > ECHO_MS) {
      unwatch();
      onSecond();
    }
  };
  for (const signal of SIGNALS) process.on(signal, stop);
  return unwatch;
}
