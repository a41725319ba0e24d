export interface Tokens {
  /** Cached tokens included. */
  inputTokens: number;
  /** The billed ones, reasoning included. */
  outputTokens: number;
  cachedInputTokens: number;
}

export interface Usage extends Tokens {
  costUsd: number;
  /** Present when some of this is an estimate, for a call that was aborted, cut or unmetered. */
  estimated?: true;
  /** Present when some tokens had no known price, so that `costUsd` leaves them out. */
  unpriced?: true;
}

/** A limit on an engine and all below it. `tokens` counts input and output. */
export interface Budget {
  usd?: number;
  tokens?: number;
}

/** A budget as the ledger holds it. */
export interface StoredBudget extends Budget {
  /** The command line's default budget. It allows a model with no known price, which an explicit dollar budget refuses. */
  isDefault?: true;
}

/** An account's limit. It resets each UTC day or month, or never if `per` is omitted. */
export interface AccountBudget extends Budget {
  per?: 'day' | 'month';
}

export interface Account {
  /** Absent for an account that was never set, which only counts. */
  budget?: AccountBudget;
  /** In the budget's present period. */
  spent: Usage;
}

/** The id of an account's budget, for use where an engine's budget has the engine's id. */
export function budgetOfAccount(name: string): string {
  return `Account ${name}`;
}

/** Dollars per million tokens, by model name. */
export type PricingMap = Record<
  string,
  { inputPerM: number; outputPerM: number; cachedInputPerM?: number; cacheWritePerM?: number }
>;

/** How far a model's calls have exceeded their reserved tokens and their known price. */
export interface Overrun {
  inputTokens: number;
  outputTokens: number;
  priceFactor: number;
}

export function exceeds(one: Overrun, other: Overrun): boolean {
  return (
    one.inputTokens > other.inputTokens || one.outputTokens > other.outputTokens || one.priceFactor > other.priceFactor
  );
}

/** What a budget's `tokens` counts. */
export function tokensOf({ inputTokens, outputTokens }: Tokens): number {
  return inputTokens + outputTokens;
}

export function sumUsage(parts: Iterable<Usage | undefined>): Usage {
  const sum: Usage = { inputTokens: 0, outputTokens: 0, cachedInputTokens: 0, costUsd: 0 };
  for (const part of parts) {
    if (!part) continue;
    sum.inputTokens += part.inputTokens;
    sum.outputTokens += part.outputTokens;
    sum.cachedInputTokens += part.cachedInputTokens;
    sum.costUsd += part.costUsd;
    if (part.estimated) sum.estimated = true;
    if (part.unpriced) sum.unpriced = true;
  }
  return sum;
}
