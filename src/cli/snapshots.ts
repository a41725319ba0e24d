// Where the command line keeps each run's snapshots.
import { createHash } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { refuse } from '../core/check.js';
import { runIdOf } from '../core/ids.js';
import { describeTarget, fileOf } from '../ledger/target.js';
import type { History } from '../workspace/snapshots/history.js';
import { type LedgerFlags, ledgerOf, withLedger } from './ledger.js';
import { err } from './terminal/streams.js';
import { oneLine } from './terminal/text.js';

const digestOf = (text: string) => createHash('sha256').update(text).digest('hex').slice(0, 32);

/** Always under a `.rookery`, which neither the workspace tools nor a confined block can write to. */
export function snapshotsOf(target: string, runId: string): string {
  const file = fileOf(target);
  if (!file) return join(homedir(), '.rookery', 'snapshots', digestOf(describeTarget(target)), digestOf(runId));
  const beside = basename(dirname(file)) === '.rookery' ? dirname(file) : join(dirname(file), '.rookery');
  return join(beside, 'snapshots', basename(file), digestOf(runId));
}

export function dropSnapshots(target: string, runId: string): Promise<void> {
  return rm(snapshotsOf(target, runId), { recursive: true, force: true });
}

/** Resolves with nothing, and does not call `use`, if the run has taken no snapshot. */
export async function withHistory<T>(
  flags: LedgerFlags,
  runId: string,
  use: (history: History, isLive: boolean) => Promise<T>,
): Promise<T | undefined> {
  if (runId !== runIdOf(runId)) refuse(`${runId} is part of a run: name ${runIdOf(runId)} instead.`);
  const { live } = await withLedger(flags, (ledger) => ledger.call('inspect', { runId, limit: 1 }));
  const { History } = await import('../workspace/snapshots/history.js');
  const history = await History.find(snapshotsOf(ledgerOf(flags), runId));
  if (!history) {
    err(`${oneLine(runId)} has no snapshots here: it wrote nothing, or ran without them.\n`);
    return undefined;
  }
  try {
    if (!live) await history.recover();
    const { unsure } = history;
    if (unsure.length > 0)
      err(`Left out, since they changed after the run was killed: ${oneLine(unsure.join(', '))}\n`);
    return await use(history, live);
  } finally {
    await history.close();
  }
}
