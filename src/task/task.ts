import { Instance, SharedMachine } from '../../machines/run.js';
import { type TaskEvent, taskMachine } from '../../machines/task.js';
import type { Ending, Status } from '../core/result.js';
import type { Fence, Ledger, TaskKey, TaskStatus, TaskUpdate } from '../ledger/protocol.js';
import { Clock } from './clock.js';

const machine = new SharedMachine(taskMachine);

/** One task of an engine or an item while this process has it: its state, its clock, and its one ending. */
export class Task<S extends Status | 'max_steps' = Status> {
  readonly #life = new Instance<{ type: TaskEvent }>(machine, undefined);
  #ending: Ending<S> | undefined;
  #clock: Clock | undefined;
  #waits = 0;

  constructor(
    readonly key: TaskKey,
    private readonly ledger: Ledger,
    private readonly fence: Fence,
  ) {}

  /** How the task ends or is suspended, once that is decided. Its steps may take a moment more to stop. */
  get ending(): Ending<S> | undefined {
    return this.#ending;
  }

  get draining(): boolean {
    return this.#life.snapshot.matches({ running: 'draining' });
  }

  /** The task is open in the ledger. One that had already completed never is. */
  get started(): boolean {
    return this.#clock !== undefined;
  }

  get elapsedMs(): number {
    return this.#clock?.elapsedMs ?? 0;
  }

  /** Call this once the task is open in the ledger. `interrupt` is called when it has been active for `limitMs`. */
  start(activeMs: number, limitMs: number | undefined, interrupt: (ending: Ending<'wall_clock'>) => void): void {
    const onExpiry = () => interrupt({ status: 'wall_clock', reason: `The limit of ${limitMs} ms was reached.` });
    this.#clock = new Clock(activeMs, limitMs ? { ms: limitMs, onExpiry, save: () => this.#note() } : undefined);
    if (this.#send('start')) this.#clock.start();
  }

  checkClock(): void {
    this.#clock?.check();
  }

  /** Counts the task's open waits. Its clock stops while there are any. */
  countWait(change: 1 | -1): void {
    this.#waits += change;
    if (this.#waits === 0 && this.#send('answered')) this.#clock?.start();
    else if (this.#waits > 0 && this.#send('wait')) {
      this.#clock?.stop();
      this.#note();
    }
  }

  drain(): void {
    this.#send('drain');
  }

  /** False if the task already had an ending. */
  end(ending: Ending<S>): boolean {
    const first = this.#send(ending.waitsFor ? `suspend.${ending.waitsFor}` : 'end');
    if (first) this.#ending = ending;
    return first;
  }

  /** Saves the active time. */
  save(state: TaskUpdate = {}): Promise<Ending<'cancelled'> | undefined> {
    return this.ledger.call('updateTask', { ...this.key, activeMs: this.elapsedMs, ...state }, this.fence);
  }

  /**
   * Stops the clock and records the ending, with what a completed task produced. Returns the cancellation, if one was
   * recorded first.
   */
  async close({
    value,
    degraded,
    withChildren,
  }: Pick<TaskUpdate, 'value' | 'degraded' | 'withChildren'>): Promise<Ending<'cancelled'> | undefined> {
    if (!this.#clock || !this.#ending) return undefined;
    this.#clock.stop();
    const { status, reason, error, waitsFor, budgetOf } = this.#ending;
    const [meta] = Object.values<{ status: TaskStatus }>(this.#life.snapshot.getMeta());
    const parked = waitsFor === 'outside';
    return this.save({
      status: meta?.status ?? status,
      reason,
      error,
      value,
      degraded,
      withChildren,
      parked,
      budgetOf,
    });
  }

  /** Whether the state changed. */
  #send(event: TaskEvent): boolean {
    const before = this.#life.snapshot;
    this.#life.send({ type: event });
    return this.#life.snapshot !== before;
  }

  /** Nothing waits for this write. Should it fail, so will the next one that matters. */
  #note(): void {
    if (!this.#ending) this.save().catch(() => {});
  }
}
