import type { Awaitable } from '../core/async.js';

export type SqlValue = string | number | null;

/**
 * Runs one statement and returns its rows, or `[]` if it has none. Parameters are marked `?` for SQLite and `$1` for
 * Postgres. Every integer, `bigint` included, must come back as a number.
 */
export type SqlQuery = (sql: string, params: SqlValue[]) => Awaitable<Record<string, unknown>[]>;

/** An SQL connection for the ledger to live in. Rookery runs one transaction on it at a time. */
export interface Store {
  dialect: 'sqlite' | 'postgres';
  /**
   * Runs `work` in a transaction and resolves once that is durable, or rolls back and rejects. A transaction that
   * writes is `BEGIN IMMEDIATE` in SQLite and `READ COMMITTED` in Postgres. `work` may be run again after a failure; in
   * Postgres, even when the fate of the commit is unknown. With `canWait`, the commit need not be flushed to disk until
   * a later transaction is.
   */
  transaction<T>(work: (query: SqlQuery) => Promise<T>, options: { readOnly: boolean; canWait?: boolean }): Promise<T>;
  /** A value that changes when another connection has written. With it, a process that has nothing to do reads less. */
  version?(): unknown;
  /** Called after `runtime.delete`, to erase what the store still keeps of deleted rows. */
  scrub?(): Awaitable<void>;
  close(): Awaitable<void>;
}
