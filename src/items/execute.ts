// One try of a step: recorded as begun before its effect, and as finished before anything depends on it.
import { abortable } from '../core/async.js';
import { describeError, type ErrorInfo, RookeryError } from '../core/errors.js';
import type { Json } from '../core/messages.js';
import type { Wait } from '../ledger/protocol.js';
import { classify } from '../models/errors.js';
import { stopKindOf } from '../models/providers/stop-reasons.js';
import { Bill, type Receipt } from '../task/bill.js';
import { reserve } from '../task/reserve.js';
import type { Entry } from './journal.js';
import { NOT_STARTED, type Plan } from './plan.js';
import { inspectReading, type Reading } from './reading.js';
import type { RunningItem } from './running.js';
import { type Scope, within } from './scope.js';
import { storable } from './values.js';

export interface Executed {
  entry: Entry;
  /** The step's own error, which the entry only describes. */
  thrown?: unknown;
}

/** `readings` are the provider calls that the step pays for. */
type Attempt = { readings: Reading[] } & (
  | { value: Json | undefined; partial?: true }
  | { thrown: unknown; failure?: typeof NOT_STARTED | 'aborted' | 'cancelled' | 'budget' }
);

/** Gives nothing if the item ended before the step was begun. Rejects only for a fault that is not the step's own. */
export async function execute(scope: Scope, plan: Plan, begun: Entry): Promise<Executed | undefined> {
  const { item } = scope;
  const bill = plan.terms && (await Bill.for(plan.terms, item.settings.pricingMap));
  if (!(await begin(item, begun, bill))) return undefined;

  let attempt = await perform(scope, plan, begun, bill?.limit);
  const cut = stopKindOf(attempt.readings.at(-1)?.stopReason) === 'length' && bill?.pauseIfCut();
  if (cut) {
    item.end({ status: 'budget_exceeded', reason: cut.reason });
    attempt = { readings: attempt.readings, thrown: item.closing.reason, failure: 'budget' };
  }
  const entry = await conclude(item, plan, begun, attempt, bill);
  if (bill?.overrun) entry.data.overrun = bill.overrun;
  const { error, failure, notes } = entry.data;
  const isHeld = bill && error && item.pauseIfOutOfCredit(error);
  if (!isHeld && !failure) notes.place = item.order.next();

  item.record.journal.set(notes.key, entry);
  await Promise.all([item.ledger.call('finish', { ...item.record.task, step: entry }, item.share.fence), item.save()]);
  return { entry, ...('thrown' in attempt && { thrown: attempt.thrown }) };
}

/** Whether the step was begun. If not, the item has ended. */
async function begin(item: RunningItem, step: Entry, bill: Bill | undefined): Promise<boolean> {
  const { ledger, record, share, closing: signal } = item;
  let hasWaited = false;
  const showWait = (wait: Wait | null) => {
    hasWaited = true;
    // Only for those who watch the run. If the ledger is broken, the step's own writes will say so.
    ledger.call('updateNode', { id: record.task.nodeId, wait }, share.fence).catch(() => {});
  };
  try {
    signal.throwIfAborted();
    const args = { ...record.task, step };
    const pause = bill
      ? await reserve(ledger, args, bill, { fence: share.fence, signal, onWait: () => showWait('budget') })
      : await ledger.call('begin', args, share.fence).then(() => undefined);
    if (!pause) return true;
    item.end({ status: 'budget_exceeded', reason: pause.reason });
  } catch (error) {
    if (error !== signal.reason) throw error;
  } finally {
    if (hasWaited) showWait(null);
  }
  return false;
}

async function perform(outer: Scope, plan: Plan, begun: Entry, limit: number | undefined): Promise<Attempt> {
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
  const { timeoutMs = item.settings.timeouts?.stepMs } = plan;
  const reason = `The step "${plan.label}" passed its limit of ${timeoutMs} ms.`;
  const timer = timeoutMs && setTimeout(() => item.abort({ status: 'step_timeout', reason }), timeoutMs);
  item.signal.addEventListener('abort', stop);
  try {
    const work = within(scope, () => plan.perform({ signal, idempotencyKey }, limit));
    const { value, reading, partial } = await abortable(work, signal);
    if (reading && readings.length === 0) readings.push(reading);
    return { readings, value: storable(value, `The value of the step "${plan.label}"`), partial };
  } catch (thrown) {
    // The words that an engine's model calls and tool calls get.
    return { readings, thrown, ...(signal.aborted && { failure: plan.terms ? 'aborted' : 'cancelled' }) };
  } finally {
    clearTimeout(timer);
    item.signal.removeEventListener('abort', stop);
  }
}

async function conclude(item: RunningItem, plan: Plan, begun: Entry, attempt: Attempt, bill?: Bill): Promise<Entry> {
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
    degraded: partial ? undefined : await judge(item, plan, value, reading),
    data: { notes: { ...notes, value, partial }, stopReason },
  };
}

function wasFree({ readings }: Attempt, error: ErrorInfo): boolean {
  return readings.length === 0 && (error.code === NOT_STARTED || !classify(error).billed);
}

function receiptsOf({ readings }: Attempt): Receipt[] {
  const receipts = readings.map(({ usage, model, text }) => ({ usage, model, characters: text.length }));
  return receipts.length > 0 ? receipts : [{ characters: 0 }];
}

async function judge(item: RunningItem, plan: Plan, value: unknown, reading?: Reading): Promise<string | undefined> {
  if (!reading) return item.judge('step', value, plan.allowEmpty);
  const { text, stopReason, other } = reading;
  const subject = { kind: 'model', text, stopReason, value: plan.request ? other?.value : value } as const;
  return inspectReading(reading) ?? item.runChecks(subject);
}
