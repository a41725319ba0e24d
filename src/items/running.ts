import { setMaxListeners } from 'node:events';
import { setImmediate as nextTick } from 'node:timers/promises';
import { abortable, deferred, onAbort } from '../core/async.js';
import type { Customer } from '../core/customer.js';
import { type ErrorInfo, RookeryError } from '../core/errors.js';
import type { EngineEvent, EventBody } from '../core/events.js';
import {
  type Ending,
  type ItemResult,
  type ItemStatus,
  isPause,
  type OutcomeSubject,
  PARKED,
  SUSPENDED,
} from '../core/result.js';
import type { WaitingFor } from '../ledger/protocol.js';
import { classify } from '../models/errors.js';
import { inspectValue, runOutcomeChecks } from '../output/outcome.js';
import { Audience } from '../task/audience.js';
import { runHook } from '../task/hooks.js';
import type { Payer, TaskServices } from '../task/services.js';
import { Task } from '../task/task.js';
import type { CallTrace } from '../tracing/types.js';
import { CLOSED, hindered, type ItemEnding, type ItemName, resultOf } from './ending.js';
import type { Opened } from './open.js';
import { ReplayOrder } from './order.js';
import { type ScopeOf, Scopes } from './scope.js';
import type { ItemShare } from './share.js';
import type { ItemSettings } from './types.js';

export type Scope = ScopeOf<RunningItem>;

export const scopes = new Scopes<RunningItem>();

/** Code that ignores this many refusals, one after another, is retrying for ever. Its next step never settles, which stops it. */
const MAX_REFUSALS = 1000;

/** How long a job must have had nothing but waits before it parks, since a branch may be between two steps. */
const LULL_MS = 250;

/** An open item: its steps in flight, and the engines inside it. */
export class RunningItem implements Payer {
  readonly task: Task<ItemStatus>;
  readonly audience: Audience;
  readonly customer: Customer;
  readonly trace: CallTrace | undefined;
  readonly order: ReplayOrder;
  readonly scope: Scope = { item: this, uses: new Map() };
  readonly #result = deferred<ItemResult>();
  readonly #closing = new AbortController();
  readonly #aborting = new AbortController();
  /**
   * Each step in flight, and whether it is a model call or an unsafe step, which `end` waits for instead of
   * interrupting.
   */
  readonly #steps = new Map<Promise<unknown>, boolean>();
  /** What each of them is waiting for, by its number. */
  readonly #waits = new Map<number, WaitingFor>();
  readonly #engines: Parameters<Payer['adopt']>[0][] = [];
  /** How many of the steps in flight can only be ended from outside. */
  #blocked = 0;
  #lull: NodeJS.Timeout | undefined;
  #isClockStopped = false;
  #refusals = 0;
  /** Shared by the steps that are refused in one pass of the event loop, so that a wide fan-out counts as one refusal. */
  #refusal: Promise<unknown> | undefined;

  constructor(
    readonly name: ItemName,
    /** A job has `listener`, which records the events beside the user's `broadcast`, and `onPark`, with which it may park. */
    readonly settings: ItemSettings & { listener?: (event: EngineEvent) => void; onPark?: () => void },
    readonly services: TaskServices,
    readonly share: ItemShare,
    readonly record: Opened,
  ) {
    const { nodeId, taskId } = record.task;
    this.task = new Task(record.task, services.ledger, share.fence);
    this.customer = record.customer;
    this.order = new ReplayOrder(record.journal);
    this.audience = new Audience(nodeId, services.logger);
    this.audience.broadcastTo(settings.broadcast);
    if (settings.listener) this.audience.on('event', settings.listener);
    const engine = {
      id: nodeId,
      runId: name.runId,
      conversation: nodeId,
      parent: undefined,
      settings: { purpose: 'item' },
    };
    this.trace = services.traceCall?.({ engine, request: { taskId, taskName: name.id } });
    setMaxListeners(0, this.closing, this.signal);

    this.trace?.begin();
    this.emit({ type: 'task_started', taskId, taskName: name.id });
    if (record.ending) this.end(record.ending);
    else {
      this.task.start(record.activeMs, settings.wallClockMs, (ending) => this.abort(ending));
      onAbort(share.signal, () => this.abort(share.signal.reason));
    }
  }

