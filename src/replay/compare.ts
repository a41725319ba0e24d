// Finds where a replay's steps differ from the recorded ones.
import type { AssistantMessage, Message } from '../core/messages.js';
import { argumentsOf, isReply, type Offer, type Step } from '../core/steps.js';
import type { RecordedTask, Recording } from '../ledger/recording.js';
import { callsIn, keyOf, type RecordedCall, signatureOf, wasCutShort } from './tasks.js';
import type { ReplayDifference } from './types.js';

type Finding = Pick<ReplayDifference, 'kind' | 'message' | 'before' | 'after'> & { at: Step | undefined };

/** A task's inputs and replies, which are what is compared. Retries, summaries and crash notices are left out. */
function courseOf({ steps }: RecordedTask): Step[] {
  const prompt = steps.find(({ label, kind }) => kind === 'input' && label === 'prompt');
  const isInput = (step: Step) => step.kind === 'input' && (step === prompt || !/^(prompt|notice)$/.test(step.label));
  return steps.filter((step) => isReply(step) || isInput(step));
}

function* offerChanges(was: Offer, now: Offer, at: Step): Generator<Finding> {
  if (was.model !== now.model)
    yield {
      kind: 'model',
      at,
      message: `The model is ${now.model}, and was ${was.model}.`,
      before: was.model,
      after: now.model,
    };
  if (was.system !== now.system) yield { kind: 'system_prompt', at, message: 'The system prompt has changed.' };
  const [before, after] = [was, now].map(({ tools }) => new Map(Object.entries(tools))) as [
    Map<string, string>,
    Map<string, string>,
  ];
  for (const name of new Set([...before.keys(), ...after.keys()])) {
    if (before.get(name) === after.get(name)) continue;
    const change = !after.has(name)
      ? 'has been removed'
      : before.has(name)
        ? 'has another schema or description'
        : 'is new';
    yield { kind: 'tools', at, message: `The tool ${name} ${change}.` };
  }
}

const textOf = (step: Step | undefined) => step?.message?.content;

function describe(step: Step): string {
  const { toolCalls } = step.message as AssistantMessage;
  if (step.kind === 'input') return `is given the message '${step.label}'`;
  return toolCalls ? `calls ${toolCalls.map(({ name }) => name).join(', ')}` : 'answers';
}

const shown = ({ toolCalls }: AssistantMessage) =>
  toolCalls?.map((call) => ({ name: call.name, args: argumentsOf(call) }));

function stepChange(was: Step | undefined, now: Step | undefined): Omit<Finding, 'at'> | undefined {
  const [before, after] = [was, now].map((step) => step && (shown(step.message as AssistantMessage) ?? textOf(step)));
  const actions = [was, now].map((step) => (step ? describe(step) : 'ends'));
  const [old, fresh] = [was, now].map((step) =>
    (step?.message as Message & AssistantMessage)?.toolCalls?.map(signatureOf).join(),
  );
  const kind = was?.kind === 'input' || now?.kind === 'input' ? 'input' : old === fresh ? 'reply' : 'tool_calls';
  if (actions[0] !== actions[1])
    return { kind, before, after, message: `The recording ${actions[0]}, and the replay ${actions[1]}.` };
  if (old !== fresh) return { kind, before, after, message: `The replay ${actions[1]} with other arguments.` };
  if (textOf(was) === textOf(now)) return undefined;
  const message = kind === 'input' ? `The message '${was?.label}' has other words.` : 'The reply has other words.';
  return { kind, message, before: textOf(was), after: textOf(now) };
}

function* callChanges(was: RecordedCall, now: RecordedCall | undefined, asksAlike: boolean): Generator<Finding> {
  const { step: at, toolCall } = was;
  // Something outside the task cut these short.
  if (!at?.message || at.data?.failure === 'cancelled') return;
  const isRefused = (call?: RecordedCall) =>
    call?.step?.data?.failure && !call.approval && /denied|unknown_tool|bad_arguments/.test(call.step.data.failure);
  if (asksAlike && Boolean(was.approval) !== Boolean(now?.approval) && !isRefused(was) && !isRefused(now))
    yield {
      kind: 'approval',
      at,
      message: `${toolCall.name} ${was.approval ? 'no longer needs' : 'now needs'} approval.`,
    };
  const [before, after] = [textOf(at), textOf(now?.step)];
  if (before !== after)
    yield { kind: 'tool_result', at, before, after, message: `${toolCall.name} gives the model another result.` };
}

export interface Terms {
  /** Whether the requests are meant to be the same. With live models, a change to them is the point. */
  offers: boolean;
  /** The engines whose edits needed no approval, because they had a copy. */
  isolated: ReadonlySet<string>;
}

function* taskChanges(was: RecordedTask, now: RecordedTask, terms: Terms): Generator<Finding> {
  const [recorded, replayed] = [courseOf(was), courseOf(now)];
  const [oldCalls, newCalls] = [callsIn(was), callsIn(now)];
  let offers: (Offer | undefined)[] = [];
  for (let index = 0; index < Math.max(recorded.length, replayed.length); index++) {
    const [before, after] = [recorded[index], replayed[index]];
    // A task that was cut short had not yet been told what it would have been told next.
    if (!before && wasCutShort(was)) break;
    offers = [before, after].map((step, side) => step?.data?.offer ?? offers[side]);
    const [oldOffer, newOffer] = offers;
    if (terms.offers && before && after && isReply(before) && isReply(after) && oldOffer && newOffer)
      yield* offerChanges(oldOffer, newOffer, before);
    const change = stepChange(before, after);
    if (change) yield { ...change, at: before ?? was.steps.at(-1) };
    // A difference in text alone does not stop the comparison. Other tool calls, or another kind of step, do.
    if (!before || !after || change?.kind === 'tool_calls' || before.kind !== after.kind) break;
    for (const [place, call] of (oldCalls.get(before) ?? []).entries())
      yield* callChanges(call, newCalls.get(after)?.[place], !terms.isolated.has(was.nodeId));
  }
  const at = was.steps.at(-1);
  if (wasCutShort(was)) return;
  if (was.status !== now.status) {
    const message = `The task ends ${now.status}, and had ended ${was.status}.${now.reason ? ` ${now.reason}` : ''}`;
    yield { kind: 'status', at, before: was.status, after: now.status, message };
  } else if (was.degraded !== now.degraded) {
    const [before, after] = [was.degraded ?? 'ok', now.degraded ?? 'ok'];
    yield { kind: 'outcome', at, before, after, message: `The outcome is ${after}, and was ${before}.` };
  }
}

export function differencesOf(before: Recording, after: Recording, terms: Terms): ReplayDifference[] {
  const replayed = new Map(after.tasks.map((task) => [keyOf(task), task]));
  const told = new Set<string>();
  const found = before.tasks.flatMap((task) => {
    const { nodeId: engineId, taskId } = task;
    const now = replayed.get(keyOf(task));
    // A child that is not started again shows as a difference in its parent.
    const findings = now ? [...taskChanges(task, now, terms)] : [];
    return findings.flatMap(({ at, ...finding }) => {
      // An engine's changed options are reported once, at its first request that has them.
      const once = /^(model|system_prompt|tools)$/.test(finding.kind) && engineId + finding.message;
      if (once && told.has(once)) return [];
      if (once) told.add(once);
      return { time: at?.endedAt ?? at?.beganAt ?? 0, difference: { ...finding, engineId, taskId, step: at?.n ?? 0 } };
    });
  });
  return found.sort((a, b) => a.time - b.time).map(({ difference }) => difference);
}
