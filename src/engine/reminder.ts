import type { Message } from '../core/messages.js';
import { clip } from '../core/text.js';
import type { Attempt } from './attempt.js';

/** How many characters of a child's task are quoted: enough to recognise it. */
const TASK_LENGTH = 120;

/** Names the task's background agents from the ledger, since a summary may have lost the calls that started them. */
export async function reminderOf({ plan, journal, host }: Attempt): Promise<Message | undefined> {
  if (!journal.steps.some(({ kind, label }) => kind === 'tool' && label === 'delegate')) return undefined;
  const started = await host.ledger.call('started', { id: plan.engineId, originTask: plan.taskId });
  const lines = started.flatMap(({ id, meta }) => {
    const task = (meta as { task?: string } | undefined)?.task;
    if (task === undefined) return [];
    const name = id.slice(plan.engineId.length + 1);
    return host.ledger
      .call('lastTask', { nodeId: id })
      .then((row) => row?.status ?? 'running')
      .then((status) => `- ${name} (${status})${status === 'running' ? `: ${clip(task, TASK_LENGTH)}` : ''}`);
  });
  if (lines.length === 0) return undefined;
  const heading = '[Your background agents at the time of the summary. wait_for_agents gives their reports]';
  return { role: 'user', content: [heading, ...(await Promise.all(lines))].join('\n') };
}
