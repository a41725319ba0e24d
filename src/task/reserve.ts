// Waiting for room in a budget. Waiters queue, and only the first asks the ledger again.
import { setTimeout as sleep } from 'node:timers/promises';
import { abortable, deferred } from '../core/async.js';
import { lineage } from '../core/ids.js';
import { CANCELLED, type Ending } from '../core/result.js';
import { budgetOfAccount } from '../core/usage.js';
import type { Fence, Ledger, Operations, Refusal } from '../ledger/protocol.js';
import type { Bill } from './bill.js';

/** Short beside a model call, which is what frees the room. */
const RETRY_MS = 20;

type Begin = Omit<Parameters<Operations['begin']>[0], 'hold'>;

type Answer = Refusal | 'cancelled' | undefined;

/** By budget, a promise that the last in its line has left. */
type Lines = Map<string, Promise<unknown>>;

const linesByLedger = new WeakMap<Ledger, Lines>();

/** Goes to the back of a budget's line, and at the front asks until that budget is no longer in the way. */
async function waitInLine(lines: Lines, budgetOf: string, signal: AbortSignal, ask: () => Promise<Answer>) {
  const ahead = lines.get(budgetOf);
  const left = deferred();
  // A waiter that gives up must not let those behind it overtake those ahead of it.
  const last = left.promise.then(async () => {
    await ahead;
    if (lines.get(budgetOf) === last) lines.delete(budgetOf);
  });
  lines.set(budgetOf, last);
  try {
    await abortable(ahead ?? sleep(RETRY_MS), signal);
    for (;;) {
      // Not abortable: a step that the ledger begins must be reported, or its hold would never be freed.
      const refusal = await ask();
      if (refusal === 'cancelled' || refusal?.why !== 'wait' || refusal.nodeId !== budgetOf) return refusal;
      await abortable(sleep(RETRY_MS), signal);
    }
  } finally {
    left.resolve();
  }
}

/**
 * Begins a model step with its cost set aside, waiting while only other calls' holds are in the way. Returns an ending if
 * a budget cannot pay or the task is cancelled. `onWait` is called once, if there is a wait.
 * Rejects with the signal's reason if it aborts meanwhile.
 */
export async function reserve(
  ledger: Ledger,
  args: Begin,
  bill: Bill,
  { fence, signal, onWait }: { fence: Fence; signal: AbortSignal; onWait(): void },
): Promise<Ending<'budget_exceeded' | 'cancelled'> | undefined> {
  const ask = async (): Promise<Answer> => {
    const refusal = await ledger.call('begin', { ...args, hold: bill.hold }, fence);
    return typeof refusal === 'object' && bill.meet(refusal) ? ask() : refusal;
  };
  const lines: Lines = linesByLedger.get(ledger) ?? new Map();
  linesByLedger.set(ledger, lines);
  // A newcomer joins a line that has formed, or small calls could keep a large one waiting for ever.
  const budgets = lines.size > 0 ? [...(args.accounts ?? []).map(budgetOfAccount), ...lineage(args.nodeId)] : [];
  let budgetOf = budgets.find((id) => lines.has(id));
  if (budgetOf !== undefined) onWait();
  for (;;) {
    const refusal = await (budgetOf === undefined ? ask() : waitInLine(lines, budgetOf, signal, ask));
    if (refusal === 'cancelled') return CANCELLED;
    if (refusal?.why !== 'wait') return refusal && bill.pause(refusal);
    if (budgetOf === undefined) onWait();
    budgetOf = refusal.nodeId;
  }
}
