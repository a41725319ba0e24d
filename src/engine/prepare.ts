import type { Next } from '../../machines/engine.js';
import { abortable } from '../core/async.js';
import type { UserMessage } from '../core/messages.js';
import { type Ending, SUSPENDED } from '../core/result.js';
import { isReply, type Step } from '../core/steps.js';
import { discover } from '../models/discovery.js';
import { ReplyStream } from '../output/reply-stream.js';
import type { Call } from './call.js';
import { isCrowded } from './compact.js';
import { presentation } from './model-step.js';
import { review } from './review.js';

const end = (ending: Ending): Next => ({ type: 'end', ending });

/** Between steps: judges the work so far, applies the limits, and readies the next request. */
export async function prepare(call: Call): Promise<Next> {
  const { plan, journal, conversation } = call;
  call.stopWaiting();
  const overtaken = !call.opened && (await open(call));
  if (journal.openReply) return { type: 'act' };
  if (call.ending) return end(call.ending);

  const outOfRounds = plan.maxRounds > 0 && journal.rounds >= plan.maxRounds;
  const verdict = call.unreviewed ? await review(call) : undefined;
  call.unreviewed = false;
  if (verdict && 'end' in verdict) {
    // A steering message that came during the last reply deserves an answer. Word of it may lag, so the ledger is asked.
    const steered = verdict.end.status === 'completed' && !outOfRounds && (await takeMail(call));
    if (!steered) return end(verdict.end);
  }
  if (outOfRounds)
    return end({ status: 'max_rounds', reason: `The limit of ${plan.maxRounds} model calls was reached.` });
  if (verdict && 'nudge' in verdict) say(call, verdict.nudge, { role: 'user', content: verdict.text });
  if (call.draining) return end(SUSPENDED);
  if (plan.uses.shouldStop && call.announced <= journal.rounds && (await call.consult('shouldStop'))) {
    return end({ status: 'stop_condition', reason: 'A stop callback ended the call.' });
  }

  // Another task has run since this one stopped, and the model would take that one's end for the place to go on from.
  if (overtaken) say(call, 'prompt', plan.prompt);
  if (call.hasMail) await takeMail(call);
  if (conversation.stale) await conversation.refresh();
  const tokens = conversation.tokens(call.strategy.overhead);
  if (plan.maxContextTokens !== undefined && tokens > plan.maxContextTokens) {
    const reason = `The context has reached about ${tokens} tokens, past the limit of ${plan.maxContextTokens}.`;
    return end({ status: 'context_limit', reason });
  }
  const { model } = plan;
  const found = model.api && !model.contextWindow && discover(model);
  call.window = found ? (await abortable(found, call.signal)).contextWindow : model.contextWindow;
  return { type: call.mustCompact || isCrowded(call, tokens) ? 'compact' : 'ask' };
}

/**
 * Starts a new task, or finds the place where an earlier attempt stopped. That is all there is to replay.
 * Says whether the conversation has since gone on to another task.
 */
async function open(call: Call): Promise<boolean> {
  const { plan, journal, conversation } = call;
  call.opened = true;
  if (conversation.stale) await conversation.refresh();
  const last = journal.steps.at(-1);
  if (!last) {
    if (plan.notice) say(call, 'notice', { role: 'user', content: plan.notice });
    say(call, 'prompt', plan.prompt);
    return false;
  }

  await journal.reopen();
  call.unreviewed = last.kind === 'tool' || isReply(last);
  const reply = journal.openReply ?? (isReply(last) ? last : undefined);
  if (reply && !plan.hasReader && !plan.ending) await showAgain(call, reply);
  return conversation.latestTask !== undefined && conversation.latestTask !== plan.taskId;
}

/** This reply is whole and will not be asked for again, but a listener may have seen all of it or none. */
async function showAgain(call: Call, reply: Step): Promise<void> {
  call.announced = call.journal.rounds;
  call.emit({ type: 'text_reset' });
  const stream = new ReplyStream({ ...presentation(call, reply), flushMs: 0, onBlocked() {} });
  stream.push(reply.message?.content ?? '');
  await stream.end();
}

async function takeMail(call: Call): Promise<boolean> {
  call.hasMail = false;
  const mail = await call.host.ledger.call('mail', { nodeId: call.plan.engineId });
  for (const { id, text } of mail) say(call, 'steer', { role: 'user', content: text }, id);
  return mail.length > 0;
}

function say(call: Call, label: string, message: UserMessage, mail?: number): void {
  call.closeRound([call.journal.finish(call.journal.newStep('input', label), { message }, mail)]);
}
