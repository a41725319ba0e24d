import { type Customer, customerOf } from '../core/customer.js';
import { RookeryError } from '../core/errors.js';
import { childId } from '../core/ids.js';
import type { Json } from '../core/messages.js';
import type { Member } from '../ledger/members.js';
import type { Fence, Ledger, TaskKey, TaskRow } from '../ledger/protocol.js';
import type { ItemEnding, ItemName } from './ending.js';
import { type Entry, readJournal, toTryAgain, trailingFailures, withoutDegraded, withoutFailures } from './journal.js';
import type { ItemOptions, ItemSettings, Rerun } from './types.js';

/** An item as the ledger has it. */
export interface Opened {
  task: TaskKey;
  customer: Customer;
  /** An earlier run began it. */
  known?: true;
  journal: Map<string, Entry>;
  /** The highest step number used. */
  last: number;
  activeMs: number;
  /** How it ended, if it has ended for good. */
  ending?: ItemEnding;
  /** How it had ended, if a rerun has reopened it. */
  earlier?: ItemEnding;
}

export interface Opening {
  /** The item's work is one engine's, so that doing it again is a new task, and no step is kept. */
  isRows?: boolean;
  /** The input, which must be JSON, is stored with the item. */
  storesInput?: boolean;
}

/** Whether an item with this status returns its stored result instead of running again. */
export function isKept({ status, degraded }: Pick<Member, 'status' | 'degraded'>, rerun: ItemSettings['rerun']) {
  const asked = [rerun].flat();
  if (status === 'failed') return !asked.includes('failed');
  return status === 'completed' && !(degraded && asked.includes('degraded'));
}

/** An item that is run again with no context or accounts has those that it was given before. */
export async function openItem(
  ledger: Ledger,
  fence: Fence,
  name: ItemName,
  fingerprint: string,
  settings: ItemOptions & Opening,
): Promise<Opened> {
  let customer = customerOf(settings);
  const meta = (customer.context ?? customer.accounts) === undefined ? undefined : (customer as Json);
  const attach = async (id: string) => {
    customer = {
      ...((await ledger.call('attach', { id, kind: 'item', purpose: 'item', meta }, fence)).meta as Customer),
    };
  };
  const opened = await openTask(ledger, fence, name, fingerprint, settings, attach);
  return { ...opened, customer };
}

async function openTask(
  ledger: Ledger,
  fence: Fence,
  { runId, id }: ItemName,
  fingerprint: string,
  { rerun = [], isRows, storesInput, input }: ItemOptions & Opening,
  attach: (nodeId: string) => Promise<void>,
): Promise<Omit<Opened, 'customer'>> {
  const nodeId = childId(runId, id);
  const known = await ledger.call('lastTask', { nodeId });
  const task = { nodeId, taskId: known?.taskId ?? 'item' };
  const meta = storesInput ? (input as Json) : undefined;
  const open = () => [attach(nodeId), ledger.call('openTask', { ...task, name: id, fingerprint, meta }, fence)];
  if (!known) {
    await Promise.all(open());
    return { task, journal: new Map(), last: 0, activeMs: 0 };
  }
  const isChanged = known.fingerprint !== fingerprint;
  const isRedone = finalEnding(known) && !isKept(known, rerun);
  // A row with no answer has nothing that a corrected input would make wrong.
  if (isRows && (isRedone || (isChanged && known.status !== 'completed'))) {
    task.taskId = `item-${Number(known.taskId.split('-')[1] ?? 1) + 1}`;
    await Promise.all([ledger.call('giveUp', { id: nodeId, reason: 'It was started afresh.' }, fence), ...open()]);
    return { task, known: true, journal: new Map(), last: 0, activeMs: 0 };
  }
  if (isChanged) {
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
  return { task, known: true, journal: readJournal(copies), last: last + copies.length, activeMs: 0, earlier: ending };
}

/** The steps that a rerun keeps, or `undefined` if no rerun was requested for an item with this ending. */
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
