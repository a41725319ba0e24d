// A chat with a named agent's conversation, which this process or a worker runs.
import type { ConversationEvent } from '../../agents/types.js';
import { onAbort } from '../../core/async.js';
import type { Customer } from '../../core/customer.js';
import { isPause, type Result } from '../../core/result.js';
import { budgetOfAccount } from '../../core/usage.js';
import { UNFINISHED } from '../../ledger/rows.js';
import type { Stage } from '../run/stage.js';
import { activityFiller } from './activity.js';
import { partingLines } from './parting.js';
import type { Partner } from './partner.js';

export interface Address {
  agent: string;
  name: string;
  customer: Customer;
  /** The flags with which to come back. */
  again: string[];
}

export async function agentPartner(stage: Stage, { agent, name, customer, again }: Address): Promise<Partner> {
  const { runtime, services, watcher, hint } = stage;
  const { ledger } = services;
  const conversation = runtime.conversation(agent, name);
  const { id: runId } = conversation;
  const history = await conversation.messages();
  let exists = (await ledger.call('node', { id: runId })) !== undefined;
  const unfinishedId = exists ? await taskInHand(stage, runId) : undefined;
  if (exists) await watcher.asker.recall(runId);

  /** Also shows the tasks that are ahead of this one, whose waits would otherwise hold it up unseen. */
  async function follow(events: AsyncIterable<ConversationEvent>, taskId: string, signal: AbortSignal) {
    const filled = activityFiller();
    // If the cancel fails, so does the next read of the events.
    const cancel = () => void conversation.cancel().catch(() => {});
    const unwatch = onAbort(signal, cancel);
    try {
      for await (const event of events) {
        if (event.type === 'child_started' || event.type === 'child_ended') continue;
        if (event.type !== 'turn_complete') for (const each of filled(event)) watcher.hear(each);
        else if (await isLast(event, taskId)) return event.result;
      }
      return undefined;
    } finally {
      unwatch();
    }
  }

  /** A pause holds up the tasks behind it too, unless it is one that has since been lifted. */
  async function isLast(event: { taskId: string; result: Result }, taskId: string): Promise<boolean> {
    if (!isPause(event.result.status)) return event.taskId === taskId;
    return isPause((await ledger.call('standing', { runId, taskId })).ending?.status ?? '');
  }

  async function takeUp(taskId: string, signal: AbortSignal) {
    const events = conversation.events();
    // Asked once the events have their starting point, so that the task cannot end unseen between the two.
    const { ending } = await ledger.call('standing', { runId, taskId });
    return ending && !isPause(ending.status)
      ? ((await conversation.result(taskId)) as Result)
      : follow(events, taskId, signal);
  }

  return {
    stage,
    id: runId,
    history,
    unfinished: unfinishedId === undefined ? undefined : (signal) => takeUp(unfinishedId, signal),
    replyTo: (message) => async (signal) => {
      const events = conversation.events();
      const { taskId } = await conversation.post(message, customer);
      exists = true;
      return follow(events, taskId, signal);
    },
    async advice({ status, reason }) {
      if (!hint || status !== 'budget_exceeded') return undefined;
      const { budget } = await ledger.call('run', { runId });
      if (!budget || reason?.includes(budgetOfAccount('')))
        return `To go on, raise the account's budget: ${hint('accounts', 'NAME', '--budget', 'N')}`;
      return `To go on, raise the budget: ${hint('resume', runId, budget.usd === undefined ? '--budget-tokens' : '--budget', 'N')}`;
    },
    leave: async () =>
      exists ? partingLines(stage, runId, await conversation.usage().catch(() => undefined), again) : [],
  };
}

/** The task that is under way or waiting, or else the latest post, if that is about to begin. */
async function taskInHand({ services: { ledger } }: Stage, runId: string): Promise<string | undefined> {
  const last = await ledger.call('lastTask', { nodeId: runId });
  if (last && UNFINISHED.includes(last.status) && !isPause(last.status)) return last.taskId;
  if (!(await ledger.call('needsProcess', { runId }))) return undefined;
  // A conversation whose schedule is due has had no post yet.
  const latest = await ledger.call('standing', { runId }).catch(() => undefined);
  return latest?.ending ? undefined : latest?.taskId;
}
