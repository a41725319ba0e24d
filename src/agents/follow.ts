// Results and events, read from the ledger. Readers pull, so a slow one holds up nothing and buffers nothing.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Deferred, deferred } from '../core/async.js';
import { RookeryError } from '../core/errors.js';
import type { EngineEvent } from '../core/events.js';
import { sumUsage, type Usage } from '../core/usage.js';
import type { JobEnding } from '../ledger/jobs.js';
import type { LedgerHandle } from '../ledger/open.js';
import type { JobResult } from './types.js';

const POLL_MS = 100;
/** However many results are awaited, asking for them takes at most a fifth of the time, up to the longest wait. */
const REST_FACTOR = 4;
const MAX_POLL_MS = 2_000;

function resultOf(id: string, { degraded, ...ending }: JobEnding, usage: Usage = sumUsage([])): JobResult {
  const reason = ending.status === 'completed' ? degraded : ending.status;
  return { id, ...ending, usage, outcome: reason ? { status: 'degraded', reason } : { status: 'ok' } };
}

/**
 * Returns a function that starts polling with `look`, for as long as `isWanted` returns true. `look` must not reject.
 */
export function pollWhile(isWanted: () => boolean, look: () => Promise<void>): () => void {
  let polling = false;

  async function poll(): Promise<void> {
    polling = true;
    // Lets a caller ask for many before the first look.
    await Promise.resolve();
    while (isWanted()) {
      const began = performance.now();
      await look();
      const rest = Math.min(MAX_POLL_MS, REST_FACTOR * (performance.now() - began));
      if (isWanted()) await sleep(Math.max(POLL_MS, rest));
    }
    polling = false;
  }

  return () => void (polling || poll());
}

/**
 * Returns a function that awaits a job's result. One query asks for all that are awaited, and none runs while none is.
 */
export function watchResults(ledger: LedgerHandle): (id: string) => Promise<JobResult> {
  const awaited = new Map<string, Deferred<JobResult>>();

  async function look(): Promise<void> {
    const asked = new Map(awaited);
    for (const { id, ending, usage } of await ledger.call('jobResults', { ids: [...asked.keys()] })) {
      if (ending) asked.get(id)?.resolve(resultOf(id, ending, usage));
      else asked.get(id)?.reject(new RookeryError('not_found', `The job ${id} has been pruned from the ledger.`));
      awaited.delete(id);
    }
  }

  const poll = pollWhile(
    () => awaited.size > 0,
    () =>
      look().catch((error) => {
        for (const { reject } of awaited.values()) reject(error);
        awaited.clear();
      }),
  );

  return (id) => {
    const result = awaited.get(id) ?? deferred<JobResult>();
    awaited.set(id, result);
    result.promise.catch(() => {});
    poll();
    return result.promise;
  };
}

/** `id` is a job or a run. */
export async function* eventsOf(ledger: LedgerHandle, id: string): AsyncGenerator<EngineEvent, void, undefined> {
  for (let after = 0; ; ) {
    const { chunks, last } = await ledger.call('eventsAfter', { id, after });
    for (const { ref, body } of chunks) {
      yield* JSON.parse(body) as EngineEvent[];
      after = ref;
    }
    if (last) return;
    if (chunks.length === 0) await sleep(POLL_MS);
  }
}
