import { type Account, tokensOf } from '../../core/usage.js';
import { cost, count } from '../terminal/format.js';
import { table } from '../terminal/layout.js';
import { paintFor } from '../terminal/paint.js';
import { oneLine } from '../terminal/text.js';

const PERIODS = { day: 'today (UTC)', month: 'this month (UTC)' };

function budgetOf({ budget: { usd, tokens, per } = {} }: Account): string {
  const limits = [usd !== undefined && `$${usd}`, tokens !== undefined && `${count(tokens)} tokens`].filter(Boolean);
  return limits.length === 0 ? 'none' : `${limits.join(' and ')}${per ? ` a ${per}` : ''}`;
}

export function accountsTable(accounts: ({ name: string } & Account)[]): string[] {
  const rows = accounts.map((account) => [
    oneLine(account.name),
    budgetOf(account),
    count(tokensOf(account.spent)),
    cost(account.spent),
    account.budget?.per ? PERIODS[account.budget.per] : 'in all',
  ]);
  const [heading = '', ...lines] = table([['ACCOUNT', 'BUDGET', 'TOKENS', 'COST', 'SPENT'], ...rows], [2, 3]);
  return [paintFor(process.stdout)('dim', heading), ...lines];
}
