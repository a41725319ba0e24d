import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import type { MessagePort } from 'node:worker_threads';
import type { Piscina } from 'piscina';
import { abortable, deferred, settlesWithin } from '../../core/async.js';
import { messageOf, RookeryError } from '../../core/errors.js';
import { entryOf, THREAD_START_MS } from '../../threads/entry.js';
import { IDLE_MS, Isolate, type Isolates, loadError, type ModuleSettings } from './isolate.js';
import type { ThreadPoolApi } from './protocol.js';
import { childrenOfTask, killTrees } from './subprocesses.js';

/** How often to look for subprocesses that keep a terminated thread from ending, and how many times. */
const SWEEP_MS = 20;
const MAX_SWEEPS = 25;
/** Only the thread that started a subprocess can reap it, so it gets this long to do so. */
const REAP_MS = 50;
/** A thread that takes longer to become free is stuck in something that its call left behind. */
const HAND_BACK_MS = 5_000;

interface Thread {
  isolate: Isolate;
  killSubprocesses(): Promise<void>;
}

/** Each use of a thread is one piscina task, so piscina queues calls and ends idle threads. Aborting a task kills its thread. */
export function toolThreads(settings: ModuleSettings): Isolates {
  const { url, max, logger } = settings;
  const pool: Piscina = new (createRequire(import.meta.url)('piscina').Piscina)({
    filename: entryOf('tool').href,
    minThreads: 0,
    maxThreads: max,
    idleTimeout: IDLE_MS,
    stricterFIFO: true,
    atomics: 'disabled',
    recordTiming: false,
    // The program's own flags may name a loader or an input type that does not suit the module.
    execArgv: [],
  });
  const threads = new Set<Thread>();
  const tasks = new Map<number, (thread: Thread) => Promise<void>>();
  let tickets = 0;

  pool.on('error', (err) => logger.warn({ err }, 'a tool thread failed'));
  pool.on('message', (message?: { rookery?: MessagePort }) => message?.rookery && connect(message.rookery));

  function connect(port: MessagePort): void {
    let known: { pids: number[]; task?: string } = { pids: [] };
    const isolate = new Isolate(port, settings, {
      lend: async (ticket) => tasks.get(ticket)?.(thread),
      subprocesses(pids, task) {
        known = { pids, task };
      },
    } satisfies Partial<ThreadPoolApi>);
    const thread: Thread = {
      isolate,
      async killSubprocesses() {
        const roots = new Set([...known.pids.splice(0), ...(known.task ? childrenOfTask(known.task) : [])]);
        await killTrees([...roots]);
        if (roots.size > 0) await sleep(REAP_MS);
      },
    };
    threads.add(thread);
    void isolate.link.closed.then(thread.killSubprocesses).then(() => threads.delete(thread));
  }

  async function kill(doomed: Thread[], terminate: () => void): Promise<void> {
    const sweep = () => Promise.all(doomed.map((thread) => thread.killSubprocesses()));
    const closed = Promise.all(doomed.map(({ isolate }) => isolate.link.closed));
    await sweep();
    terminate();
    // A thread that is blocked in native code ends only when that returns, so the wait is limited.
    for (let n = 0; n < MAX_SWEEPS && !(await settlesWithin(closed, SWEEP_MS)); n++) await sweep();
  }

  async function use<T>(work: (isolate: Isolate) => Promise<T>, signal: AbortSignal): Promise<T> {
    signal.throwIfAborted();
    const [ticket, stop, lent, done] = [tickets++, new AbortController(), deferred<Thread>(), deferred()];
    tasks.set(ticket, (thread) => {
      lent.resolve(thread);
      return done.promise;
    });
    let thread: Thread | undefined;
    const task = pool.run(ticket, { signal: stop.signal }).catch((cause) => {
      const error = new RookeryError('tool_crashed', `The tool's thread ended: ${messageOf(cause)}`);
      lent.reject(error);
      thread?.isolate.died(error);
    });
    // piscina leaves a task pending for ever if its thread cannot start. A task beyond `max` is only waiting its turn.
    const expire = () => lent.reject(loadError(url, `no thread answered in ${THREAD_START_MS / 1000} s.`));
    const deadline = tasks.size <= max ? setTimeout(expire, THREAD_START_MS) : undefined;
    try {
      thread = await abortable(lent.promise, signal);
      if (thread.isolate.usable) return await work(thread.isolate);
    } finally {
      clearTimeout(deadline);
      if (thread?.isolate.usable) done.resolve();
      // Until the task is over piscina counts the thread as busy, and would start another for the next call.
      const isFree = thread?.isolate.usable && (await settlesWithin(task, HAND_BACK_MS));
      if (!isFree) await kill(thread ? [thread] : [], () => stop.abort());
      tasks.delete(ticket);
      // piscina replaces a thread that has ended only when a task arrives, so it gets one that has nothing to do.
      if (!isFree && pool.queueSize > 0) pool.run(tickets++).catch(() => {});
    }
    // The thread had an uncaught error while it was idle.
    return use(work, signal);
  }

  return { use, close: () => kill([...threads], () => void pool.destroy()) };
}
