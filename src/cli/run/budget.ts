import type { Budget, StoredBudget } from '../../core/usage.js';
import type { EngineFlags } from './record.js';

/**
 * A run's new budget, if a flag names one. A limit that no flag names stays as it is, but the default budget is
 * replaced.
 */
export function topUpOf(stored: StoredBudget | undefined, flags: EngineFlags): Budget | undefined {
  const { budget: usd, budgetTokens: tokens } = flags;
  if ((usd ?? tokens) === undefined) return undefined;
  const kept = stored?.isDefault ? undefined : stored;
  return { usd: usd === 'none' ? undefined : (usd ?? kept?.usd), tokens: tokens ?? kept?.tokens };
}
