import type { Step } from '../../core/steps.js';

/** The finished steps that the main thread has been notified of, for the policies that judge a call while it runs. */
export class StepLog {
  readonly #byNumber = new Map<number, Step>();

  get steps(): Step[] {
    return [...this.#byNumber.values()].sort((a, b) => a.n - b.n);
  }

  has({ n }: Step): boolean {
    return this.#byNumber.has(n);
  }

  add(step: Step): void {
    if (step.status !== 'begun') this.#byNumber.set(step.n, step);
  }

  replace(steps: Step[]): void {
    this.#byNumber.clear();
    for (const step of steps) this.add(step);
  }
}
