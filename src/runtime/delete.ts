import { checkRunId } from '../core/ids.js';
import type { Forest } from './tree/node.js';

/** Cancels a run and erases it, with its snapshots. Another process that is running it loses its lease. */
export async function deleteRun(
  { ledger, nodes, stores }: Pick<Forest, 'ledger' | 'stores'> & Partial<Pick<Forest, 'nodes'>>,
  runId: string,
): Promise<void> {
  checkRunId(runId, 'runId');
  const { createdAt } = await ledger.call('run', { runId });
  await ledger.call('cancel', { id: runId });
  // So that its calls in flight are charged what they used, and their callers are told that they were cancelled.
  await nodes?.get(runId)?.stop('its run was deleted');
  await ledger.call('prune', { runId, force: true });
  await Promise.all([ledger.scrub(), stores.drop(runId, createdAt)]);
}
