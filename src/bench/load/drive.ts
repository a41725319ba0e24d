// Puts one load on the agent: a warm-up, a window that is measured, and a wait for the tasks that are left.
import { onAbort } from '../../core/async.js';
import { RookeryError } from '../../core/errors.js';
import type { WatchBusy } from './busy.js';
import { pointOf, type Window } from './figures.js';
import type { Load, LoadPoint } from './point.js';
import { type Subject, Tasks } from './tasks.js';

export interface Schedule {
  warmupMs: number;
  durationMs: number;
  /** How much longer than those two a point may take, before its tasks are cancelled. */
  graceMs: number;
}

const MAX_TASKS = 10_000;

export async function runLoad(
  subject: Subject,
  load: Load,
  schedule: Schedule,
  watchBusy: WatchBusy,
  signal: AbortSignal,
): Promise<LoadPoint> {
  signal.throwIfAborted();
  const { warmupMs, durationMs, graceMs } = schedule;
  const tasks = new Tasks(subject);
  const unwatch = onAbort(signal, () => tasks.cancel(signal.reason));
  let readBusy = watchBusy();
  let busy: number | undefined;
  const timers = [
    setTimeout(() => (readBusy = watchBusy()), warmupMs),
    setTimeout(() => (busy = readBusy()), warmupMs + durationMs),
    setTimeout(() => tasks.cancel(), warmupMs + durationMs + graceMs),
  ];
  const window = await (load.rate === undefined
    ? keepGoing(tasks, load.concurrency, schedule)
    : arriveAt(tasks, load.rate, schedule));
  for (const timer of timers) clearTimeout(timer);
  unwatch();
  if (tasks.error) throw tasks.error;
  return pointOf(load, tasks.samples, window, busy ?? readBusy());
}

/**
 * Tasks of one length tend to end in waves, so a window cut by the clock would gain or lose a whole wave of them.
 * This one opens as a task ends, and closes when a multiple of `concurrency` more have.
 */
async function keepGoing(tasks: Tasks, concurrency: number, { warmupMs, durationMs }: Schedule): Promise<Window> {
  const start = performance.now();
  const warmAt = start + warmupMs;
  let opening: { at: number; samples: number } | undefined;
  let window: Window | undefined;
  let seen = 0;
  function look(): void {
    for (const { endedAt } of tasks.samples.slice(seen)) {
      seen++;
      if (window || tasks.isOver || endedAt < warmAt) continue;
      opening ??= { at: endedAt, samples: seen };
      const isWhole = (seen - opening.samples) % concurrency === 0;
      if (isWhole && endedAt - opening.at >= durationMs) window = { from: opening.at, to: endedAt };
    }
  }
  async function work(index: number): Promise<void> {
    // Tasks that end together queue for this process while the server idles, so they start apart.
    await tasks.until(start + (index / concurrency) * (warmupMs / 2));
    while (!window && !tasks.isOver) {
      await tasks.run(performance.now());
      look();
    }
  }
  await Promise.all(Array.from({ length: concurrency }, (_, index) => work(index)));
  return window ?? { from: warmAt, to: performance.now() };
}

/** No arrival waits for an earlier task, or a slow server would be spared the load that shows it to be slow. */
async function arriveAt(tasks: Tasks, rate: number, { warmupMs, durationMs }: Schedule): Promise<Window> {
  const start = performance.now();
  const window = { from: start + warmupMs, to: start + warmupMs + durationMs };
  const running = new Set<Promise<unknown>>();
  for (const period of [{ from: start, to: window.from }, window]) {
    for (const dueAt of arrivals(rate, period)) {
      await tasks.until(dueAt);
      if (running.size >= MAX_TASKS)
        tasks.cancel(
          new RookeryError('overloaded', `At ${rate} a second, ${MAX_TASKS} tasks piled up. Give a lower --rate.`),
        );
      if (tasks.isOver) break;
      const task: Promise<unknown> = tasks.run(dueAt).then(() => running.delete(task));
      running.add(task);
    }
  }
  await tasks.until(window.to);
  await Promise.all(running);
  return window;
}

/** A Poisson process, given that it has just the expected number of arrivals, so that chance does not change the load. */
export function* arrivals(perSecond: number, { from, to }: Window, random = Math.random): Generator<number> {
  let at = from;
  for (let left = Math.round((perSecond * (to - from)) / 1000); left > 0; left--) {
    // The earliest of `left` times that are spread evenly over what remains.
    at += (to - at) * (1 - random() ** (1 / left));
    yield at;
  }
}
