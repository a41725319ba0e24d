import { RookeryError } from '../core/errors.js';
import { childId } from '../core/ids.js';
import type { Fence, Ledger, TaskKey, TaskRow } from '../ledger/protocol.js';
import type { ItemEnding, ItemName } from './ending.js';
import { type Entry, readJournal, toTryAgain, trailingFailures, withoutDegraded, withoutFailures } from './journal.js';
import type { ItemSettings, Rerun } from './types.js';

/** An item as the ledger has it. */
export interface Opened {
  task: TaskKey;
  /** An earlier run began it. */
  known?: true;
  journal: Map<string, Entry>;
  /** The highest step number used. */
  last: number;
  activeMs: number;
  /** How it ended, if it has ended for good. */
  ending?: ItemEnding;
}

export async function openItem(
  ledger: Ledger,
  fence: Fence,
  { runId, id }: ItemName,
  fingerprint: string,
  { rerun = [] }: ItemSettings,
): Promise<Opened> {
  const task = { nodeId: childId(runId, id), taskId: 'item' };
  const open = () => [
    ledger.call('attach', { id: task.nodeId, kind: 'item', purpose: 'item' }, fence),
    ledger.call('openTask', { ...task, name: id, fingerprint }, fence),
  ];
  const known = await ledger.call('lastTask', { nodeId: task.nodeId });
  if (!known) {
    await Promise.all(open());
    return { task, journal: new Map(), last: 0, activeMs: 0 };
  }
  if (known.fingerprint !== fingerprint) {
    const message = `The item ${id} of run ${runId} was started with another input. Give this input a key of its own.`;
    throw new RookeryError('task_changed', message);
  }

  const { steps, last } = await ledger.call('steps', task);
  const journal = readJournal(steps);
  const entries = [...journal.values()];
  const ending = finalEnding(known);
  if (!ending) {
    await Promise.all(open());
    const retried = trailingFailures(entries).filter((entry) => !entry.data.notes.unsafe);
    return {
      task,
      known: true,
      journal: readJournal([...entries, ...retried.map(toTryAgain)]),
      last,
      activeMs: known.activeMs,
    };
  }

  const kept = keptForRerun(journal, ending, [rerun].flat());
  if (!kept) return { task, journal, last, activeMs: known.activeMs, ending };

  // The old steps are set aside and the kept ones written again, without their usage, which is already counted.
  // Asked for in one turn, all of it commits together.
  const copies = kept.map(({ usage: _, ...entry }, index) => ({ ...entry, n: last + index + 1 }));
  await Promise.all([
    ledger.call('rewind', task, fence),
    ...copies.map((step) => ledger.call(step.status === 'begun' ? 'begin' : 'finish', { ...task, step }, fence)),
    ledger.call('updateTask', { ...task, status: 'suspended', activeMs: 0 }, fence),
    ...open(),
  ]);
  return { task, known: true, journal: readJournal(copies), last: last + copies.length, activeMs: 0 };
}

/** Nothing if no rerun was asked for an item that ended like this. */
function keptForRerun(journal: Opened['journal'], ending: ItemEnding, asked: readonly Rerun[]): Entry[] | undefined {
  if (ending.status === 'completed') {
    return ending.degraded && asked.includes('degraded') ? withoutDegraded(journal) : undefined;
  }
  if (!asked.includes('failed')) return undefined;
  const kept = withoutFailures([...journal.values()], ending.error);
  return asked.includes('degraded') && kept.some((entry) => entry.degraded) ? withoutDegraded(readJournal(kept)) : kept;
}

function finalEnding({ status, value, degraded, reason, error }: TaskRow): ItemEnding | undefined {
  if (status === 'completed') return { status, value, degraded };
  if (status === 'failed') return { status, reason, error: error && { ...error, code: error.code ?? 'item_failed' } };
  return undefined;
}
