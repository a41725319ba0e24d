// Whether this process, and not the server, is what holds the throughput down.
import { availableParallelism } from 'node:os';
import type { Worker } from 'node:worker_threads';

/** Starts a measurement, and returns the function that reads it: from 0 for idle to 1 for no time to spare. */
export type WatchBusy = () => () => number;

/** Sees the threads that start from now on, so it comes before the runtime. */
export function watchThreads(): WatchBusy {
  const loops = new Set<Worker['performance']>([performance]);
  process.on('worker', (worker) => {
    loops.add(worker.performance);
    worker.once('exit', () => loops.delete(worker.performance));
  });
  return () => {
    const start = performance.now();
    const cpu = process.cpuUsage();
    const before = new Map([...loops].map((loop) => [loop, loop.eventLoopUtilization().active]));
    return () => {
      const { user, system } = process.cpuUsage(cpu);
      const activeMs = [...loops].map((loop) => loop.eventLoopUtilization().active - (before.get(loop) ?? 0));
      const perCoreMs = (user + system) / 1000 / availableParallelism();
      return Math.min(1, Math.max(perCoreMs, ...activeMs) / (performance.now() - start));
    };
  };
}
