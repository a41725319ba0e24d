import { existsSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type Sqlite from 'better-sqlite3';
import type { Awaitable } from '../core/async.js';
import { awakeNow } from '../core/awake.js';
import { describeError, RookeryError } from '../core/errors.js';
import { noLedger } from './schema.js';
import { openDatabase } from './sqlite-driver.js';
import type { SqlQuery, Store } from './store.js';

/** Writers hold the lock for milliseconds, so a long wait means that one is frozen, and may yet resume. */
const BUSY_MS = 30 * 60_000;
/** How long a disk may refuse writes before calls fail. A disk that stays full has to be reported. */
const DISK_MS = 10_000;
const MAX_PAUSE_MS = 100;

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
  [
    /^SQLITE_BUSY/,
    'ledger_busy',
    `has been locked by another process for ${BUSY_MS / 60_000} minutes. End that process`,
  ],
  [/^SQLITE_IOERR/, 'ledger_io', 'could not be read or written. Check the disk, its free space and any quota'],
];

function explain(cause: unknown, path: string): unknown {
  const { code = '', message } = describeError(cause);
  const known = FAILURES.find(([pattern]) => pattern.test(code));
  return known ? new RookeryError(known[1], `The ledger at ${path} ${known[2]} (${message}).`, { cause }) : cause;
}

/**
 * Waits for another process's lock, or for the disk, on a timer, since SQLite's own wait would block the thread.
 * `trouble` is shared by writes, so that those queued behind one that gave up do not each wait as long.
 */
async function patiently<T>(path: string, attempt: () => Awaitable<T>, trouble: { since?: number } = {}): Promise<T> {
  for (;;) {
    try {
      const result = await attempt();
      trouble.since = undefined;
      return result;
    } catch (error) {
      const { code = '' } = describeError(error);
      const limitMs = code.startsWith('SQLITE_BUSY') ? BUSY_MS : /^SQLITE_(FULL|IOERR)/.test(code) ? DISK_MS : 0;
      if (limitMs === 0) throw explain(error, path);
      trouble.since ??= awakeNow();
      const waitedMs = awakeNow() - trouble.since;
      if (waitedMs > limitMs) throw explain(error, path);
      await sleep(Math.min(waitedMs / 100, MAX_PAUSE_MS) + 1 + Math.random() * 4);
    }
  }
}

/** SQLite would go on writing to a file that has been deleted, and all of it would be lost at the end. */
function watchFile(path: string): () => void {
  if (path === ':memory:') return () => {};
  const { ino } = statSync(path);
  return () => {
    if (statSync(path, { throwIfNoEntry: false })?.ino === ino) return;
    const message = `The ledger at ${path} was deleted, moved or replaced while in use, so nothing more can be recorded.`;
    throw new RookeryError('ledger_not_found', message);
  };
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

/** Only a `.rookery` folder is Rookery's own. A `.gitignore` that is there already is the user's to change. */
function hideFromGit(path: string): void {
  let folder = dirname(path);
  for (; basename(folder) !== '.rookery'; folder = dirname(folder)) if (folder === dirname(folder)) return;
  try {
    writeFileSync(join(folder, '.gitignore'), '*\n', { flag: 'wx' });
  } catch {
    // The ledger works without it, and reports for itself a folder that cannot be written.
  }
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
  // On macOS a plain fsync leaves the data in the drive's cache. Other systems ignore this.
  db.pragma('fullfsync = ON');
  // A backup is in another mode, and changing that is a write.
  if (create) db.pragma('journal_mode = WAL');
  db.pragma('synchronous = FULL');
  db.pragma('temp_store = MEMORY');
  db.pragma(`journal_size_limit = ${16 * 2 ** 20}`);
}

function connect(path: string, create: boolean): Sqlite.Database {
  if (path !== ':memory:') prepareFile(path, create);
  if (create) hideFromGit(path);
  const db = openDatabase(path);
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
  const checkFile = watchFile(path);
  const writeTrouble = {};
  const statements = new Map<string, Sqlite.Statement<unknown[], Record<string, unknown>>>();

  const query: SqlQuery = (sql, params) => {
    let statement = statements.get(sql);
    if (!statement) {
      // SQLite compiles a statement again at each run if a bare parameter could sway its plan. A unary plus hides the value.
      statement = db.prepare(sql.replaceAll('?', '+?'));
      statements.set(sql, statement);
    }
    if (statement.reader) return statement.all(...params);
    statement.run(...params);
    return [];
  };

  let flushes = true;
  /** The log is flushed as a whole, so a commit that is not flushed becomes durable with the next that is. */
  function setFlushing(wanted: boolean): void {
    if (wanted !== flushes) db.exec(`PRAGMA synchronous = ${wanted ? 'FULL' : 'NORMAL'}`);
    flushes = wanted;
  }

  return {
    dialect: 'sqlite',
    version() {
      try {
        return (query('PRAGMA data_version', []) as { data_version: number }[])[0]?.data_version;
      } catch {
        return undefined;
      }
    },
    transaction: (work, { readOnly, canWait }) =>
      patiently(
        path,
        async () => {
          if (!readOnly) checkFile();
          if (!readOnly) setFlushing(!canWait);
          query(readOnly ? 'BEGIN' : 'BEGIN IMMEDIATE', []);
          try {
            const result = await work(query);
            query('COMMIT', []);
            return result;
          } finally {
            if (db.inTransaction) query('ROLLBACK', []);
          }
        },
        readOnly ? {} : writeTrouble,
      ),
    async scrub() {
      // Not `secure_delete`, which misses the copies that are left in a page when its rows are moved.
      await patiently(path, () => {
        setFlushing(true);
        db.pragma('temp_store = FILE');
        try {
          db.exec('VACUUM');
        } finally {
          db.pragma('temp_store = MEMORY');
        }
      });
      await patiently(path, () => {
        // The log keeps every version of a page until it is emptied, which has to wait for other processes' reads.
        const [{ busy }] = db.pragma('wal_checkpoint(TRUNCATE)') as [{ busy: number }];
        if (busy) throw Object.assign(new Error('the log is in use'), { code: 'SQLITE_BUSY' });
      });
    },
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
