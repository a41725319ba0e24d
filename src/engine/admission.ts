import { abortable } from '../core/async.js';
import type { Call } from './call.js';

/** A shorter wait at the limiter is not worth a write to the ledger. */
const NOTABLE_WAIT_MS = 20;

export async function waitForSlot(call: Call, tokens: number): Promise<void> {
  const timer = setTimeout(() => call.waitFor('limiter'), NOTABLE_WAIT_MS);
  try {
    await abortable(call.request('acquire', tokens), call.signal);
  } finally {
    clearTimeout(timer);
    call.stopWaiting();
  }
}
