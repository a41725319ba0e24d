// Waiting for room in a budget. Waiters stand in line, and only the first asks the ledger again.
import { setTimeout as sleep } from 'node:timers/promises';
import { abortable, deferred } from '../core/async.js';
import { lineage } from '../core/ids.js';
import type { Fence, Ledger, Operations, Refusal } from './protocol.js';

/** Short beside a model call, which is what frees the room. */
const RETRY_MS = 20;

type Begin = Parameters<Operations['begin']>[0];

/** By budget, a promise that the last in its line has left. */
type Lines = Map<string, Promise<unknown>>;

const linesByLedger = new WeakMap<Ledger, Lines>();

/** Goes to the back of a budget's line, and at the front asks until that budget is no longer in the way. */
async function waitInLine(
  lines: Lines,
  budgetOf: string,
  signal: AbortSignal,
  ask: () => Promise<Refusal | undefined>,
) {
  const ahead = lines.get(budgetOf);
  const left = deferred();
  // One who gives up does not let those behind pass those ahead.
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
      if (refusal?.why !== 'wait' || refusal.nodeId !== budgetOf) return refusal;
      await abortable(sleep(RETRY_MS), signal);
    }
  } finally {
    left.resolve();
  }
}

/**
 * Begins a step, waiting while only other calls' holds are in the way, so the refusal is never `wait`. `onWait` is called
 * once, if there is a wait. Rejects with the signal's reason if it aborts meanwhile, and then the step is not begun.
 */
export async function beginWithinBudget(
  ledger: Ledger,
  args: Begin,
  fence: Fence | undefined,
  { signal, onWait }: { signal: AbortSignal; onWait?(): void },
): Promise<Refusal | undefined> {
  const ask = () => ledger.call('begin', args, fence);
  const known = linesByLedger.get(ledger);
  // A newcomer joins a line that has formed, or small calls could keep a large one waiting for ever.
  let budgetOf = known?.size && args.hold?.bounded ? lineage(args.nodeId).find((id) => known.has(id)) : undefined;
  if (budgetOf === undefined) {
    const refusal = await ask();
    if (refusal?.why !== 'wait') return refusal;
    budgetOf = refusal.nodeId;
  }

  onWait?.();
  const lines: Lines = linesByLedger.get(ledger) ?? new Map();
  linesByLedger.set(ledger, lines);
  for (;;) {
    const refusal: Refusal | undefined = await waitInLine(lines, budgetOf, signal, ask);
    if (refusal?.why !== 'wait') return refusal;
    budgetOf = refusal.nodeId;
  }
}
