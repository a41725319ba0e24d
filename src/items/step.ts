// Decides whether a step returns its recorded result, runs again, or is refused.

import { randomUUID } from 'node:crypto';
import { describeError, RookeryError, reviveError } from '../core/errors.js';
import { digest } from './digest.js';
import { hindered } from './ending.js';
import { type Executed, execute } from './execute.js';
import { type Entry, isSettled } from './journal.js';
import { NOT_STARTED, type Plan } from './plan.js';
import { type Scope, scopes } from './running.js';

/** Far more than an item that means to end will take. */
const DEFAULT_MAX_STEPS = 10_000;

/** A step that kills its process would otherwise do so for ever. High, since the steps beside it are cut short too. */
const MAX_CRASHES = 10;

/** Resolves with the value as it is stored. */
export function runStep(scope: Scope, plan: Plan): Promise<unknown> {
  return plan.terms && scope.readings ? report(scope, plan) : replayOrRun(scope, plan);
}

/** A step for the user's code, which may await it late or never: an item's ending rejects it, and must end no process. */
export function offerStep<T>(scope: Scope, planned: () => Plan): Promise<T> {
  const step = new Promise<T>((resolve) =>
    resolve(runStep(scope, { ...planned(), branch: scopes.branchIn(scope) }) as Promise<T>),
  );
  step.catch(() => {});
  return step;
}

/** Makes a provider call on behalf of the model step around it. */
async function report(scope: Scope, plan: Plan): Promise<unknown> {
  const { item, readings = [] } = scope;
  if (item.signal.aborted) return item.refuse(scope);
  const before = readings.length;
  try {
    const { value, reading } = await plan.perform({ signal: item.signal, idempotencyKey: randomUUID() });
    if (reading && (plan.request || readings.length === before)) readings.push(reading);
    return value;
  } catch (error) {
    if (item.pauseIfOutOfCredit(describeError(error))) return item.refuse(scope);
    throw error;
  }
}

const nameOf = (plan: Plan) => plan.request ?? `${plan.terms ? 'model' : plan.waits ? 'wait' : 'code'} ${plan.label}`;
const keyOf = (scope: Scope, name: string, ordinal: number) => digest(`${scope.key} ${ordinal} ${name}`);

function nextKey(scope: Scope, plan: Plan): string {
  const name = nameOf(plan);
  for (;;) {
    const ordinal = scope.uses.get(name) ?? 0;
    scope.uses.set(name, ordinal + 1);
    const key = keyOf(scope, name, ordinal);
    scope.item.order.asked(key);
    const known = scope.item.record.journal.get(key);
    // The SDK's failed tries of a request are passed over, in favour of the one that worked.
    if (!plan.request || !known || known.status === 'done') return key;
  }
}

/** Whether branches that share a label have come in another order. A label that is used once may move freely. */
function isOutOfOrder(scope: Scope, plan: Plan, known: Entry | undefined): boolean {
  const name = nameOf(plan);
  const recorded = known?.data.notes.branch;
  if (recorded && plan.branch && recorded !== plan.branch) scope.moved = (scope.moved ?? new Set()).add(name);
  if (!scope.moved?.has(name)) return false;
  return scope.uses.get(name) !== 1 || scope.item.record.journal.has(keyOf(scope, name, 1));
}

async function replayOrRun(scope: Scope, plan: Plan): Promise<unknown> {
  const { item } = scope;
  const key = nextKey(scope, plan);
  const known = item.record.journal.get(key);
  if (isOutOfOrder(scope, plan, known)) {
    const message = `Concurrent branches reached their "${plan.label}" steps in another order than before, so they would get each other's values. Give each branch a label of its own.`;
    item.abort(hindered(new RookeryError('replay_diverged', message)));
    return item.refuse(scope);
  }
  const isReplayed = known !== undefined && isSettled(known);
  // The steps of an item that ended in an earlier run can still be read.
  if (item.closing.aborted && !(isReplayed && item.record.ending)) return item.refuse(scope);

  const executed: Executed | undefined = isReplayed ? { entry: known } : await runAnew(scope, plan, key, known);
  const place = executed?.entry.data.notes.place;
  if (!executed || place === undefined) return item.refuse(scope);
  await item.order.wait(place);
  const { error, notes } = executed.entry.data;
  if (error) throw 'thrown' in executed ? executed.thrown : reviveError(error);
  return notes.value;
}

async function runAnew(scope: Scope, plan: Plan, key: string, known: Entry | undefined): Promise<Executed | undefined> {
  const { item } = scope;
  const { record } = item;
  const { maxSteps = DEFAULT_MAX_STEPS } = item.settings;
  const held = item.holdBack(scope);
  if (held) await held;
  item.task.checkClock();
  if (!known && record.journal.size >= maxSteps) {
    item.end({
      status: 'max_steps',
      reason: `The step "${plan.label}" would exceed the limit of ${maxSteps} steps. Raise maxSteps to continue.`,
    });
  }
  if (item.closing.aborted) return undefined;

  const isUnsafe = plan.replay === 'unsafe';
  const crashes = known?.status === 'begun' && !plan.waits ? (known.data.notes.crashes ?? 0) + 1 : 0;
  const begun: Entry = {
    n: known?.status === 'begun' ? known.n : ++record.last,
    kind: plan.terms ? 'model' : 'code',
    label: plan.label,
    status: 'begun',
    attempt: (known?.attempt ?? 0) + 1,
    beganAt: Date.now(),
    data: {
      notes: {
        key,
        idempotencyKey: known?.data.notes.idempotencyKey ?? randomUUID(),
        after: item.order.seen,
        ...(scope.key && { parent: scope.key }),
        ...(plan.branch && { branch: plan.branch }),
        ...(crashes > 0 && { crashes }),
        ...(isUnsafe && { unsafe: true }),
        ...(plan.request && { request: true }),
      },
    },
  };
  record.journal.set(key, begun);
  let allowed = plan;
  if (isUnsafe && known && mayHaveActed(known))
    allowed = withUnknownOutcome(plan, `The unsafe step "${plan.label}" has been started before`);
  else if (crashes >= MAX_CRASHES && !plan.terms)
    allowed = withUnknownOutcome(plan, `The step "${plan.label}" was interrupted by ${crashes} crashes in a row`);
  try {
    return await item.track(execute(scope, allowed, begun), isUnsafe || plan.terms !== undefined);
  } catch (error) {
    item.abort(hindered(error));
    return undefined;
  }
}

/** False only for a try that never started, or whose own code said that it failed. */
function mayHaveActed({ data: { error, failure, notes } }: Entry): boolean {
  if (failure === NOT_STARTED) return false;
  return notes.place === undefined || error?.code === 'outcome_unknown' || error?.code === 'unstorable_value';
}

function withUnknownOutcome(plan: Plan, why: string): Plan {
  const message = `${why}, and may or may not have taken effect.`;
  return { ...plan, mayHaveActed: true, perform: () => Promise.reject(new RookeryError('outcome_unknown', message)) };
}
