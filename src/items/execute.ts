// One try of a step: recorded as begun before its effect, and as finished before anything depends on it.

import { abortable } from '../core/async.js';
import { deadline } from '../core/awake.js';
import { describeError, type ErrorInfo, RookeryError } from '../core/errors.js';
import type { Json } from '../core/messages.js';
import { CANCELLED } from '../core/result.js';
import { storable } from '../core/storable.js';
import { tokensOf } from '../core/usage.js';
import { classify, retryDelay, setbackOf } from '../models/errors.js';
import { stopKindOf } from '../models/providers/stop-reasons.js';
import { eventsOf } from '../task/audience.js';
import { Bill, type Receipt } from '../task/bill.js';
import type { Limiter, Slot } from '../task/limiter.js';
import { reserve } from '../task/reserve.js';
import type { Entry } from './journal.js';
import { NOT_STARTED, type Plan } from './plan.js';
import { inspectReading, type Reading } from './reading.js';
import type { RunningItem, Scope } from './running.js';

/** How long a provider is left alone after a 429 that names no time. */
const PAUSE_MS = 500;

export interface Executed {
  entry: Entry;
  /** The step's own error, which the entry only describes. */
  thrown?: unknown;
}

/** `readings` are the provider calls that the step pays for. */
type Try = { readings: Reading[] } & (
  | { value: Json | undefined; partial?: true }
  | { thrown: unknown; failure?: typeof NOT_STARTED | 'aborted' | 'cancelled' | 'budget' }
);

/** Returns `undefined` if the item ended before the step was begun. Rejects only for a fault that is not the step's own. */
export async function execute(scope: Scope, plan: Plan, begun: Entry): Promise<Executed | undefined> {
  const { item } = scope;
  const bill = plan.terms && (await Bill.for(plan.terms, item.settings.pricingMap));
  const limiter = plan.terms && item.services.limiters.for(plan.terms.model);
  const slot = limiter?.acquire(plan.terms?.likelyInputTokens ?? 0, plan.resend?.tries);
  let attempt: Try | undefined;
  try {
    if (!(await begin(item, plan, begun, bill, slot))) return undefined;
    item.emit({ type: 'step_start', step: begun.n, label: begun.label });
    attempt = await perform(scope, plan, begun, bill?.limit);
    if (limiter) tellLimiter(limiter, slot, plan, attempt);
  } finally {
    const usage = attempt?.readings.at(-1)?.usage;
    slot?.release(usage && tokensOf(usage));
    if (!attempt) item.show(begun.n);
  }
  if (plan.waits && 'failure' in attempt && item.task.ending?.waitsFor) return undefined;
  return finish(item, plan, begun, attempt, bill);
}

function tellLimiter(limiter: Limiter, slot: Slot | undefined, { resend }: Plan, attempt: Try): void {
  if ('thrown' in attempt) {
    const fault = classify(attempt.thrown);
    const setback = setbackOf(fault, fault.cause, retryDelay(fault, 1, PAUSE_MS));
    if (setback && limiter.failed(setback, resend?.tries ?? {}, slot)) resend?.after(fault);
  } else limiter.answered();
}

/** Whether the step was begun. If not, the item has ended. */
async function begin(
  item: RunningItem,
  { resend }: Plan,
  step: Entry,
  bill: Bill | undefined,
  slot: Slot | undefined,
): Promise<boolean> {
  const { services, record, share, closing: signal } = item;
  const args = { ...record.task, step, accounts: item.customer.accounts };
  try {
    if (slot && !slot.isGranted()) {
      item.show(step.n, 'limiter');
      await abortable(resend ? Promise.race([slot.granted, resend.abandoned]) : slot.granted, signal);
    }
    signal.throwIfAborted();
    item.show(step.n, bill ? 'model' : 'tool');
    if (!bill) {
      const refused = await services.ledger.call('begin', args, share.fence);
      if (refused) item.abort(CANCELLED);
      return !refused;
    }
    let waited = false;
    const onWait = () => {
      waited = true;
      item.show(step.n, 'budget');
    };
    const pause = await reserve(services.ledger, args, bill, { fence: share.fence, signal, onWait });
    if (pause?.status === 'cancelled') item.abort(pause);
    else if (pause) item.end(pause);
    else if (waited) item.show(step.n, 'model');
    return !pause;
  } catch (error) {
    if (error !== signal.reason) throw error;
    return false;
  }
}

