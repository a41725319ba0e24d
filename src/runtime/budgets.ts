// A budget that a person sets from outside the program, where a mistake would fail work that is under way.
import { RookeryError } from '../core/errors.js';
import { lineage } from '../core/ids.js';
import type { AccountBudget, Budget, StoredBudget } from '../core/usage.js';
import type { Ledger } from '../ledger/protocol.js';
import type { AllOperations } from '../ledger/views.js';
import { priceOf } from '../models/pricing.js';

const holdsToDollars = (budget: StoredBudget | undefined) => budget?.usd !== undefined && !budget.isDefault;

function unpriced(lack: string): RookeryError {
  const message = `${lack}, so a limit in dollars would fail its next call. Set a limit in tokens, or add the price to the program's pricingMap.`;
  return new RookeryError('price_unknown', message);
}

/** The program's own prices are not in the ledger, so this goes by the latest call to each model, and else by the price table. */
async function refuseUnpriced(ledger: Ledger<AllOperations>, id: string): Promise<void> {
  const nodes = await Promise.all(lineage(id).map((each) => ledger.call('node', { id: each })));
  // Another limit in dollars can do no harm where there is one already.
  if (nodes.some((node) => holdsToDollars(node?.budget))) return;
  for (const { name, priced } of await ledger.call('modelsUnder', { id })) {
    if (priced === false) throw unpriced(`The price of ${name} is unknown`);
    if (priced === undefined && !(await priceOf({ name })))
      throw unpriced(`The price of ${name} is not in the table, and no call to it has been priced yet`);
  }
}

/** If the limits are no longer those in `was`, this changes nothing and returns them. */
export async function changeBudget(
  ledger: Ledger<AllOperations>,
  change: { id: string; budget: Budget; was?: Budget },
) {
  if (change.budget.usd !== undefined) await refuseUnpriced(ledger, change.id);
  return ledger.call('setBudget', change);
}

/** The same, for an account. */
export async function changeAccount(
  ledger: Ledger<AllOperations>,
  change: { name: string; budget: AccountBudget; was?: AccountBudget },
) {
  const { budget, spent } = await ledger.call('account', { name: change.name });
  if (change.budget.usd !== undefined && spent.unpriced && !holdsToDollars(budget))
    throw unpriced(`${change.name} pays for a model whose price is unknown`);
  return ledger.call('setAccount', change);
}
