// One step of an item: replayed from the journal, or else begun, performed and finished.
import { randomUUID } from 'node:crypto';
import { abortable } from '../core/async.js';
import { describeError, RookeryError, reviveError } from '../core/errors.js';
import type { Json } from '../core/messages.js';
import { beginWithinBudget } from '../ledger/reserve.js';
import { classify } from '../models/errors.js';
import { Bill, type Terms } from './bill.js';
import { hindered } from './ending.js';
import type { Entry } from './journal.js';
import { inspectReading, type Reading } from './reading.js';
import type { RunningItem } from './running.js';
import { type Scope, within } from './scope.js';
import type { StepContext, StepOptions } from './types.js';
import { digest, storable } from './values.js';

/** Far more than an item that means to end will take. */
const DEFAULT_MAX_STEPS = 10_000;

export interface Performed {
  value: unknown;
  /** For a model step, what the value says of the call. */
  reading?: Reading;
  partial?: true;
}

export interface Plan extends StepOptions {
  label: string;
  /** Makes it a model step. */
  terms?: Terms;
  /** An instrumented request's content, by which it is known instead of by its label. */
  request?: string;
  /** `bounded` says that a budget is relying on the limits in `terms`. */
  perform(context: StepContext, bounded: boolean): Promise<Performed>;
}

type Attempt = Performed | { thrown: unknown };

/** Resolves with the value as it is stored. The item's ending is in its result, so this need not be awaited. */
export function runStep(scope: Scope, plan: Plan): Promise<unknown> {
  const step = plan.terms && scope.readings ? report(scope, plan) : replayOrRun(scope, plan);
  step.catch(() => {});
  return step;
}

/** Makes a provider call on behalf of the model step around it. */
async function report(scope: Scope, plan: Plan): Promise<unknown> {
  const { item, readings = [] } = scope;
  if (item.signal.aborted) return item.refuse(scope);
  const before = readings.length;
  const { value, reading } = await plan.perform({ signal: item.signal, idempotencyKey: randomUUID() }, false);
  if (reading && (plan.request || readings.length === before)) readings.push(reading);
  return value;
}

function nextKey(scope: Scope, plan: Plan): string {
  const name = plan.request ?? `${plan.terms ? 'model' : 'code'} ${plan.label}`;
  for (;;) {
    const ordinal = scope.uses.get(name) ?? 0;
    scope.uses.set(name, ordinal + 1);
    const key = digest(`${scope.key} ${ordinal} ${name}`);
    const known = scope.item.record.journal.get(key);
    // The SDK's failed tries of a request are passed over, in favour of the one that worked.
    if (!plan.request || !known || known.status === 'done') return key;
  }
}

async function replayOrRun(scope: Scope, plan: Plan): Promise<unknown> {
  const { item } = scope;
  const key = nextKey(scope, plan);
  const known = item.record.journal.get(key);
  const isSettled = known?.data.notes.place !== undefined && !known.data.notes.again;
  // The steps of an item that ended in an earlier run can still be read.
  if (item.closing.aborted && !(isSettled && item.record.ending)) return item.refuse(scope);

  const { entry, attempt } = isSettled ? { entry: known } : await runAnew(scope, plan, key, known);
  const { place, value } = entry?.data.notes ?? {};
  if (place === undefined) return item.refuse(scope);
  await item.turns.wait(place);
  if (attempt && 'thrown' in attempt) throw attempt.thrown;
  if (entry?.data.error) throw reviveError(entry.data.error);
  return value;
}

/** Gives no entry, or one with no place, if the item's ending got in the way. */
async function runAnew(
  scope: Scope,
  plan: Plan,
  key: string,
  known: Entry | undefined,
): Promise<{ entry?: Entry; attempt?: Attempt }> {
  const { item } = scope;
  const { record } = item;
  const { maxSteps = DEFAULT_MAX_STEPS } = item.settings;
  item.checkClock();
  if (!known && record.journal.size >= maxSteps) {
    item.end({ status: 'max_steps', reason: `The step "${plan.label}" would pass the limit of ${maxSteps} steps.` });
  }
  if (item.closing.aborted) return {};

  const isUnsafe = plan.replay === 'unsafe';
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
        after: item.turns.seen,
        ...(scope.key && { parent: scope.key }),
        ...(isUnsafe && { unsafe: true }),
        ...(plan.request && { request: true }),
      },
    },
  };
  record.journal.set(key, begun);
  const mayHaveActed = known && (known.data.notes.place === undefined || known.data.error?.code === 'outcome_unknown');
  try {
    return await item.track(
      execute(scope, isUnsafe && mayHaveActed ? unknown(plan) : plan, begun),
      isUnsafe || !!plan.terms,
    );
  } catch (error) {
    item.abort(hindered(error));
    return {};
  }
}

