import { type Command, Option } from 'commander';
import { refuse } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import { checkName } from '../../core/ids.js';
import { type AccountBudget, tokensOf } from '../../core/usage.js';
import type { LedgerHandle } from '../../ledger/open.js';
import { accountsOn } from '../../runtime/accounts.js';
import { dollarsOrNone, wholeNumber } from '../flags.js';
import { type LedgerFlags, ledgerOption, withLedger } from '../ledger.js';
import { err, outJson, outLines } from '../terminal/streams.js';

interface Changes {
  budget?: number | 'none';
  budgetTokens?: number | 'none';
  per?: 'day' | 'month' | 'ever';
}

interface Flags extends Changes, LedgerFlags {
  limit: number;
  offset?: number;
  json?: boolean;
}

const tokensOrNone = (text: string) => (text.trim() === 'none' ? 'none' : wholeNumber(0)(text));

export function accounts(program: Command): void {
  program
    .command('accounts')
    .description("list accounts with their spend, or show one, or set one's budget")
    .argument('[name]')
    .option('--budget <dollars>', 'set its limit in dollars; none lifts it', dollarsOrNone)
    .option('--budget-tokens <n>', 'the same, in tokens', tokensOrNone)
    .addOption(new Option('--per <period>', 'set how often it renews, in UTC').choices(['day', 'month', 'ever']))
    .option('--limit <n>', 'how many to list', wholeNumber(1, 9_999), 100)
    .option('--offset <n>', 'how many to skip', wholeNumber(0))
    .addOption(ledgerOption())
    .option('--json', 'write JSON: an array, or for one account an object')
    .action(async (name: string | undefined, flags: Flags) => {
      const sets = (flags.budget ?? flags.budgetTokens ?? flags.per) !== undefined;
      if (name === undefined && sets) refuse('Name the account whose budget is to be set.');
      if (name === undefined) return withLedger(flags, (ledger) => list(ledger, flags));
      checkName(name, "The account's name");
      // A budget may be set before the first run.
      await withLedger(flags, (ledger) => showOne(ledger, name, flags, sets), { create: sets });
    });
}

async function list(ledger: LedgerHandle, { limit, offset = 0, json }: Flags): Promise<void> {
  const found = await ledger.call('accounts', { limit: limit + 1, offset });
  const page = found.slice(0, limit);
  if (json) outJson(page);
  else if (page.length === 0) err('There are no accounts.\n');
  else outLines((await import('../views/accounts.js')).accountsTable(page));
  if (found.length > limit) err(`There are more: add --offset ${offset + limit}.\n`);
}

async function showOne(ledger: LedgerHandle, name: string, flags: Flags, sets: boolean): Promise<void> {
  const { account, setAccount } = accountsOn(ledger);
  if (sets) await setAccount(name, changed((await account(name)).budget, flags));
  const found = { name, ...(await account(name)) };
  if (!found.budget && tokensOf(found.spent) === 0 && found.spent.costUsd === 0)
    throw new RookeryError('not_found', `${name} has no budget and has spent nothing: \`rookery accounts\` lists all.`);
  if (flags.json) outJson(found);
  else outLines((await import('../views/accounts.js')).accountsTable([found]));
}

/** What no flag names stays as it is. */
function changed(was: AccountBudget | undefined, changes: Changes): AccountBudget {
  const { budget: usd = was?.usd, budgetTokens: tokens = was?.tokens, per = was?.per } = changes;
  return {
    usd: usd === 'none' ? undefined : usd,
    tokens: tokens === 'none' ? undefined : tokens,
    per: per === 'ever' ? undefined : per,
  };
}
