// How commands reach a run's snapshots and copies.
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { refuse } from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import { pathOf, runIdOf } from '../core/ids.js';
import type { LedgerHandle } from '../ledger/open.js';
import type { RunView } from '../ledger/views.js';
import type { Copy } from '../workspace/snapshots/copy.js';
import type { History } from '../workspace/snapshots/history.js';
import { snapshotsOf } from '../workspace/snapshots/location.js';
import type { RunStore } from '../workspace/snapshots/store.js';
import { idFor, type LedgerFlags, ledgerOf, withLedger } from './ledger.js';
import { err } from './terminal/streams.js';
import { oneLine } from './terminal/text.js';

export function dropSnapshots(target: string, runId: string): Promise<void> {
  return rm(snapshotsOf(target, runId), { recursive: true, force: true });
}

/** With `owned`, what a crash left open is finished first. Returns undefined if the run has no snapshots here. */
export async function openStore(flags: LedgerFlags, ledger: LedgerHandle, run: RunView, owned: boolean) {
  const dir = snapshotsOf(ledgerOf(flags), run.id);
  if (!existsSync(dir)) return undefined;
  const { RunStore } = await import('../workspace/snapshots/store.js');
  const store = await RunStore.open({ dir, createdAt: run.createdAt, ledgerFile: ledger.path, owned });
  return store.exists ? store : undefined;
}

/** With `changes`, holds the run's lease meanwhile, so that no resume or other command writes at the same time. */
export function withStore<T>(
  flags: LedgerFlags,
  runId: string,
  { changes }: { changes: boolean },
  use: (store: RunStore | undefined, ledger: LedgerHandle) => Promise<T>,
): Promise<T> {
  if (runId !== runIdOf(runId)) refuse(`${runId} is part of a run: name ${runIdOf(runId)} instead.`);
  return withLedger(flags, async (ledger) => {
    const run = await ledger.call('inspect', { runId, limit: 1 });
    if (changes && run.live)
      throw new RookeryError('run_live', `${runId} is still running: cancel it, or wait for it to end.`);
    const lease = changes ? await ledger.claim(runId, { signal() {}, lost() {} }) : undefined;
    const store = await openStore(flags, ledger, run, !run.live);
    try {
      return await use(store, ledger);
    } finally {
      await store?.close();
      await lease?.release();
    }
  });
}

/** Returns the run's change histories, and warns on stderr about anything that they do not cover. */
export async function historiesIn(store: RunStore | undefined, runId: string): Promise<History[]> {
  if (!store) err(`${oneLine(runId)} has no snapshots here: it wrote nothing, or ran without them.\n`);
  const histories = (await store?.histories()) ?? [];
  const unsure = histories.flatMap((history) => history.unsure);
  if (unsure.length > 0) err(`Left out, since they changed after the run was killed: ${oneLine(unsure.join(', '))}\n`);
  return histories;
}

export async function copyIn(store: RunStore | undefined, ledger: LedgerHandle, given: string): Promise<Copy> {
  const copy = await store?.findCopy(await idFor(ledger, given));
  if (copy) return copy;
  const ids = ((await store?.copies()) ?? []).map(({ engineId }) => pathOf(engineId));
  const others =
    ids.length > 0
      ? `Engines with a copy: ${ids.slice(0, 10).join(', ')}.`
      : 'No engine of the run has one on this machine.';
  throw new RookeryError('not_isolated', `${given} has no copy of its own. ${others}`);
}