function unknown(plan: Plan): Plan {
  const message = `The unsafe step "${plan.label}" was interrupted, and may or may not have taken effect.`;
  return { ...plan, perform: () => Promise.reject(new RookeryError('outcome_unknown', message)) };
}

/** Rejects only for a fault that is not the step's own. */
async function execute(outer: Scope, plan: Plan, begun: Entry): Promise<{ entry?: Entry; attempt?: Attempt }> {
  const { item } = outer;
  const bill = plan.terms && (await Bill.for(plan.terms, item.settings.pricingMap));
  if (!(await begin(item, begun, bill))) return {};

  const controller = new AbortController();
  const stop = () => controller.abort(item.closing.reason);
  const interrupt = () => {
    stop();
    outer.interrupt?.();
  };
  const scope: Scope = {
    item,
    key: begun.data.notes.key,
    uses: new Map(),
    interrupt,
    readings: bill ? [] : outer.readings,
  };
  const { timeoutMs = item.settings.stepTimeoutMs } = plan;
  const reason = `The step "${plan.label}" passed its limit of ${timeoutMs} ms.`;
  const timer = timeoutMs && setTimeout(() => item.abort({ status: 'step_timeout', reason }), timeoutMs);
  item.signal.addEventListener('abort', stop);

  const isTooLate = item.signal.aborted;
  let attempt: Attempt;
  const readings = bill ? (scope.readings as Reading[]) : [];
  try {
    if (isTooLate) throw new RookeryError('unsent', 'The item ended before this step could start.');
    const context = { signal: controller.signal, idempotencyKey: begun.data.notes.idempotencyKey };
    const performed = await abortable(
      within(scope, () => plan.perform(context, !!bill?.hold.bounded)),
      controller.signal,
    );
    if (performed.reading && readings.length === 0) readings.push(performed.reading);
    attempt = { ...performed, value: storable(performed.value, `The value of the step "${plan.label}"`) };
  } catch (thrown) {
    attempt = { thrown };
  }
  clearTimeout(timer);
  item.signal.removeEventListener('abort', stop);

  const entry = await conclude(item, plan, begun, attempt, readings, bill);
  const { error, notes } = entry.data;
  if (bill && error && classify(error).code === 'credit_exhausted') {
    item.end({ status: 'credit_exhausted', reason: error.message });
  } else if (isTooLate) Object.assign(notes, { place: undefined });
  else if (!error || !controller.signal.aborted) notes.place = item.turns.next();

  item.record.journal.set(notes.key, entry);
  await Promise.all([item.ledger.call('finish', { ...item.record.task, step: entry }, item.share.fence), item.save()]);
  return { entry: structuredClone(entry), attempt };
}

/** Whether the step was begun. If not, the item has ended. */
async function begin(item: RunningItem, step: Entry, bill: Bill | undefined): Promise<boolean> {
  const { ledger, record, share, closing } = item;
  const onWait = () => {};
  while (!closing.aborted) {
    const refusal = await beginWithinBudget(ledger, { ...record.task, step, hold: bill?.hold }, share.fence, {
      signal: closing,
      onWait,
    }).catch((error) => {
      if (error !== closing.reason) throw error;
      return null;
    });
    if (refusal === undefined) return true;
    const ending = refusal && bill?.answer(refusal, step.label);
    if (ending) item.end({ status: 'budget_exceeded', reason: ending.reason });
  }
  return false;
}

async function conclude(
  item: RunningItem,
  plan: Plan,
  begun: Entry,
  attempt: Attempt,
  readings: readonly Reading[],
  bill: Bill | undefined,
): Promise<Entry> {
  const reading = readings.at(-1);
  const model = reading?.model ?? plan.terms?.model;
  const notes = { ...begun.data.notes, ...(model && { model }) };
  const data = { notes, ...(reading?.stopReason && { stopReason: reading.stopReason }) };
  const ended = { ...begun, endedAt: Date.now() };
  if ('thrown' in attempt) {
    const error = describeError(attempt.thrown);
    return { ...ended, status: 'failed', usage: await bill?.charge(readings, error), data: { ...data, error } };
  }

  const value = attempt.value as Json | undefined;
  Object.assign(notes, value !== undefined && { value }, attempt.partial && { partial: true });
  const degraded = attempt.partial ? undefined : await judge(item, plan, value, reading);
  return { ...ended, status: 'done', usage: await bill?.charge(readings), degraded, data };
}

async function judge(item: RunningItem, plan: Plan, value: unknown, reading?: Reading): Promise<string | undefined> {
  if (reading) {
    const { text, stopReason } = reading;
    return (
      inspectReading(reading) ?? item.runChecks({ kind: 'model', text, stopReason, ...(!plan.request && { value }) })
    );
  }
  const text = typeof value === 'string' ? value : undefined;
  return item.inspectValue(value, plan.allowEmpty) ?? item.runChecks({ kind: 'step', text, value });
}
