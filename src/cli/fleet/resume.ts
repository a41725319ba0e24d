import { refuse } from '../../core/check.js';
import type { Budget } from '../../core/usage.js';
import type { LedgerFlags } from '../ledger.js';
import { follow } from './follow.js';

/** `changes` are the flags that would reshape the engines. */
export function resumeSubmitted(
  runId: string,
  flags: LedgerFlags & { json?: boolean },
  budget: Budget | undefined,
  changes: object,
): Promise<void> {
  if (Object.keys(changes).length > 0)
    refuse(
      `${runId} was submitted to workers, so its model and limits come from their config file. Only its budget can be changed here.`,
    );
  return follow(flags, async (queue) => {
    if (budget) await queue.setBudget(runId, budget);
    return queue.resume(runId);
  });
}
