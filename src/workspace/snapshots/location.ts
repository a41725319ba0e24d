// Where each run's snapshots and copies are kept.

import { createHash } from 'node:crypto';
import { homedir } from 'node:os';
import { basename, dirname, join, relative, sep } from 'node:path';
import { isWithin, realPath } from '../../code/sandbox/paths.js';
import { filesOfLedger } from '../../core/secret-files.js';
import { describeTarget, fileOf } from '../../ledger/target.js';

export const digestOf = (text: string): string => createHash('sha256').update(text).digest('hex').slice(0, 32);

/** Always under a `.rookery`, which neither the workspace tools nor a confined block can write to. */
export function snapshotsOf(target: string, runId: string): string {
  const file = fileOf(target);
  if (!file) return inHome(describeTarget(target), runId);
  const beside = basename(dirname(file)) === '.rookery' ? dirname(file) : join(dirname(file), '.rookery');
  return join(beside, 'snapshots', basename(file), digestOf(runId));
}

/** For a ledger that is no file. */
export function inHome(ledgerName: string, runId: string, home = homedir()): string {
  return join(home, '.rookery', 'snapshots', digestOf(ledgerName), digestOf(runId));
}

/** The ledger's files, as paths from the folder. */
export function ledgerFilesIn(folder: string, ledgerFile: string | undefined): string[] {
  const real = ledgerFile && realPath(ledgerFile);
  const path = real && relative(folder, real).replaceAll(sep, '/');
  return path ? filesOfLedger(path) : [];
}

/** A folder as the store at `dir` records it. A project that is moved or copied must not have its snapshots act on the old place. */
export function portable(dir: string, folder: string): string {
  return isWithin(dir, folder) || isWithin(folder, dir) ? relative(dir, folder) : folder;
}
