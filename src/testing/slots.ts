import type { ServerResponse } from 'node:http';

/** Lets `count` responses be written at once, in order of arrival. Each has its slot until it closes, however it does. */
export function slotsOf(count: number): (response: ServerResponse) => Promise<void> {
  const waiting = new Set<() => void>();
  let taken = 0;
  return (response) =>
    new Promise((resolve) => {
      if (response.destroyed) return resolve();
      response.once('close', () => {
        if (waiting.delete(resolve)) return resolve();
        const [next] = waiting;
        if (!next) return void taken--;
        waiting.delete(next);
        next();
      });
      if (taken === count) return void waiting.add(resolve);
      taken++;
      resolve();
    });
}
