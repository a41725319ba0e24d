import { setMaxListeners } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { abortable, deferred, onAbort } from '../core/async.js';
import { type ErrorInfo, RookeryError } from '../core/errors.js';
import { isPause, type OutcomeSubject } from '../core/result.js';
import type { Ledger, TaskState } from '../ledger/protocol.js';
import { classify } from '../models/errors.js';
import { inspectValue, runOutcomeChecks } from '../output/outcome.js';
import { hindered, type ItemEnding, type ItemName, resultOf } from './ending.js';
import type { Opened } from './open.js';
import { ReplayOrder } from './order.js';
import { outsideItems, type Scope } from './scope.js';
import type { Share } from './share.js';
import type { ItemResult, ItemSettings } from './types.js';

/** How often a running wall clock is saved, and so the most that a crash gives back. */
const CLOCK_SAVE_MS = 1000;
/** Code that ignores this many refusals, one after another, is retrying for ever. Its next step never settles, which stops it. */
const MAX_REFUSALS = 1000;

/** An open item: its clock, its steps in flight, and its one ending. */
export class RunningItem {
  readonly name: ItemName;
  readonly settings: ItemSettings;
  readonly ledger: Ledger;
  readonly share: Share;
  readonly record: Opened;
  readonly order: ReplayOrder;
  readonly scope: Scope = { item: this, uses: new Map() };
  readonly #result = deferred<ItemResult>();
  readonly #closing = new AbortController();
  readonly #aborting = new AbortController();
  /** Each step in flight, and whether it is too dear to interrupt for an ending that can wait. */
  readonly #steps = new Map<Promise<unknown>, boolean>();
  readonly #openedAt = performance.now();
  #clock: NodeJS.Timeout | undefined;
  #refusals = 0;
  /** Shared by the steps that are refused in one turn, so that a wide fan-out counts as one refusal. */
  #refusal: Promise<unknown> | undefined;
  #drainTo: ItemEnding | undefined;

  constructor(name: ItemName, settings: ItemSettings, ledger: Ledger, share: Share, record: Opened) {
    this.name = name;
    this.settings = settings;
    this.ledger = ledger;
    this.share = share;
    this.record = record;
    this.order = new ReplayOrder(record.journal);
    setMaxListeners(0, this.closing, this.signal);

    if (record.ending) this.end(record.ending);
    else if (share.signal.aborted) this.abort(share.signal.reason);
    else {
      share.signal.addEventListener('abort', () => this.abort(share.signal.reason));
      this.#tick();
    }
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
    if (this.closing.aborted) return;
    const { status, error, reason = 'No step can follow.' } = ending;
    const code = status === 'completed' || status === 'failed' ? (ending.open && error?.code) || 'item_ended' : status;
    const state = isPause(status) ? 'is paused' : 'has ended';
    this.#closing.abort(new RookeryError(code, `The item ${this.name.id} ${state} (${status}). ${reason}`));
    this.#settle(ending).then(this.#result.resolve);
  }

  /** Lets the steps in flight run to their end, with any steps inside them, and then ends the item. */
  drain(ending: ItemEnding): void {
    this.#drainTo = ending;
    this.#endIfDrained();
  }

  /** During a drain, a new step of the item's own function waits for the ending, which refuses it. */
  turnOf(scope: Scope): Promise<void> | undefined {
    if (!this.#drainTo || scope.key !== undefined) return undefined;
    return new Promise((resolve) => onAbort(this.closing, resolve));
  }

  /** Ends the item without waiting for any step. */
  abort(ending: ItemEnding): void {
    this.end(ending);
    this.#aborting.abort(this.closing.reason);
  }

  pauseIfOutOfCredit(error: ErrorInfo): boolean {
    const isOut = classify(error).code === 'credit_exhausted';
    if (isOut) this.end({ status: 'credit_exhausted', reason: error.message });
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
    this.#refusal ??= nextTurn().then(() => {
      this.#refusal = undefined;
    });
    await this.#refusal;
    throw this.closing.reason;
  }

  /** Asked before each new step too, since code that never yields keeps the timer from firing. */
  checkClock(): void {
    const { wallClockMs = Infinity } = this.settings;
    if (this.#activeMs() < wallClockMs) return;
    this.abort({ status: 'wall_clock', reason: `The item has been active for its limit of ${wallClockMs} ms.` });
  }

  /** Saves the item's active time, with whatever else is given. */
  save(state: Partial<TaskState> = {}): Promise<unknown> {
    const activeMs = Math.ceil(this.#activeMs());
    return this.ledger.call('updateTask', { ...this.record.task, activeMs, ...state }, this.share.fence);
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
    const verdict = outsideItems(() => runOutcomeChecks(outcomeChecks, subject));
    return abortable(verdict, this.signal).catch(() => 'unchecked');
  }

  #endIfDrained(): void {
    const ending = this.#drainTo;
    if (ending && this.#steps.size === 0) this.end(ending);
  }

  #activeMs(): number {
    return this.record.activeMs + performance.now() - this.#openedAt;
  }

  #tick(): void {
    const { wallClockMs } = this.settings;
    if (wallClockMs === undefined) return;
    this.checkClock();
    if (this.signal.aborted) return;
    const wait = Math.min(CLOCK_SAVE_MS, wallClockMs - this.#activeMs());
    this.#clock = setTimeout(() => {
      this.save().catch((error) => this.abort(hindered(error)));
      this.#tick();
    }, Math.ceil(wait));
  }

  async #settle(decided: ItemEnding): Promise<ItemResult> {
    const { ledger, record, share } = this;
    const { nodeId } = record.task;
    await Promise.allSettled([...this.#steps].flatMap(([step, isDear]) => (isDear ? [step] : [])));
    const isNew = decided !== record.ending;
    const ending = isNew && decided.status === 'completed' ? await this.#withOutcome(decided) : decided;
    clearTimeout(this.#clock);
    this.#aborting.abort(this.closing.reason);
    await Promise.allSettled(this.#steps.keys());
    try {
      const { open, ...state } = ending;
      const [, , node] = await Promise.all([
        isNew &&
          this.save({ value: undefined, degraded: undefined, ...state, status: open ? 'suspended' : state.status }),
        isNew && ledger.call('updateNode', { id: nodeId, stopped: true }, share.fence),
        ledger.call('node', { id: nodeId }),
      ]);
      return resultOf(this.name, ending, node?.spent);
    } catch (error) {
      return resultOf(this.name, hindered(error));
    } finally {
      await share.leave();
    }
  }

  /** A result is no better than the steps that it was made from. */
  async #withOutcome(ending: ItemEnding): Promise<ItemEnding> {
    const step = [...this.record.journal.values()].find((entry) => entry.degraded);
    return { ...ending, degraded: step?.degraded ?? (await this.judge('result', ending.value)) };
  }
}
