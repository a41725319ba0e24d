// The shifts of one agent in one process, and no more of them at once than its concurrency.
import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { deferred, settlesWithin } from '../core/async.js';
import type { EngineAgent } from '../core/engine.js';
import { closedError, describeError, RookeryError } from '../core/errors.js';
import type { Parting } from '../ledger/jobs.js';
import { type Poster, Shift, type Workplace } from './shift.js';
import type { ItemAgent } from './types.js';

/** How long work that could not be run is left alone: briefly if another process only got there first. */
const RETRY_MS = { owned: 50, failed: 500 };

/** How long a job that was handed to a full desk waits, before another process gets the chance. */
const ADMIT_MS = 1000;

export interface DeskOptions {
  concurrency: number;
  /** Runs a function outside any caller's async context, since woken work belongs to no caller. */
  inEmptyContext: Poster['within'];
  /** Gets the work that is due and has no room here. Resolves once it has passed that on. */
  overflow?(): Promise<void>;
  onParting?(id: string, parting: Parting): void;
}

export class Desk {
  readonly #shifts = new Map<string, Promise<unknown>>();
  /** The jobs that are waiting for room here. */
  readonly #admitting = new Set<string>();
  readonly #posters = new Map<string, Poster>();
  #freed = deferred();
  #looking: Promise<void> | undefined;
  #looksAgain = false;
  #isClosed = false;

  constructor(
    private readonly place: Workplace,
    readonly name: string,
    readonly agent: EngineAgent | ItemAgent,
    private readonly options: DeskOptions,
  ) {}

  has(id: string): boolean {
    return this.#shifts.has(id) || this.#admitting.has(id);
  }

  /**
   * Starts as much of the ledger's due work as there is room for. Calls made during a search share one more search
   * after it.
   */
  look(justDue?: string): void {
    // With room to spare there is no backlog to go first, so a job that is known to be due needs no search.
    if (justDue !== undefined && this.#hasRoom && !this.#looking && !this.has(justDue))
      return void this.options.inEmptyContext(() => this.#start(justDue)).catch(() => {});
    this.#looksAgain = true;
    this.#looking ??= this.options.inEmptyContext(async () => {
      do {
        this.#looksAgain = false;
        await this.#takeDue().catch((err) => this.place.services.logger.debug({ err }, 'Due work could not be read'));
      } while (this.#looksAgain);
      this.#looking = undefined;
    });
  }

  /** If the task starts as soon as `posting` has stored it, it runs in the async context of this call. */
  async withPoster<T>(id: string, taskId: string, posting: Promise<T>): Promise<T> {
    if (this.#posters.has(id)) return posting;
    this.#posters.set(id, { taskId, within: AsyncLocalStorage.snapshot() });
    try {
      return await posting;
    } finally {
      void Promise.resolve(this.#looking).then(() => this.#posters.delete(id));
    }
  }

  /** Runs a job, if there is room soon. Rejects if it has to be handed out again. */
  async admit(id: string): Promise<void> {
    this.#admitting.add(id);
    const isBlocked = () => !this.#isClosed && (!this.#hasRoom || this.#shifts.has(id));
    const until = performance.now() + ADMIT_MS;
    while (isBlocked() && performance.now() < until) await settlesWithin(this.#freed.promise, ADMIT_MS);
    this.#admitting.delete(id);
    if (isBlocked()) throw new RookeryError('queue_full', `This process has no room for ${id}.`);
    if (this.#isClosed) throw closedError();
    await this.options.inEmptyContext(() => this.#start(id));
  }

  /** Undefined while there is room. Otherwise a promise that resolves when a shift ends. */
  get whileFull(): Promise<void> | undefined {
    return this.#hasRoom || this.#isClosed ? undefined : this.#freed.promise;
  }

  /** Starts nothing more, and resolves once the shifts are over. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#freed.resolve();
    await Promise.allSettled(this.#shifts.values());
  }

  get #hasRoom(): boolean {
    return !this.#isClosed && this.#shifts.size < this.options.concurrency;
  }

  async #takeDue(): Promise<void> {
    const query = { agent: this.name, limit: this.options.concurrency };
    const due = this.#hasRoom ? await this.place.services.ledger.call('dueJobs', query) : [];
    for (const { id } of due) if (this.#hasRoom && !this.has(id)) this.#start(id).catch(() => {});
    void this.options.overflow?.();
  }

  #start(id: string): Promise<unknown> {
    const shift = new Shift(this.place, this.name, this.agent, id).work(this.#posters.get(id));
    this.#shifts.set(id, shift);
    void this.#afterShift(id, shift);
    return shift;
  }

  async #afterShift(id: string, shift: Promise<Parting | undefined>): Promise<void> {
    try {
      const parting = await shift;
      if (parting) this.options.onParting?.(id, parting);
    } catch (error) {
      const { code, message: reason } = describeError(error);
      const isOwned = code === 'run_owned';
      this.place.services.logger[isOwned ? 'debug' : 'info']({ reason }, 'A job could not be run, and will be retried');
      await sleep(isOwned ? RETRY_MS.owned : RETRY_MS.failed, undefined, { ref: false });
    }
    this.#shifts.delete(id);
    this.#freed.resolve();
    this.#freed = deferred();
    if (!this.#isClosed) this.look();
  }
}
