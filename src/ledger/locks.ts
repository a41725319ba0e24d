// Postgres advisory locks. Each run and each account has a lock, and belongs to a group that has one too. A transaction
// either takes shared locks on the groups and exclusive locks on their members, or exclusive locks on whole groups. To
// avoid deadlock it locks runs before accounts, groups before members, and each set in numerical order.
import { hash } from 'node:crypto';
import { arrayOf } from './rows.js';
import { LOCK_SPACE } from './schema.js';
import { ALL, type Lockable, type Names, type Transaction } from './transaction.js';

/** A server has room for only a few thousand locks in all, so a transaction that needs more than this takes whole groups. */
const MAX_MEMBERS = 256;

const RUN_GROUPS = 64;

interface Kind {
  /** The first key of the members' locks. That of the groups' is `LOCK_SPACE`. */
  space: number;
  groups: number[];
  groupOf(name: string): number;
}

const KINDS: Record<Lockable, Kind> = {
  runs: {
    space: LOCK_SPACE + 1,
    groups: Array.from({ length: RUN_GROUPS }, (_, group) => group),
    // Part of format 2: processes that share a ledger exclude each other only if they agree on this.
    groupOf: (runId) => Buffer.from(runId).reduce((sum, byte) => (sum * 31 + byte) % 65_521, 0) % RUN_GROUPS,
  },
  accounts: { space: LOCK_SPACE + 2, groups: [RUN_GROUPS], groupOf: () => RUN_GROUPS },
};

/** A hash collision is harmless: it only makes two names wait for each other. */
const keyOf = (name: string) => hash('sha256', name, 'buffer').readInt32BE();

const ascending = (keys: number[]) => [...new Set(keys)].sort((a, b) => a - b);

/** A transaction calls this once for each kind. */
export async function takeLocks(tx: Transaction, lockable: Lockable, names: Names): Promise<void> {
  const kind = KINDS[lockable];
  tx.locked[lockable] = names;
  if (names !== ALL && names.size === 0) return;
  const groups = names === ALL ? kind.groups : ascending([...names].map(kind.groupOf));
  const members = names === ALL || names.size > MAX_MEMBERS ? [] : ascending([...names].map(keyOf));
  const lockGroup = members.length > 0 ? 'pg_advisory_xact_lock_shared' : 'pg_advisory_xact_lock';
  await tx.query(
    `SELECT count(CASE WHEN place <= ? THEN ${lockGroup}(${LOCK_SPACE}, k) ELSE pg_advisory_xact_lock(${kind.space}, k) END)
      FROM unnest(CAST(? AS INTEGER[])) WITH ORDINALITY AS keys (k, place)`,
    groups.length,
    arrayOf([...groups, ...members]),
  );
}

/** The transaction needs a lock that it could only take out of order. It is retried with all locks of that kind. */
export class UnforeseenLock extends Error {
  constructor(readonly kind: Lockable) {
    super(`The transaction has not locked the ${kind} that it writes to.`);
  }
}

/** Throws `UnforeseenLock` unless the transaction has these locks. */
export function demandLocks(tx: Transaction, kind: Lockable, names: string[]): void {
  const locked = tx.locked[kind];
  if (locked !== ALL && !names.every((name) => locked.has(name))) throw new UnforeseenLock(kind);
}
