import { checkRunId, randomId } from '../core/ids.js';
import type { Ledger } from '../ledger/protocol.js';
import type { AllOperations, RunSummary } from '../ledger/views.js';
import { checkConversationId } from './options.js';

/** The name may be given as `rookery runs` would show it, with the agent's before it. */
function idWithin(agent: string, name = randomId('fork')): string {
  const own = name.startsWith(`${agent}:`) ? name.slice(agent.length + 1) : name;
  checkConversationId(own, 'The new id');
  return `${agent}:${own}`;
}

/** Forks a run or a conversation under the name that a person gave, or under a new one. */
export async function forkRun(
  ledger: Ledger<AllOperations>,
  { runId, name, before }: { runId: string; name?: string; before?: string },
): Promise<{ source: RunSummary; id: string }> {
  const source = await ledger.call('run', { runId });
  const id = source.agent ? idWithin(source.agent, name) : (name ?? randomId('run'));
  checkRunId(id, 'The new id');
  await ledger.call('fork', { runId, as: id, before });
  return { source, id };
}