  get nodeId(): string {
    return this.record.task.nodeId;
  }

  get leaseKey(): string {
    return this.share.fence.key;
  }

  get result(): Promise<ItemResult> {
    return this.#result.promise;
  }

  /** Aborts as soon as the ending is decided. No step begins after that. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  /** Aborts when the steps in flight are to stop. */
  get signal(): AbortSignal {
    return this.#aborting.signal;
  }

  /** Ends the item, once the provider calls and unsafe steps in flight are recorded. The first ending wins. */
  end(ending: ItemEnding): void {
    if (!this.task.end(ending)) return;
    const { status, error, reason = 'It cannot run any more steps.' } = ending;
    const code =
      status === 'completed' || status === 'failed' ? (ending.waitsFor && error?.code) || 'item_ended' : status;
    const state = isPause(status) ? 'is paused' : 'has ended';
    this.#closing.abort(new RookeryError(code, `The item ${this.name.id} ${state} (${status}). ${reason}`));
    this.#settle(ending).then(this.#result.resolve);
  }

  /** Lets the steps in flight run to their end, with any steps inside them, and then ends the item. */
  drain(): void {
    this.task.drain();
    this.#review();
  }

  /** During a drain, a new step of the item's own function waits for the ending, which refuses it. */
  holdBack(scope: Scope): Promise<void> | undefined {
    if (!this.task.draining || scope.key !== undefined) return undefined;
    return new Promise((resolve) => onAbort(this.closing, resolve));
  }

  /** Ends the item without waiting for any step. */
  abort(ending: ItemEnding): void {
    this.end(ending);
    this.#aborting.abort(this.closing.reason);
  }

  pauseIfOutOfCredit(error: ErrorInfo): boolean {
    const isOut = classify(error).code === 'credit_exhausted';
    if (isOut) this.end({ status: 'credit_exhausted', reason: error.message, waitsFor: 'credit' });
    return isOut;
  }

  track<T>(step: Promise<T>, isDear: boolean): Promise<T> {
    this.#steps.set(step, isDear);
    this.#review();
    return step.finally(() => {
      this.#steps.delete(step);
      this.#review();
    });
  }

  countWait(change: 1 | -1): void {
    this.#blocked += change;
    this.#review();
  }

  /** The answer to a step that the ending stopped. The steps around it are interrupted, so none records a fallback. */
  async refuse(scope: Scope): Promise<never> {
    scope.interrupt?.();
    // The code of a job that has parked goes no further here, and not into its `catch` or `finally` either.
    if (this.task.ending === PARKED || (!this.#refusal && ++this.#refusals > MAX_REFUSALS)) await new Promise(() => {});
    this.#refusal ??= nextTick().then(() => {
      this.#refusal = undefined;
    });
    await this.#refusal;
    throw this.closing.reason;
  }

  /** Runs the item's own code. */
  within<T>(scope: Scope, fn: () => T): T {
    return scopes.within(scope, () => (this.trace ? this.trace.within(fn) : fn()));
  }

  emit(body: EventBody): void {
    const event = this.audience.stamp(body);
    this.trace?.hear(event);
    // A subscriber is no part of the item, and a replay would miss any steps that it took.
    scopes.outside(() => this.audience.deliver(event));
  }

  /** Records what a step is waiting for, or with nothing that it has finished. The item shows its oldest model step's wait. */
  show(step: number, wait?: WaitingFor): void {
    if (wait) this.#waits.set(step, wait);
    else this.#waits.delete(step);
    const waitingFor = this.#waits.size > 0 ? firstOf(this.#waits.values()) : undefined;
    const state = waitingFor === undefined || waitingFor === 'tool' ? 'acting' : 'reasoning';
    // Only for those who watch the run. If the ledger is broken, the step's own writes will say so.
    this.services.ledger
      .call('updateNode', { id: this.nodeId, activity: { state, waitingFor } }, this.share.fence)
      .catch(() => {});
  }

  adopt(engine: Parameters<Payer['adopt']>[0]): void {
    this.closing.throwIfAborted();
    this.#engines.push(engine);
  }

