// On Postgres: tells BullMQ of an agent's due work. Any number of processes may do so at once, or die half-way.
import { messageOf } from '../core/errors.js';
import type { TaskServices } from '../task/services.js';
import type { Broker } from './broker.js';

const DUE_AT_ONCE = 1000;
/** For a notification that was lost, and for a timer that another process has set. */
const SLOW_POLL_MS = 1000;
const SHORTEST_PAUSE_MS = 20;

export class Dispatcher {
  #running: Promise<void> | undefined;
  #runsAgain = false;
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;

  /** `isHere` says whether this process is already about to take a job. */
  constructor(
    private readonly services: TaskServices,
    private readonly broker: Broker,
    private readonly agent: string,
    private readonly isHere: (id: string) => boolean,
  ) {}

  /** Never rejects. It runs again by itself when the next timer is due. */
  run(): Promise<void> {
    this.#runsAgain = true;
    this.#running ??= this.#repeat();
    return this.#running;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#running;
    clearTimeout(this.#timer);
  }

  async #repeat(): Promise<void> {
    let dueAt: number | undefined;
    do {
      this.#runsAgain = false;
      dueAt = await this.#dispatch().catch((error) => {
        this.services.logger.debug({ reason: messageOf(error) }, 'Due jobs could not be added to the queue');
        return undefined;
      });
    } while (this.#runsAgain);
    this.#running = undefined;
    clearTimeout(this.#timer);
    const pauseMs = Math.min(SLOW_POLL_MS, Math.max(SHORTEST_PAUSE_MS, (dueAt ?? Infinity) - Date.now()));
    if (!this.#isClosed) this.#timer = setTimeout(() => this.run(), pauseMs).unref();
  }

  /** Resolves with the time at which more will be due. */
  async #dispatch(): Promise<number | undefined> {
    const { agent, broker } = this;
    const { ledger } = this.services;
    while (!this.#isClosed) {
      const [all, nextAt] = await Promise.all([
        ledger.call('dueJobs', { agent, limit: DUE_AT_ONCE }),
        ledger.call('nextDueAt', { agent }),
      ]);
      const due = all.filter(({ id }) => !this.isHere(id));
      if (due.length === 0) return nextAt;
      await broker.add(agent, due);
      await ledger.call('markQueued', { jobs: due });
    }
    return undefined;
  }
}
