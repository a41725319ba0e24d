// A chat with the lead of a run. Each message is a follow-up, as with `rookery run --continue`.
import type { Result } from '../../core/result.js';
import { sumUsage } from '../../core/usage.js';
import { UNFINISHED } from '../../ledger/rows.js';
import { wayOn } from '../run/ending.js';
import type { Lead } from '../run/lead.js';
import { changeLines } from '../views/changes.js';
import { partingLines } from './parting.js';
import type { Partner } from './partner.js';

export async function leadPartner(lead: Lead): Promise<Partner> {
  const { id, known, root, hint, services } = lead;
  const { last, task } = known ?? {};
  const isUnfinished = last && task !== undefined && UNFINISHED.includes(last.status);
  let isEmpty = !known;
  let usage = await root.handle.usage();
  /** Kept as the chat goes, since the ledger has closed by the time that one is left in the middle of a reply. */
  const counted = async (reply: Promise<Result>) => {
    const result = await reply;
    usage = await root.handle.usage().catch(() => sumUsage([usage, result.usage]));
    return result;
  };

  return {
    stage: lead,
    id,
    history: known ? await root.handle.messages() : [],
    unfinished: isUnfinished ? (signal) => counted(lead.run(task, last.taskId, signal)) : undefined,
    replyTo: (message) => async (signal) => {
      isEmpty = false;
      return counted(lead.run(message, await lead.nextTask(message), signal));
    },
    async advice({ status }) {
      if (!hint || status !== 'budget_exceeded') return undefined;
      const next = wayOn(status, await services.ledger.call('run', { runId: id }));
      return `${next.lead}: ${hint('chat', id, ...next.flags)}`;
    },
    async leave() {
      if (isEmpty) {
        await root.handle.stop();
        // If the runtime has closed, an empty run does no harm.
        await services.ledger.call('prune', { runId: id, force: true }).catch(() => {});
        return [];
      }
      const changed = await lead.changes();
      return [...(changed ? changeLines(changed, id, hint) : []), ...partingLines(lead, id, usage)];
    },
  };
}
