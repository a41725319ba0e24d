import { amount, type Checks, integer, oneOf, shape } from '../core/check.js';
import { checkName } from '../core/ids.js';
import type { Account, AccountBudget } from '../core/usage.js';
import type { LedgerHandle } from '../ledger/open.js';

export interface Accounts {
  /** Replaces an account's budget, and wakes the named agents that it had paused. What it has spent still counts. */
  setAccount(name: string, budget: AccountBudget): Promise<void>;
  account(name: string): Promise<Account>;
}

export const checkAccountBudget = shape({
  usd: amount,
  tokens: integer(0),
  per: oneOf('day', 'month'),
} satisfies Checks<AccountBudget>);

export function accountsOn(ledger: LedgerHandle): Accounts {
  return {
    async setAccount(name, budget) {
      checkName(name, 'name');
      checkAccountBudget(budget, 'budget');
      await ledger.call('setAccount', { name, budget });
    },
    async account(name) {
      checkName(name, 'name');
      return ledger.call('account', { name });
    },
  };
}
