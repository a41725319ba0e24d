import { type ItemResult, isPause } from '../core/result.js';
import { sumUsage } from '../core/usage.js';
import type { BatchProgress } from './types.js';

/** Counts a batch's results as they come. */
export class Tally {
  readonly #counts = { done: 0, replayed: 0, failed: 0, degraded: 0, usage: sumUsage([]) };
  #startedAt = performance.now();
  #total: number | undefined;
  #toRun: number | undefined;

  /** `toRun` leaves out the inputs whose results are stored, which take no time and would make the rest seem quick. */
  expect(total: number, toRun: number): void {
    this.#total = total;
    this.#toRun = toRun;
    this.#startedAt = performance.now();
  }

  add({ status, outcome, usage }: Pick<ItemResult, 'outcome' | 'usage'> & { status: string }, replayed: boolean): void {
    const counts = this.#counts;
    counts.usage = sumUsage([counts.usage, usage]);
    if (status === 'cancelled' || isPause(status)) return;
    counts.done++;
    if (replayed) counts.replayed++;
    if (status !== 'completed') counts.failed++;
    else if (outcome.status === 'degraded') counts.degraded++;
  }

  get progress(): BatchProgress {
    return { total: this.#total, ...this.#counts, etaMs: this.#etaMs() };
  }

  #etaMs(): number | undefined {
    if (this.#toRun === undefined) return undefined;
    const ran = this.#counts.done - this.#counts.replayed;
    if (ran >= this.#toRun) return 0;
    return ran > 0 ? Math.round(((performance.now() - this.#startedAt) / ran) * (this.#toRun - ran)) : undefined;
  }
}