  /** Pauses the item too, unless the budget that ran out is an inner engine's own. The item's code handles that case. */
  paused(ending: Ending): void {
    if (!ending.budgetOf?.startsWith(`${this.nodeId}/`)) this.end(ending as ItemEnding);
  }

  /** Why a step's value or the item's output is degraded, if it is. */
  async judge(
    kind: 'step' | 'result',
    value: unknown,
    allowEmpty = this.settings.allowEmpty,
  ): Promise<string | undefined> {
    const reason = inspectValue(value);
    if (reason && !(allowEmpty && reason === 'empty')) return reason;
    return this.runChecks({ kind, value, ...(typeof value === 'string' && { text: value }) });
  }

  /** Runs the user's outcome checks. If the item's ending interrupts them, the subject is degraded as `unchecked`. */
  async runChecks(subject: OutcomeSubject): Promise<string | undefined> {
    const { outcomeChecks } = this.settings;
    if (!outcomeChecks?.length) return undefined;
    // Outside the item, because a replay skips the checks, and so would miss any steps that they took.
    const limits = { stepMs: this.settings.timeouts?.stepMs, logger: this.services.logger };
    const verdict = scopes.outside(() =>
      runHook('outcomeCheck', limits, () => runOutcomeChecks(outcomeChecks, subject)),
    );
    return abortable(verdict, this.signal).catch(() => 'unchecked');
  }

  /** Ends a drain, stops the clock or parks a job, according to what the steps in flight are doing. */
  #review(): void {
    const isAtRest = this.#steps.size === this.#blocked;
    if (isAtRest && this.task.draining) this.end(CLOSED);
    const onlyWaits = isAtRest && this.#blocked > 0;
    if (onlyWaits === this.#isClockStopped) return;
    this.#isClockStopped = onlyWaits;
    this.task.countWait(onlyWaits ? 1 : -1);
    clearInterval(this.#lull);
    if (onlyWaits && this.settings.onPark) this.#lull = setInterval(() => this.#parkIfIdle(), LULL_MS);
  }

  #parkIfIdle(): void {
    if (this.task.ending || !this.order.isIdle || this.#engines.some((engine) => engine.isBusy())) return;
    this.settings.onPark?.();
    this.end(PARKED);
  }

  async #settle(decided: ItemEnding): Promise<ItemResult> {
    const { services, record, share, task, nodeId } = this;
    const { ledger } = services;
    const stopping = this.#engines.map((engine) => engine.stop(decided.waitsFor && SUSPENDED));
    await Promise.allSettled([...stopping, ...[...this.#steps].flatMap(([step, isDear]) => (isDear ? [step] : []))]);
    const ending = task.started && decided.status === 'completed' ? await this.#withOutcome(decided) : decided;
    this.#aborting.abort(this.closing.reason);
    await Promise.allSettled(this.#steps.keys());
    const ended = task.started && !ending.waitsFor;
    const result = await Promise.all([
      task.close(ending),
      // Engines that an earlier run of the item left unfinished will now never be continued.
      ended && record.known && ledger.call('giveUp', { id: nodeId, reason: 'Its item ended.' }, share.fence),
      task.started && ledger.call('updateNode', { id: nodeId, stopped: true }, share.fence),
      ledger.call('node', { id: nodeId }),
    ]).then(
      ([cancel, , , node]) => resultOf(this.name, cancel ?? ending, node?.spent),
      (error) => resultOf(this.name, hindered(error)),
    );
    if (decided !== PARKED) this.emit({ type: 'item_complete', result });
    this.trace?.end();
    await Promise.all([share.leave(), this.audience.close()]);
    return result;
  }

  /** A result is no better than the steps that it was made from. */
  async #withOutcome(ending: ItemEnding): Promise<ItemEnding> {
    const step = [...this.record.journal.values()].find((entry) => entry.degraded);
    return { ...ending, degraded: ending.degraded ?? step?.degraded ?? (await this.judge('result', ending.value)) };
  }
}

function firstOf(waits: Iterable<WaitingFor>): WaitingFor {
  for (const wait of waits) if (wait !== 'tool') return wait;
  return 'tool';
}
