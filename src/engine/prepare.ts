import type { Next } from '../../machines/engine.js';
import { abortable } from '../core/async.js';
import type { UserMessage } from '../core/messages.js';
import { type Ending, SUSPENDED } from '../core/result.js';
import { isReply, type Step } from '../core/steps.js';
import { discover } from '../models/discovery.js';
import { ReplyStream } from '../output/reply-stream.js';
import type { Attempt } from './attempt.js';
import { isCrowded } from './compact.js';
import { review } from './judge.js';
import { presentation } from './model-step.js';

const end = (ending: Ending): Next => ({ type: 'end', ending });

/** Between steps: judges the work so far, applies the limits, and readies the next request. */
export async function prepare(attempt: Attempt): Promise<Next> {
  const { plan, journal, conversation } = attempt;
  attempt.stopWaiting();
  const overtaken = !attempt.opened && (await open(attempt));
  if (journal.openReply) return { type: 'act' };
  if (attempt.ending) return end(attempt.ending);

  const outOfRounds = plan.maxRounds > 0 && journal.rounds >= plan.maxRounds;
  const verdict = attempt.unreviewed ? await review(attempt) : undefined;
  attempt.unreviewed = false;
  if (verdict && 'end' in verdict) {
    // A steering message that came during the last reply deserves an answer. Word of it may lag, so the ledger is asked.
    const steered = verdict.end.status === 'completed' && !outOfRounds && (await takeMail(attempt));
    if (!steered) return end(verdict.end);
  }
  if (outOfRounds)
    return end({ status: 'max_rounds', reason: `The limit of ${plan.maxRounds} model calls was reached.` });
  if (verdict && 'nudge' in verdict) say(attempt, verdict.nudge, { role: 'user', content: verdict.text });
  if (attempt.draining) return end(SUSPENDED);
  if (plan.uses.shouldStop && attempt.announced <= journal.rounds && (await attempt.consult('shouldStop'))) {
    return end({ status: 'stop_condition', reason: 'A stop callback ended the call.' });
  }

  // Another task has run since this one stopped, and the model would take that one's end for the place to go on from.
  if (overtaken) say(attempt, 'prompt', plan.prompt);
  if (attempt.hasMail) await takeMail(attempt);
  if (conversation.stale) await conversation.refresh();
  const tokens = conversation.tokens(attempt.strategy.overhead);
  if (plan.maxContextTokens !== undefined && tokens > plan.maxContextTokens) {
    const reason = `The context has reached about ${tokens} tokens, past the limit of ${plan.maxContextTokens}.`;
    return end({ status: 'context_limit', reason });
  }
  const { model } = plan;
  const found = model.api && !model.contextWindow && discover(model);
  attempt.window = found ? (await abortable(found, attempt.signal)).contextWindow : model.contextWindow;
  return { type: attempt.mustCompact || isCrowded(attempt, tokens) ? 'compact' : 'ask' };
}

/**
 * Starts a new task, or finds the place where an earlier attempt stopped. That is all there is to replay.
 * Says whether the conversation has since gone on to another task.
 */
async function open(attempt: Attempt): Promise<boolean> {
  const { plan, journal, conversation } = attempt;
  attempt.opened = true;
  if (conversation.stale) await conversation.refresh();
  const last = journal.steps.at(-1);
  if (!last) {
    if (plan.notice) say(attempt, 'notice', { role: 'user', content: plan.notice });
    say(attempt, 'prompt', plan.prompt);
    return false;
  }

  await journal.reopen();
  attempt.unreviewed = last.kind === 'tool' || isReply(last);
  const reply = journal.openReply ?? (isReply(last) ? last : undefined);
  if (reply && !plan.hasReader && !plan.ending) await showAgain(attempt, reply);
  return conversation.latestTask !== undefined && conversation.latestTask !== plan.taskId;
}

/** This reply is whole and will not be asked for again, but a listener may have seen all of it or none. */
async function showAgain(attempt: Attempt, reply: Step): Promise<void> {
  attempt.announced = attempt.journal.rounds;
  attempt.emit({ type: 'text_reset' });
  const stream = new ReplyStream({ ...presentation(attempt, reply), flushMs: 0, onBlocked() {} });
  stream.push(reply.message?.content ?? '');
  await stream.end();
}

async function takeMail(attempt: Attempt): Promise<boolean> {
  attempt.hasMail = false;
  const mail = await attempt.host.ledger.call('mail', { nodeId: attempt.plan.engineId });
  for (const { id, text } of mail) say(attempt, 'steer', { role: 'user', content: text }, id);
  return mail.length > 0;
}

function say(attempt: Attempt, label: string, message: UserMessage, mail?: number): void {
  attempt.closeRound([attempt.journal.finish(attempt.journal.newStep('input', label), { message }, mail)]);
}
