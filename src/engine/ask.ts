import { hash } from 'node:crypto';
import type { Finding, Tally } from '../../machines/engine.js';
import type { AssistantMessage, ToolCall } from '../core/messages.js';
import type { Step } from '../core/steps.js';
import type { WireRequest } from '../models/protocol.js';
import { hasJsonModeBesideTools } from '../models/providers/dialects.js';
import { flawOf } from '../models/providers/stop-reasons.js';
import { inspectReply } from '../output/outcome.js';
import { asText } from './abridge.js';
import type { Attempt } from './attempt.js';
import { modelStep } from './model-step.js';
import { playReply } from './playback.js';

/** The ids that every provider accepts back. */
const LEGAL_CALL_ID = /^[\w-]{1,40}$/;

/** Asks the model for its next reply. */
export async function ask(attempt: Attempt, tally: Tally): Promise<Finding> {
  const { plan, journal, conversation, strategy } = attempt;
  if (attempt.announced <= journal.rounds) {
    const resumed = attempt.announced === 0 && attempt.recovered;
    attempt.announced = journal.rounds + 1;
    attempt.emit({ type: 'task_progressed', round: attempt.announced, maxRounds: plan.maxRounds });
    if (resumed) attempt.emit({ type: 'text_reset' });
  }

  attempt.endSummaryTurn();
  conversation.relieved = false;
  const answer =
    (plan.playback && (await playReply(attempt))) ??
    (await modelStep(attempt, tally, 'model', requestOf(attempt), conversation.tokens(strategy.overhead)));
  if ('type' in answer) return answer;
  const { step, reply } = answer;
  const { text, stopReason } = reply;
  if (reply.usage?.inputTokens) conversation.measured(reply.usage.contextTokens ?? reply.usage.inputTokens);

  const flaw = reply.refused ? 'refusal' : flawOf(stopReason, reply.toolCalls.length > 0);
  const cut = flaw === 'length';
  // Tool calls in a refused, filtered or malformed reply are not run.
  const calls =
    flaw && !cut && flaw !== 'paused' ? [] : plan.playback?.replies ? reply.toolCalls : strategy.callsIn(reply, cut);
  const toolCalls = calls.map((toolCall, index) => withUniqueId(attempt, step, toolCall, index));
  const message: AssistantMessage = { role: 'assistant', content: text };
  if (toolCalls.length > 0) message.toolCalls = toolCalls;
  if (reply.reasoning && !plan.uses.screen) message.reasoning = reply.reasoning;
  if (reply.providerData !== undefined) message.providerData = reply.providerData;

  const facts = { text, stopReason, refused: reply.refused, hasCalls: toolCalls.length > 0 };
  let degraded = flaw === 'paused' ? undefined : inspectReply(facts);
  if (!degraded && plan.uses.checkOutcome) {
    // The reply is paid for, so it is kept even if an interrupt cuts the checks short.
    degraded = await attempt.consult('checkOutcome', { kind: 'model', text, stopReason }).catch(() => undefined);
  }
  const data = { stopReason: stopReason ?? undefined, failure: cut ? 'length' : undefined, offer: attempt.offer };
  attempt.offer = undefined;
  const finished = answer.finish({ message, degraded, data }, { isRound: toolCalls.length === 0 });

  if (toolCalls.length > 0) journal.openReply = finished;
  else conversation.add(plan.taskId, [message]);
  return { type: 'replied', hasCalls: toolCalls.length > 0 };
}

function requestOf({
  plan,
  journal,
  conversation,
  strategy,
  reminder,
  target,
  textOnly,
}: Attempt): Omit<WireRequest, 'streaming'> {
  const { tools } = strategy;
  const view = conversation.messages(plan.taskId, plan.prompt, reminder?.message);
  const toolChoice = journal.rounds === 0 ? plan.toolChoice : undefined;
  return {
    messages: strategy.present(textOnly?.has(target) ? view.map(asText) : view),
    tools,
    followsReply: journal.rounds > 0,
    toolChoice,
    output: plan.output && (tools.length === 0 || hasJsonModeBesideTools(target.model)) ? plan.output : undefined,
  };
}

/** Providers send ids that are empty, too long or used before. Nine letters and digits suit even the strictest. */
function withUniqueId(attempt: Attempt, step: Step, toolCall: ToolCall, index: number): ToolCall {
  if (LEGAL_CALL_ID.test(toolCall.id) && attempt.conversation.claimCallId(toolCall.id)) return toolCall;
  const digest = hash('sha256', `${attempt.plan.engineId}\n${step.n}\n${index}`, 'base64');
  return { ...toolCall, id: digest.replace(/[^A-Za-z0-9]/g, '').slice(0, 9) };
}
