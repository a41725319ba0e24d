import { messageOf } from '../core/errors.js';
import { groupBy } from '../core/group.js';
import { runIdOf } from '../core/ids.js';
import type { Logger } from '../core/logger.js';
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

/**
 * A submitter's `dispatch`. Calls that overlap share one, since each would send the jobs of all. It never rejects: the
 * jobs are safe in the ledger by then, and workers look there too.
 */
export function announcer(ledger: LedgerHandle, broker: Broker, logger: Logger): (agents: string[]) => Promise<void> {
  const pending = new Set<string>();
  const lookedFor = new Set<string>();
  let latest = Promise.resolve();

  async function announce(): Promise<void> {
    const agents = [...pending];
    pending.clear();
    try {
      await dispatch(ledger, broker, agents);
      for (const agent of agents.filter((each) => !lookedFor.has(each))) {
        lookedFor.add(agent);
        if (!(await broker.isServed(agent))) logger.warn({ agent }, `No worker serves ${agent} yet, so its jobs wait`);
      }
    } catch (error) {
      logger.warn({ reason: messageOf(error) }, 'The queue could not be told of new jobs, so a worker will tell it');
    }
  }

  return (agents) => {
    if (pending.size === 0) latest = latest.then(announce);
    for (const agent of agents) pending.add(agent);
    return latest;
  };
}
