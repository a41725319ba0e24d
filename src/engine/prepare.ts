import type { Finding, Tally } from '../../machines/engine.js';
import { abortable } from '../core/async.js';
import { discover } from '../models/discovery.js';
import type { Attempt } from './attempt.js';
import { isCrowded } from './compact.js';
import { isCuttable } from './cut.js';
import { playCues } from './playback.js';
import { reminderOf } from './reminder.js';

/** Brings the conversation up to date for the next request, and measures it. */
export async function prepare(attempt: Attempt, { overflows }: Tally): Promise<Finding> {
  const { plan, conversation, nudge } = attempt;
  if (nudge) attempt.say(nudge.nudge, { role: 'user', content: nudge.text });
  attempt.nudge = undefined;
  if (plan.uses.shouldStop && attempt.announced <= attempt.rounds && (await attempt.consult('shouldStop')))
    return { type: 'prepared', stopAsked: true, tokens: 0, crowded: false, overfull: false, cuttable: false };

  if (attempt.overtaken && attempt.hasMail) await attempt.takeOverdueMail();
  // The model would otherwise take the other task's end for the place to go on from.
  if (attempt.overtaken) attempt.say('prompt', plan.prompt);
  attempt.overtaken = false;
  if (attempt.hasMail) await attempt.takeMail();
  if (conversation.stale) await conversation.refresh();
  if (plan.playback && playCues(attempt) && conversation.stale) await conversation.refresh();
  conversation.ageAttachments(plan.taskId);
  const { summary } = conversation;
  if (summary !== attempt.reminder?.summary) attempt.reminder = { summary, message: await reminderOf(attempt) };
  const { model } = attempt.target;
  const found = model.api && !model.contextWindow && discover(model);
  attempt.window = found ? (await abortable(found, attempt.signal)).contextWindow : model.contextWindow;
  const tokens = conversation.tokens(attempt.strategy.overhead);
  const overfull = tokens > (attempt.window ?? tokens);
  const cuttable = (overfull || overflows > 0) && isCuttable(attempt, tokens);
  return { type: 'prepared', stopAsked: false, tokens, crowded: isCrowded(attempt, tokens), overfull, cuttable };
}
