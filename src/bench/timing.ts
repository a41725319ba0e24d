/** By nearest rank, so always one of the values. `share` is 0.5 for the median. */
export function percentile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.max(0, Math.ceil(values.length * share) - 1)] ?? Number.NaN;
}

const TICK_MS = 5;

/**
 * Watches this thread's event loop until the returned function is called, which returns how late each tick was.
 * `monitorEventLoopDelay` would miss a stall that comes before its first tick or after its last.
 */
export function watchLoop(): () => number[] {
  const delays: number[] = [];
  let last = performance.now();
  const tick = () => {
    const now = performance.now();
    delays.push(Math.max(0, now - last - TICK_MS));
    last = now;
  };
  const timer = setInterval(tick, TICK_MS);
  return () => {
    clearInterval(timer);
    tick();
    return delays;
  };
}
