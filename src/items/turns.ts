/**
 * Hands an item's step results to its code one per turn of the event loop, in the order they first finished.
 * Concurrent branches then reach their next steps in the same order on a replay as they first did, which is what
 * tells two steps with one label apart.
 */
export class Turns {
  /** The place of the latest result that the code has seen. */
  seen = 0;
  #last: number;
  /** Latest first. */
  readonly #waiting: { place: number; go(): void }[] = [];

  /** `last` is the highest place on record. */
  constructor(last: number) {
    this.#last = last;
  }

  /** The place of a step that finishes now. */
  next(): number {
    return ++this.#last;
  }

  wait(place: number): Promise<void> {
    return new Promise((go) => {
      const index = this.#waiting.findLastIndex((other) => other.place > place) + 1;
      this.#waiting.splice(index, 0, { place, go });
      setImmediate(() => this.#deliver());
    });
  }

  #deliver(): void {
    const first = this.#waiting.pop();
    if (!first) return;
    this.seen = Math.max(this.seen, first.place);
    first.go();
  }
}
