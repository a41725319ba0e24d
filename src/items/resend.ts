// Sends an instrumented request again while its server is down. The SDK sees only the last try.
import { setTimeout as sleep } from 'node:timers/promises';
import { abortable, deferred, onAbort } from '../core/async.js';
import { type Fault, LAST_DOUBLING, retryDelay } from '../models/errors.js';
import type { Plan } from './plan.js';
import type { Scope } from './running.js';
import { runStep } from './step.js';

const BACKOFF_MS = 500;

interface Resending {
  patienceMs: number | undefined;
  /** Aborts when the caller gives the request up. */
  signal: AbortSignal;
  /** Forgets the failed try. False if the caller has had some of it. */
  reset(): boolean;
}

/** Each try is a step of its own. */
export async function runPatiently(
  scope: Scope,
  plan: Plan,
  { patienceMs, signal, reset }: Resending,
): Promise<unknown> {
  const tries = { patienceMs };
  const abandoned = deferred();
  onAbort(signal, abandoned.resolve);
  for (let retry = 1; ; retry++) {
    let outage: Fault | undefined;
    const after = (fault: Fault) => {
      outage = fault;
    };
    try {
      return await runStep(scope, { ...plan, resend: { tries, abandoned: abandoned.promise, after } });
    } catch (error) {
      if (!outage || signal.aborted || !reset()) throw error;
    }
    const waiting = new AbortController();
    const delayMs = retryDelay(outage, Math.min(retry, LAST_DOUBLING), BACKOFF_MS);
    const waited = Promise.race([sleep(delayMs, undefined, { signal: waiting.signal }), abandoned.promise]);
    // If the item ends meanwhile, it is the next step that says so.
    await abortable(waited, scope.item.closing).catch(() => {});
    waiting.abort();
  }
}
