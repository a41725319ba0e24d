import { awakeNow } from '../core/awake.js';

/** A task's active time, which leaves out waits, pauses, sleep and downtime. */
export class Clock {
  #elapsed: number;
  /** Unset while the clock is stopped. */
  #since: number | undefined;
  #timer: NodeJS.Timeout | undefined;

  /** With a `limit`, the time is saved often enough that a crash gives back no more than a tenth of it, or a second. */
  constructor(
    elapsed: number,
    private readonly limit?: { ms: number; onExpiry(): void; save(): void },
  ) {
    this.#elapsed = elapsed;
  }

  get elapsedMs(): number {
    return Math.round(this.#elapsed + (this.#since === undefined ? 0 : awakeNow() - this.#since));
  }

  start(): void {
    this.#since ??= awakeNow();
    this.#tick();
  }

  stop(): void {
    this.#elapsed = this.elapsedMs;
    this.#since = undefined;
    clearTimeout(this.#timer);
  }

  /** Code that never yields keeps the timer from firing, so an item also asks before each step. */
  check(): boolean {
    const expired = this.limit !== undefined && this.elapsedMs >= this.limit.ms;
    if (expired) this.limit?.onExpiry();
    return expired;
  }

  #tick(): void {
    const { limit } = this;
    clearTimeout(this.#timer);
    if (!limit || this.check()) return;
    const onTime = () => {
      limit.save();
      this.#tick();
    };
    this.#timer = setTimeout(onTime, Math.min(limit.ms - this.elapsedMs, Math.max(50, Math.min(1_000, limit.ms / 10))));
  }
}
