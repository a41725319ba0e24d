// Postgres's advisory locks. A transaction takes those of its runs first and in order, and that of accounts last.
import { runIdOf } from '../core/ids.js';
import { LOCK_SPACE } from './schema.js';
import type { Transaction } from './transaction.js';

/** Runs share this many locks, since a server has room for only a few thousand in all. */
export const LOCKS = 64;

export function lockOf(id: string): number {
  let hash = 0;
  for (const byte of Buffer.from(runIdOf(id))) hash = (hash * 31 + byte) % 65_521;
  return hash % LOCKS;
}

export async function takeLocks(tx: Transaction, locks: Iterable<number>): Promise<void> {
  await tx.query(
    `SELECT count(pg_advisory_xact_lock(${LOCK_SPACE}, k)) FROM unnest(CAST(? AS INTEGER[])) AS k`,
    `{${[...locks].sort((a, b) => a - b).join(',')}}`,
  );
}

/** One lock for all, since a transaction learns only as it goes which accounts it writes to. */
export async function lockAccounts(tx: Transaction): Promise<void> {
  if (tx.dialect === 'postgres' && !tx.hasAccounts) await takeLocks(tx, [LOCKS]);
  tx.hasAccounts = true;
}

/** Whether the transaction may write to one more run. It does not wait, since that would be out of order. */
export async function tryLockRun(tx: Transaction, id: string): Promise<boolean> {
  if (tx.dialect !== 'postgres') return true;
  const sql = `SELECT 1 WHERE pg_try_advisory_xact_lock(${LOCK_SPACE}, CAST(? AS INTEGER))`;
  return (await tx.query(sql, lockOf(id))).length > 0;
}
