/** A call's active time, which leaves out waits for approval, pauses and downtime. */
export class Clock {
  #elapsed: number;
  #since = performance.now();
  #pauses = 0;
  #timer: NodeJS.Timeout | undefined;

  /** With a `limit`, the time is saved often enough that a crash gives back no more than a tenth of it, or a second. */
  constructor(
    elapsed: number,
    private readonly limit?: { ms: number; onExpiry(): void; save(): void },
  ) {
    this.#elapsed = elapsed;
    this.#tick();
  }

  get elapsedMs(): number {
    return Math.round(this.#elapsed + (this.#pauses > 0 ? 0 : performance.now() - this.#since));
  }

  pause(): void {
    this.#elapsed = this.elapsedMs;
    this.#pauses++;
    clearTimeout(this.#timer);
  }

  resume(): void {
    if (--this.#pauses > 0) return;
    this.#since = performance.now();
    this.#tick();
  }

  #tick(): void {
    const { limit } = this;
    if (!limit) return;
    const left = limit.ms - this.elapsedMs;
    if (left <= 0) {
      limit.onExpiry();
      return;
    }
    const onTime = () => {
      limit.save();
      this.#tick();
    };
    this.#timer = setTimeout(onTime, Math.min(left, Math.max(50, Math.min(1_000, limit.ms / 10))));
  }
}
