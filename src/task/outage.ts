// Tells a server that is down from a request that it cannot serve.
import { awakeNow } from '../core/awake.js';
import type { Symptom } from '../models/errors.js';

/**
 * The default wait for an outage to end. It applies only to a server that has answered before: otherwise its URL is
 * probably wrong.
 */
const PATIENCE_MS = 300_000;
/** This many failures with no answer between them make an outage. */
const FAILURES_IN_A_ROW = 3;
/** Longer than any wait between tries. After such a silence nothing is known of the server. */
const FORGOTTEN_MS = 120_000;

/** One request over all of its tries. */
export interface Tries {
  /** Left out for the default. */
  patienceMs?: number;
  /** When it first failed, and how many answers the server had given by then. */
  first?: { at: number; answers: number };
}

export class Outage {
  /** The failures since the server's last answer. */
  #streak: { since: number; lastAt: number; failures: number; answers: number } | undefined;

  /** `answers` counts the requests that the server has begun to answer. */
  constructor(private readonly answers: () => number) {}

  /** How long the server has been down, if it is. */
  get ageMs(): number | undefined {
    const streak = this.#current();
    return streak && streak.failures >= FAILURES_IN_A_ROW ? awakeNow() - streak.since : undefined;
  }

  /** Patience counts from the start of the outage, so all who wait for a server give up together. */
  hasPatience({ patienceMs, first }: Tries, expectsAnswer = this.answers() !== 0): boolean {
    const waitedMs = Math.max(this.ageMs ?? 0, first ? awakeNow() - first.at : 0);
    return waitedMs < (patienceMs ?? (expectsAnswer ? PATIENCE_MS : 0));
  }

  /**
   * Records a failure, and returns whether to wait for the server to recover. If not, the failure uses up one of the
   * request's tries.
   */
  excuses(tries: Tries, symptom: Symptom): boolean {
    const [now, answers] = [awakeNow(), this.answers()];
    tries.first ??= { at: now, answers };
    const singledOut = symptom === 'error' && answers !== tries.first.answers;
    if (!singledOut) {
      const { since = now, failures = 0 } = this.#current() ?? {};
      this.#streak = { since, lastAt: now, failures: failures + 1, answers };
    } else if (this.ageMs === undefined) return false;
    return this.hasPatience(tries, answers !== 0 || symptom === 'no_socket');
  }

  #current() {
    const streak = this.#streak;
    if (streak && (streak.answers !== this.answers() || awakeNow() - streak.lastAt > FORGOTTEN_MS))
      this.#streak = undefined;
    return this.#streak;
  }
}
