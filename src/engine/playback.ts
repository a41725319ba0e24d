// In a replay: what the host takes from the recording.
import type { Finding } from '../../machines/engine.js';
import type { AssistantMessage, UserMessage } from '../core/messages.js';
import type { Step } from '../core/steps.js';
import type { Attempt } from './attempt.js';
import type { Answer } from './model-step.js';

function summarise({ conversation, journal }: Attempt, { label, message, usage, degraded, data }: Step): void {
  // In a shared conversation the rounds may have come in another order.
  const newest = conversation.rounds.at(-2)?.position ?? -1;
  const through = Math.max(conversation.through, Math.min(data?.summary?.through ?? newest, newest));
  const summary = message && conversation.summarise(message, through);
  journal.finish(journal.newStep('summary', label), { message, usage, degraded, data: { summary, cued: true } });
}

/**
 * Plays the cues that are due, and says whether one was a steering message. A task that is `finishing` sooner than the
 * recorded one did still gets the next of those, since the person would have sent it all the same.
 */
export function playCues(attempt: Attempt, finishing = false): boolean {
  const { plan, journal, conversation } = attempt;
  const cues = plan.playback?.cues ?? [];
  const next = finishing ? cues.find(({ step }) => step.kind === 'input') : { after: journal.rounds };
  const later = cues.findIndex(({ after }) => after > Math.max(journal.rounds, next?.after ?? 0));
  const due = next ? cues.splice(0, later < 0 ? cues.length : later) : [];
  for (const { step } of due) {
    if (step.kind === 'summary') summarise(attempt, step);
    else {
      const message = step.message as UserMessage;
      journal.finish(journal.newStep('input', step.label), { message, data: { cued: true } }, { isRound: true });
      conversation.add(plan.taskId, [message]);
    }
  }
  return due.some(({ step }) => step.kind === 'input');
}

/** The recorded reply, or how the task ends without one. Returns `undefined` if the model is to be asked. */
export async function playReply(attempt: Attempt): Promise<Answer | Finding | undefined> {
  const { plan, journal } = attempt;
  const { replies, stop } = plan.playback ?? {};
  if (stop && journal.rounds >= stop.after) return { type: 'played_out', ending: stop.ending };
  const recorded = replies?.[journal.rounds];
  if (!recorded) return undefined;
  const { content: text, reasoning = '', toolCalls = [] } = recorded.message as AssistantMessage;
  const screened = plan.uses.screen ? await attempt.ask('screen', text) : undefined;
  if (screened && 'blocked' in screened) return { type: 'blocked', label: screened.blocked };
  const { label, usage, degraded, data } = recorded;
  const step = journal.newStep('model', label);
  return {
    step,
    reply: { text, reasoning, toolCalls, usage, stopReason: data?.stopReason ?? null, refused: degraded === 'refusal' },
    finish: (fields, also) => journal.finish(step, { ...fields, usage }, also),
  };
}
