import { existsSync } from 'node:fs';

/**
 * Whether this is a file of a SQLite database in use, such as a ledger. It must not even be read: closing any descriptor
 * of a file drops all of this process's locks on it, and the next process to open the database then deletes its log.
 */
export function isOpenDatabase(file: string): boolean {
  const database = file.replace(/-(wal|shm)$/, '');
  return existsSync(`${database}-wal`) && existsSync(database);
}
