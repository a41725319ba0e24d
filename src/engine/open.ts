import type { Finding } from '../../machines/engine.js';
import { isReply, type Step } from '../core/steps.js';
import { ReplyStream } from '../output/reply-stream.js';
import type { Attempt } from './attempt.js';
import { presentation } from './model-step.js';

/** Starts a new task, or finds the place where an earlier attempt stopped. That is all there is to recovery. */
export async function open(attempt: Attempt): Promise<Finding> {
  const { plan, journal, conversation } = attempt;
  const last = journal.steps.at(-1);
  // What the server refused is left out for other tasks. This one is being tried again.
  if (last && !plan.ending) journal.readmit();
  if (conversation.stale || last) await Promise.all([conversation.stale && conversation.refresh(), journal.reopen()]);
  if (!last) {
    if (attempt.hasMail) await attempt.takeOverdueMail();
    if (plan.notice) attempt.say('notice', { role: 'user', content: plan.notice });
    attempt.say('prompt', plan.prompt);
    return { type: 'opened', roundIsOpen: false, unjudged: false };
  }

  const reply = journal.openReply ?? (isReply(last) ? last : undefined);
  if (reply && !plan.hasReader && !plan.ending) await showAgain(attempt, reply);
  attempt.overtaken = conversation.latestTask !== undefined && conversation.latestTask !== plan.taskId;
  return {
    type: 'opened',
    roundIsOpen: journal.openReply !== undefined,
    unjudged: last.kind === 'tool' || last.kind === 'handoff' || isReply(last),
  };
}

/** This reply is whole and will not be asked for again, but a listener may have seen all of it or none. */
async function showAgain(attempt: Attempt, reply: Step): Promise<void> {
  attempt.announced = attempt.rounds;
  attempt.emit({ type: 'text_reset' });
  const stream = new ReplyStream({ ...presentation(attempt, reply), flushMs: 0, onBlocked() {} });
  stream.push(reply.message?.content ?? '');
  await stream.end();
}
