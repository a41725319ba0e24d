import { setTimeout as sleep } from 'node:timers/promises';
import type { Finding, Tally } from '../../machines/engine.js';
import type { Attempt } from './attempt.js';

/** Waits before a request is made again. An interrupt ends the wait. */
export async function backOff({ signal }: Attempt, { backoffMs }: Tally): Promise<Finding> {
  await sleep(backoffMs, undefined, { signal }).catch(() => {});
  return { type: 'waited' };
}
