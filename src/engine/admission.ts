import { abortable } from '../core/async.js';
import type { Attempt } from './attempt.js';

/** A shorter wait at the limiter is not worth a write to the ledger. */
const NOTABLE_WAIT_MS = 20;

export async function waitForSlot(attempt: Attempt, tokens: number): Promise<void> {
  const timer = setTimeout(() => attempt.waitFor('limiter'), NOTABLE_WAIT_MS);
  try {
    await abortable(attempt.request('acquire', tokens), attempt.signal);
  } finally {
    clearTimeout(timer);
    attempt.stopWaiting();
  }
}
