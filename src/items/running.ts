import { setMaxListeners } from 'node:events';
import { setImmediate as nextTick } from 'node:timers/promises';
import { abortable, deferred, onAbort } from '../core/async.js';
import { type ErrorInfo, RookeryError } from '../core/errors.js';
import type { EngineEvent, EventBody } from '../core/events.js';
import {
  type Ending,
  type ItemResult,
  type ItemStatus,
  isPause,
  type OutcomeSubject,
  SUSPENDED,
} from '../core/result.js';
import type { Wait } from '../ledger/protocol.js';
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

/** An open item: its steps in flight, and the engines inside it. */
export class RunningItem implements Payer {
  readonly task: Task<ItemStatus>;
  readonly audience: Audience;
  readonly trace: CallTrace | undefined;
  readonly order: ReplayOrder;
  readonly scope: Scope = { item: this, uses: new Map() };
  readonly #result = deferred<ItemResult>();
  readonly #closing = new AbortController();
  readonly #aborting = new AbortController();
  /** Each step in flight, and whether it is too dear to interrupt for an ending that can wait. */
  readonly #steps = new Map<Promise<unknown>, boolean>();
  /** What each of them is waiting for, by its number. */
  readonly #waits = new Map<number, Wait>();
  readonly #engines: Parameters<Payer['adopt']>[0][] = [];
  #refusals = 0;
  /** Shared by the steps that are refused in one pass of the event loop, so that a wide fan-out counts as one refusal. */
  #refusal: Promise<unknown> | undefined;

  constructor(
    readonly name: ItemName,
    /** `listener` is for a worker, which records the events beside the user's `broadcast`. */
    readonly settings: ItemSettings & { listener?: (event: EngineEvent) => void },
    readonly services: TaskServices,
    readonly share: ItemShare,
    readonly record: Opened,
  ) {
    const { nodeId, taskId } = record.task;
    this.task = new Task(record.task, services.ledger, share.fence);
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

  /** Ends the item, once the provider calls and unsafe steps in flight are recorded. The first ending stands. */
  end(ending: ItemEnding): void {
    if (!this.task.end(ending)) return;
    const { status, error, reason = 'No step can follow.' } = ending;
    const code =
      status === 'completed' || status === 'failed' ? (ending.waitsFor && error?.code) || 'item_ended' : status;
    const state = isPause(status) ? 'is paused' : 'has ended';
    this.#closing.abort(new RookeryError(code, `The item ${this.name.id} ${state} (${status}). ${reason}`));
    this.#settle(ending).then(this.#result.resolve);
  }

  /** Lets the steps in flight run to their end, with any steps inside them, and then ends the item. */
  drain(): void {
    this.task.drain();
    this.#endIfDrained();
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
    return step.finally(() => {
      this.#steps.delete(step);
      this.#endIfDrained();
    });
  }

  /** The answer to a step that the ending stopped. The steps around it are interrupted, so none records a fallback. */
  async refuse(scope: Scope): Promise<never> {
    scope.interrupt?.();
    if (!this.#refusal && ++this.#refusals > MAX_REFUSALS) await new Promise(() => {});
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
  show(step: number, wait?: Wait): void {
    if (wait) this.#waits.set(step, wait);
    else this.#waits.delete(step);
    const waitingFor = this.#waits.size > 0 ? firstOf(this.#waits.values()) : undefined;
    const state = waitingFor === undefined || waitingFor === 'tool' ? 'acting' : 'reasoning';
    // Only for those who watch the run. If the ledger is broken, the step's own writes will say so.
    this.services.ledger
      .call('updateNode', { id: this.nodeId, activity: { state, waitingFor } }, this.share.fence)
      .catch(() => {});
  }

  adopt(stop: Parameters<Payer['adopt']>[0]): void {
    this.closing.throwIfAborted();
    this.#engines.push(stop);
  }

  /** An engine that has only spent a budget of its own is the item's code's concern. */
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

  /** What the user's checks say. One that the item's ending cuts short has not vouched for the subject. */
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

  #endIfDrained(): void {
    if (this.task.draining && this.#steps.size === 0) this.end(CLOSED);
  }

  async #settle(decided: ItemEnding): Promise<ItemResult> {
    const { services, record, share, task, nodeId } = this;
    const { ledger } = services;
    const stopping = this.#engines.map((stop) => stop(decided.waitsFor && SUSPENDED));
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
    this.emit({ type: 'item_complete', result });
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

function firstOf(waits: Iterable<Wait>): Wait {
  for (const wait of waits) if (wait !== 'tool') return wait;
  return 'tool';
}
