import type { Finding } from '../../machines/engine.js';
import { checkStall } from '../code/stall.js';
import type { AssistantMessage } from '../core/messages.js';
import { unreported } from '../core/reports.js';
import type { Verdict } from '../core/steps.js';
import { isReply } from '../core/steps.js';
import { stopKindOf } from '../models/providers/stop-reasons.js';
import type { Attempt } from './attempt.js';
import { playCues } from './playback.js';

/** Judges the latest reply and its actions. */
export async function judge(attempt: Attempt): Promise<Finding> {
  const verdict = attempt.ending ? undefined : await review(attempt);
  if (!verdict || 'nudge' in verdict) {
    attempt.nudge = verdict;
    return { type: 'judged', steered: false, handedOff: attempt.handedOff };
  }
  const mayAnswer = verdict.end.status === 'completed' && hasRoundsLeft(attempt, 1);
  // The notification of a steering message may lag, so the ledger is asked.
  return {
    type: 'judged',
    ending: verdict.end,
    steered: mayAnswer && ((await attempt.takeMail()) || playCues(attempt, true)),
    handedOff: attempt.handedOff,
  };
}

function hasRoundsLeft({ plan, rounds }: Attempt, needed: number): boolean {
  return plan.maxRounds === 0 || rounds + needed <= plan.maxRounds;
}

/** A final reply stops the model's background agents, so it is told once, if it has a round to wait and one to answer. */
function remind(attempt: Attempt): Verdict | undefined {
  const { steps } = attempt.journal;
  const ids = unreported(steps);
  if (ids.length === 0 || !hasRoundsLeft(attempt, 2)) return undefined;
  if (steps.some(({ kind, label }) => kind === 'input' && label === 'agents')) return undefined;
  const text = `You have no report yet from ${ids.join(', ')}, and your final reply ends their work. Call wait_for_agents, or stop_agent for any that you no longer need. Then give your whole answer.`;
  return { nudge: 'agents', text };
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
  const reminder = remind(attempt);
  if (reminder) return reminder;
  const objection = plan.uses.review ? await attempt.consult('review', reply.toolCalls ? 'last' : 'reply') : undefined;
  return objection ?? { end: { status: 'completed' } };
}
