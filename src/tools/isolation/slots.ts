interface Slot {
  /** Lets another call start if this one is still running after `ms`, so that a stuck call starves nobody. */
  lendAfter(ms: number): void;
  release(): void;
}

/** Admits calls in the order they came: `size` at a time, and up to `max` counting those that lent their slot. */
export class Slots {
  readonly #size: number;
  readonly #max: number;
  readonly #waiting = new Set<() => void>();
  readonly #running = new Set<Slot>();
  readonly #holding = new Set<Slot>();

  constructor(size: number, max: number) {
    this.#size = size;
    this.#max = max;
  }

  /** Gives nothing if the signal aborts first. */
  take(signal: AbortSignal): Promise<Slot | undefined> {
    return new Promise((resolve) => {
      const enter = () => {
        signal.removeEventListener('abort', leave);
        resolve(this.#occupy());
      };
      const leave = () => {
        this.#waiting.delete(enter);
        resolve(undefined);
      };
      signal.addEventListener('abort', leave, { once: true });
      this.#waiting.add(enter);
      this.#admit();
    });
  }

  #admit(): void {
    for (const enter of this.#waiting) {
      if (this.#holding.size >= this.#size || this.#running.size >= this.#max) return;
      this.#waiting.delete(enter);
      enter();
    }
  }

  #occupy(): Slot {
    let timer: NodeJS.Timeout | undefined;
    const lend = () => {
      this.#holding.delete(slot);
      this.#admit();
    };
    const slot: Slot = {
      lendAfter(ms) {
        timer = setTimeout(lend, ms);
      },
      release: () => {
        clearTimeout(timer);
        this.#running.delete(slot);
        lend();
      },
    };
    this.#running.add(slot);
    this.#holding.add(slot);
    return slot;
  }
}
