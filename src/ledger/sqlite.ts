import { existsSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type Sqlite from 'better-sqlite3';
import type { Awaitable } from '../core/async.js';
import { describeError, RookeryError } from '../core/errors.js';
import { noLedger } from './schema.js';
import type { Query, Store } from './store.js';

/** Writers hold the lock for milliseconds, so one that holds it this long is frozen. */
const BUSY_MS = 30_000;

/** SQLite's smallest page. It would take a one-byte file for an empty database, and overwrite it. */
const MIN_FILE_BYTES = 512;

const FAILURES: [cause: RegExp, code: string, what: string][] = [
  [
    /^(SQLITE_FULL|SQLITE_IOERR_SHMSIZE|ENOSPC|EDQUOT)/,
    'ledger_full',
    'cannot grow: the disk is full. Free some space',
  ],
  [
    /^(SQLITE_(READONLY|CANTOPEN|PERM)|EACCES|EPERM|EROFS)/,
    'ledger_unwritable',
    'cannot be written. Make it and its folder writable, or name another',
  ],
  [/^(ENOTDIR|EEXIST|ENOENT|ELOOP|ENAMETOOLONG)/, 'ledger_unwritable', 'has no usable folder. Name another'],
  [/^SQLITE_NOTADB/, 'ledger_invalid', 'is not a Rookery ledger, and was left as it is. Name another'],
  [/^SQLITE_CORRUPT/, 'ledger_corrupt', 'is damaged. Restore it from a copy, or name another'],
  [/^SQLITE_BUSY/, 'ledger_busy', `has been locked by another process for ${BUSY_MS / 1000} s. End that process`],
  [/^SQLITE_IOERR/, 'ledger_io', 'could not be read or written. Check the disk, its free space and any quota'],
];

function explain(cause: unknown, path: string): unknown {
  const { code = '', message } = describeError(cause);
  const known = FAILURES.find(([pattern]) => pattern.test(code));
  return known ? new RookeryError(known[1], `The ledger at ${path} ${known[2]} (${message}).`, { cause }) : cause;
}

/** Waits for another process's lock on a timer, since SQLite's own wait would block the thread. */
async function patiently<T>(path: string, attempt: () => Awaitable<T>): Promise<T> {
  const began = performance.now();
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      const busy = describeError(error).code?.startsWith('SQLITE_BUSY');
      if (!busy || performance.now() - began > BUSY_MS) throw explain(error, path);
      await sleep(1 + Math.random() * 4);
    }
  }
}

function notALedger(path: string, what: string): RookeryError {
  return new RookeryError('ledger_invalid', `${path} is ${what}, not a Rookery ledger. It was left as it is.`);
}

function prepareFile(path: string, create: boolean): void {
  if (!existsSync(path)) {
    if (!create) throw noLedger(path);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    try {
      // SQLite would make it readable by all. Its -wal and -shm files take this one's mode.
      writeFileSync(path, '', { flag: 'wx', mode: 0o600 });
    } catch (error) {
      if (describeError(error).code !== 'EEXIST') throw error;
    }
    return;
  }
  const file = statSync(path);
  if (!file.isFile()) throw notALedger(path, file.isDirectory() ? 'a folder' : 'a special file');
  if (file.size > 0 && file.size < MIN_FILE_BYTES) throw notALedger(path, 'some other file');
}

function configure(db: Sqlite.Database, path: string, create: boolean): void {
  const tables = db.prepare('SELECT name FROM sqlite_master').pluck().all();
  if (!tables.includes('rookery_format')) {
    if (tables.length > 0) throw notALedger(path, "another program's SQLite database");
    if (!create) throw noLedger(path);
    // A 4 KB page holds one 2 KB tool result and wastes the rest.
    db.pragma('page_size = 8192');
    db.pragma('auto_vacuum = FULL');
  }
  db.pragma('journal_mode = WAL');
  db.pragma('synchronous = FULL');
  db.pragma('temp_store = MEMORY');
  db.pragma(`journal_size_limit = ${16 * 2 ** 20}`);
}

function connect(path: string, create: boolean): Sqlite.Database {
  if (path !== ':memory:') prepareFile(path, create);
  // Required, because importing a CommonJS package first parses it for its exports.
  const Database: typeof Sqlite = createRequire(import.meta.url)('better-sqlite3');
  const db = new Database(path, { timeout: 0 });
  try {
    configure(db, path, create);
    return db;
  } catch (error) {
    db.close();
    throw error;
  }
}

export async function openSqlite(path: string, create: boolean): Promise<Store> {
  const db = await patiently(path, () => connect(path, create));
  const statements = new Map<string, Sqlite.Statement<unknown[], Record<string, unknown>>>();

  const query: Query = (sql, params) => {
    let statement = statements.get(sql);
    if (!statement) {
      statement = db.prepare(sql);
      statements.set(sql, statement);
    }
    if (statement.reader) return statement.all(...params);
    statement.run(...params);
    return [];
  };

  return {
    dialect: 'sqlite',
    transaction: (work, { readOnly }) =>
      patiently(path, async () => {
        query(readOnly ? 'BEGIN' : 'BEGIN IMMEDIATE', []);
        try {
          const result = await work(query);
          query('COMMIT', []);
          return result;
        } finally {
          if (db.inTransaction) query('ROLLBACK', []);
        }
      }),
    close() {
      try {
        // Closing folds the log in only if no other process has the ledger open.
        db.pragma('wal_checkpoint(TRUNCATE)');
      } catch {
        // On a full disk the log stays, whole, for the next process to read.
      }
      db.close();
    },
  };
}
