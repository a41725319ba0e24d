import { groupBy } from '../core/group.js';
import { runIdOf } from '../core/ids.js';
import type { LedgerHandle } from '../ledger/open.js';
import type { Broker } from './broker.js';

/** Tells the queue of these agents' due jobs. Any number of processes may do so at once, or die half-way. */
export async function dispatch(ledger: LedgerHandle, broker: Broker, agents: string[]): Promise<void> {
  for (;;) {
    const due = await ledger.call('dueJobs', { agents });
    if (due.length === 0) return;
    for (const [agent, jobs] of groupBy(due, (job) => job.agent)) await broker.add(agent, jobs);
    const runs = [...groupBy(due, (job) => runIdOf(job.id))];
    await Promise.all(runs.map(([runId, tickets]) => ledger.call('markQueued', { runId, tickets })));
  }
}
