import { type Entry, stepsToCome } from './journal.js';

/** How long a replay waits for a branch to reach its next step. The SDKs' stream helpers first wait for a timer. */
const PATIENCE_MS = 20;

/**
 * Hands an item's step results to its code one per turn of the event loop, in the order they first finished, and each
 * only once the steps that were asked for before it have been asked for again. Concurrent branches then reach their
 * next steps in the same order on a replay as they first did, which is what tells two steps with one label apart.
 */
export class ReplayOrder {
  /** The place of the latest result that the code has seen. */
  seen = 0;
  #last = 0;
  /** Latest first. */
  readonly #waiting: { place: number; go(): void }[] = [];
  /** The recorded steps that the code has yet to ask for, each with the place that it came after. Earliest first. */
  readonly #expected: Map<string, number>;
  #delivery: NodeJS.Immediate | undefined;
  #patience: NodeJS.Timeout | undefined;

  constructor(journal: ReadonlyMap<string, Entry>) {
    for (const { data } of journal.values()) this.#last = Math.max(this.#last, data.notes.place ?? 0);
    const toCome = stepsToCome(journal).map(({ data }) => data.notes);
    this.#expected = new Map(toCome.sort((a, b) => a.after - b.after).map(({ key, after }) => [key, after]));
  }

  /** No result is waiting to be handed over. */
  get isIdle(): boolean {
    return this.#waiting.length === 0;
  }

  /** The place of a step that finishes now. */
  next(): number {
    return ++this.#last;
  }

  asked(key: string): void {
    if (this.#expected.delete(key)) this.#schedule();
  }

  wait(place: number): Promise<void> {
    return new Promise((go) => {
      const index = this.#waiting.findLastIndex((other) => other.place > place) + 1;
      this.#waiting.splice(index, 0, { place, go });
      this.#schedule();
    });
  }

  #schedule(): void {
    clearTimeout(this.#patience);
    if (this.#waiting.length > 0) this.#delivery ??= setImmediate(() => this.#deliver());
  }

  #deliver(): void {
    this.#delivery = undefined;
    const first = this.#waiting.at(-1);
    if (!first) return;
    const [earliest = Infinity] = this.#expected.values();
    if (earliest < first.place) {
      this.#patience = setTimeout(() => this.#giveUpBefore(first.place), PATIENCE_MS);
      return;
    }
    this.#waiting.pop();
    this.seen = Math.max(this.seen, first.place);
    first.go();
    this.#schedule();
  }

  /** The code may have changed, and never ask for them. */
  #giveUpBefore(place: number): void {
    for (const [key, after] of this.#expected) {
      if (after >= place) break;
      this.#expected.delete(key);
    }
    this.#schedule();
  }
}