async function finish(item: RunningItem, plan: Plan, begun: Entry, tried: Try, bill?: Bill): Promise<Executed> {
  const cut = stopKindOf(tried.readings.at(-1)?.stopReason) === 'length' && bill?.pauseIfCut();
  if (cut) item.end(cut);
  const attempt: Try = cut ? { readings: tried.readings, thrown: item.closing.reason, failure: 'budget' } : tried;
  const entry = await conclude(item, plan, begun, attempt, bill);
  if (bill?.overrun) entry.data.overrun = bill.overrun;
  const { error, failure, notes } = entry.data;
  const isHeld = bill && error && item.pauseIfOutOfCredit(error);
  if (!isHeld && !failure) notes.place = item.order.next();

  const { turns, system } = plan.asked?.() ?? {};
  if (turns) Object.assign(notes, { asked: turns, system: system?.digest });
  // It shares the step's commit, and if the ledger is broken, that will say so.
  if (system)
    item.services.ledger.call('keepPrompt', { nodeId: item.nodeId, ...system }, item.share.fence).catch(() => {});

  item.record.journal.set(notes.key, entry);
  item.show(entry.n);
  const finished = item.services.ledger.call('finish', { ...item.record.task, step: entry }, item.share.fence);
  await Promise.all([finished, item.task.save()]);
  item.trace?.record(entry, plan.traced);
  const { n: step, label, beganAt, endedAt = beganAt } = entry;
  item.emit({ type: 'step_end', step, label, durationMs: endedAt - beganAt, ...(error && { error }) });
  for (const event of eventsOf(entry)) item.emit(event);
  return { entry, ...('thrown' in attempt && { thrown: attempt.thrown }) };
}

async function perform(outer: Scope, plan: Plan, begun: Entry, limit: number | undefined): Promise<Try> {
  const { item } = outer;
  const readings: Reading[] = [];
  if (item.signal.aborted && !plan.mayHaveActed) {
    const thrown = new RookeryError(NOT_STARTED, 'The item ended before this step could start.');
    return { readings, thrown, failure: NOT_STARTED };
  }

  const controller = new AbortController();
  const { signal } = controller;
  const stop = () => controller.abort(item.closing.reason);
  const { key, idempotencyKey } = begun.data.notes;
  const scope: Scope = {
    item,
    key,
    uses: new Map(),
    readings: plan.terms ? readings : outer.readings,
    interrupt() {
      stop();
      outer.interrupt?.();
    },
  };
  const { timeoutMs = plan.waits ? undefined : item.settings.timeouts?.stepMs } = plan;
  const reason = `The step "${plan.label}" did not finish within its limit of ${timeoutMs} ms.`;
  const timer = timeoutMs && deadline(timeoutMs, () => item.abort({ status: 'step_timeout', reason }));
  item.signal.addEventListener('abort', stop);
  try {
    const work = item.within(scope, () => plan.perform({ signal, idempotencyKey }, limit, begun.n));
    const { value, reading, partial } = await abortable(work, signal);
    if (reading && readings.length === 0) readings.push(reading);
    return { readings, value: storable(value, `The value of the step "${plan.label}"`), partial };
  } catch (thrown) {
    // The same failure codes as an engine's model calls and tool calls.
    return { readings, thrown, ...(signal.aborted && { failure: plan.terms ? 'aborted' : 'cancelled' }) };
  } finally {
    if (timer) timer.clear();
    item.signal.removeEventListener('abort', stop);
  }
}

async function conclude(item: RunningItem, plan: Plan, begun: Entry, attempt: Try, bill?: Bill): Promise<Entry> {
  const reading = attempt.readings.at(-1);
  const ended = { ...begun, endedAt: Date.now() };
  const notes = { ...begun.data.notes, model: reading?.model ?? plan.terms?.model?.name };
  const stopReason = reading?.stopReason ?? undefined;
  if ('thrown' in attempt) {
    const error = describeError(attempt.thrown);
    const usage = wasFree(attempt, error) ? undefined : await bill?.charge(receiptsOf(attempt));
    return { ...ended, status: 'failed', usage, data: { notes, stopReason, error, failure: attempt.failure } };
  }
  const { value, partial } = attempt;
  return {
    ...ended,
    status: 'done',
    usage: await bill?.charge(receiptsOf(attempt)),
    degraded: partial || plan.waits ? undefined : await judge(item, plan, value, reading),
    data: { notes: { ...notes, value, partial }, stopReason },
  };
}

function wasFree({ readings }: Try, error: ErrorInfo): boolean {
  return readings.length === 0 && (error.code === NOT_STARTED || !classify(error).billed);
}

function receiptsOf({ readings }: Try): Receipt[] {
  const receipts = readings.map(({ usage, model, text }) => ({ usage, model, characters: text.length }));
  return receipts.length > 0 ? receipts : [{ characters: 0 }];
}

async function judge(item: RunningItem, plan: Plan, value: unknown, reading?: Reading): Promise<string | undefined> {
  if (!reading) return item.judge('step', value, plan.allowEmpty);
  const { text, stopReason, other } = reading;
  const subject = { kind: 'model', text, stopReason, value: plan.request ? other?.value : value } as const;
  return inspectReading(reading) ?? item.runChecks(subject);
}
