import type { Logger } from '../core/logger.js';
import type { LedgerHandle } from '../ledger/open.js';

const QUIET_MS = 60_000;

/**
 * Returns a function that warns that work has been stored for an agent that no process serves. It looks once a minute
 * at most.
 */
export function unservedWarner(ledger: LedgerHandle, logger: Logger): (agent: string) => Promise<void> {
  const lookedAt = new Map<string, number>();
  return async (agent) => {
    if (performance.now() - (lookedAt.get(agent) ?? -QUIET_MS) < QUIET_MS) return;
    lookedAt.set(agent, performance.now());
    // The work is safe in the ledger, whatever becomes of this read.
    if (!(await ledger.call('isServed', { agent }).catch(() => true)))
      logger.warn({ agent }, `No worker serves ${agent} yet, so its work waits`);
  };
}
