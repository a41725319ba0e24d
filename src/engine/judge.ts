import type { Finding } from '../../machines/engine.js';
import { checkStall } from '../code/stall.js';
import type { AssistantMessage } from '../core/messages.js';
import type { Verdict } from '../core/steps.js';
import { isReply } from '../core/steps.js';
import { stopKindOf } from '../models/providers/stop-reasons.js';
import type { Attempt } from './attempt.js';

/** Judges the latest reply and its actions. */
export async function judge(attempt: Attempt): Promise<Finding> {
  const verdict = attempt.ending ? undefined : await review(attempt);
  if (!verdict || 'nudge' in verdict) {
    attempt.nudge = verdict;
    return { type: 'judged', steered: false };
  }
  const { maxRounds } = attempt.plan;
  const mayAnswer = verdict.end.status === 'completed' && (maxRounds === 0 || attempt.rounds < maxRounds);
  // The notification of a steering message may lag, so the ledger is asked.
  return { type: 'judged', ending: verdict.end, steered: mayAnswer && (await attempt.takeMail()) };
}

/** No verdict means that the model should simply go on. */
async function review(attempt: Attempt): Promise<Verdict | undefined> {
  const { plan, journal } = attempt;
  const step = journal.steps.findLast(isReply);
  if (stopKindOf(step?.data?.stopReason) === 'paused') return undefined;
  const reply = step?.message as AssistantMessage;
  const phrases = plan.completionPhrases;
  const saysDone = phrases.length > 0 && reply.content.split('\n').some((line) => phrases.includes(line.trim()));

  if (reply.toolCalls && !plan.singleTurn && !saysDone) {
    if (plan.mode === 'code') return attempt.consult('review', 'round');
    return plan.stall && checkStall(journal.steps, plan.stall);
  }
  if (phrases.length > 0 && !saysDone) {
    // With no cap on rounds, the pace table is all that bounds a model that only talks.
    const pace = plan.mode === 'code' ? await attempt.consult('review', 'round') : undefined;
    const text = `Go on with the task. When it is done, write a line that is exactly: ${phrases[0]}`;
    return pace ?? { nudge: 'continue', text };
  }
  const objection = plan.uses.review ? await attempt.consult('review', reply.toolCalls ? 'last' : 'reply') : undefined;
  return objection ?? { end: { status: 'completed' } };
}
