// Faults in a SQLite ledger's storage, which pass after a moment.
import { execFileSync } from 'node:child_process';
import Database from 'better-sqlite3';

const TABLES = ['steps', 'steps', 'rounds', 'holds', 'tasks', 'nodes', 'waits', 'mail', 'leases'];

/** Enough for the program's notes, and less than the database and its log already hold. */
const FULL_DISK_BYTES = 100_000;

const limitFileSize = (bytes) => execFileSync('prlimit', ['--pid', `${process.pid}`, `--fsize=${bytes}:`]);

/** Also ends a fault that an earlier process was killed in. */
export function storageFaults(path, { pick, below }) {
  const database = new Database(path, { timeout: 30_000 });
  const dropTrigger = () => database.exec('DROP TRIGGER IF EXISTS fault');
  let passed;
  dropTrigger();

  /** One at a time, since ending a failing write takes room on the disk. */
  function forAMoment(begin, end) {
    if (passed) return;
    begin();
    passed = new Promise((resolve) => setTimeout(resolve, 1 + below(40))).then(() => {
      end();
      passed = undefined;
    });
  }

  const write = () => `${pick('INSERT', 'UPDATE', 'DELETE')} ON rookery_${pick(...TABLES)}`;
  return {
    failWrites: () =>
      forAMoment(
        () => database.exec(`CREATE TRIGGER fault BEFORE ${write()} BEGIN SELECT RAISE(ABORT, 'a fault'); END`),
        dropTrigger,
      ),
    fillDisk: () =>
      forAMoment(
        () => limitFileSize(FULL_DISK_BYTES),
        () => limitFileSize('unlimited'),
      ),
    passed: () => passed,
    close: () => database.close(),
  };
}
