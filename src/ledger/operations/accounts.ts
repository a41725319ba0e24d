// Budgets with names, which any runs may share.
import { type Account, type AccountBudget, sumUsage, type Usage } from '../../core/usage.js';
import { demandLocks } from '../locks.js';
import { parsed } from '../rows.js';
import type { Amount, Transaction } from '../transaction.js';

type Span = NonNullable<AccountBudget['per']> | 'ever';

/** Each span is always counted, so that a budget which is set or changed later meets the spend of its own period. */
type Tallies = Partial<Record<Span, { since: number; usage: Usage }>>;

export type AccountColumns = { budget: string | null; spent: string };

const SPANS: Span[] = ['ever', 'day', 'month'];

/** When the period that holds `now` began, or the one that is `ahead` of it. */
export function periodStart(span: Span, now: number, ahead = 0): number {
  if (span === 'ever') return 0;
  const date = new Date(now);
  const [year, month] = [date.getUTCFullYear(), date.getUTCMonth()];
  return span === 'day' ? Date.UTC(year, month, date.getUTCDate() + ahead) : Date.UTC(year, month + ahead);
}

/** A process whose clock is behind counts in the later period, and does not start the earlier one afresh. */
function tallyOf(tallies: Tallies, span: Span, now: number) {
  const [since, tally] = [periodStart(span, now), tallies[span]];
  return tally && tally.since >= since ? tally : { since, usage: sumUsage([]) };
}

async function read(tx: Transaction, name: string): Promise<AccountColumns> {
  const known = tx.accounts.get(name);
  if (known) return known;
  const [row] = await tx.query<AccountColumns>('SELECT budget, spent FROM rookery_accounts WHERE name = ?', name);
  return row ?? { budget: null, spent: '{}' };
}

export function toAccount({ budget, spent }: AccountColumns, now: number): Account {
  const given = parsed<Pick<Account, 'budget'>>({ budget });
  return { ...given, spent: tallyOf(JSON.parse(spent), given.budget?.per ?? 'ever', now).usage };
}

export async function accountOf(tx: Transaction, name: string): Promise<Account> {
  return toAccount(await read(tx, name), tx.now);
}

export async function heldByAccount(tx: Transaction, name: string): Promise<Amount> {
  const sums = 'coalesce(sum(tokens), 0) AS tokens, coalesce(sum(nanos), 0) AS nanos';
  return tx.accounts.get(name) ?? tx.one<Amount>(`SELECT ${sums} FROM rookery_account_holds WHERE account = ?`, name);
}

/** A step's hold. */
type Share = Amount & { nodeId: string; n: number };

function adjust(tx: Transaction, name: string, { tokens, nanos }: Amount, sign: 1 | -1): void {
  const known = tx.accounts.get(name);
  if (!known) return;
  known.tokens += sign * tokens;
  known.nanos += sign * nanos;
}

export async function holdAgainst(tx: Transaction, names: string[], share: Share) {
  const { nodeId, n, tokens, nanos } = share;
  const sql = 'INSERT INTO rookery_account_holds VALUES (?, ?, ?, ?, ?)';
  for (const name of names) {
    await tx.defer(`${n} ${nodeId} ${name}`, sql, name, nodeId, n, tokens, nanos);
    adjust(tx, name, share, 1);
  }
}

async function charge(tx: Transaction, name: string, used: Usage): Promise<void> {
  const account = await read(tx, name);
  const tallies: Tallies = JSON.parse(account.spent);
  for (const span of SPANS) {
    const { since, usage } = tallyOf(tallies, span, tx.now);
    tallies[span] = { since, usage: sumUsage([usage, used]) };
  }
  account.spent = JSON.stringify(tallies);
  const sql =
    'INSERT INTO rookery_accounts VALUES (?, NULL, ?) ON CONFLICT (name) DO UPDATE SET spent = excluded.spent';
  await tx.defer(name, sql, name, account.spent);
}

/** Frees a step's holds against these accounts, and charges each what the step used. */
export async function settleWith(tx: Transaction, names: string[], share: Share, used?: Usage) {
  const { nodeId, n } = share;
  const sql = 'DELETE FROM rookery_account_holds WHERE account = ? AND node_id = ? AND n = ?';
  demandLocks(tx, 'accounts', names);
  for (const name of names) {
    await tx.defer(`${n} ${nodeId} ${name}`, sql, name, nodeId, n);
    adjust(tx, name, share, -1);
    if (used) await charge(tx, name, used);
  }
}
