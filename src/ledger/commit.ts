// Runs a batch of calls as one transaction.
import { describeError, isStoreFailure, messageOf, RookeryError } from '../core/errors.js';
import { lineage } from '../core/ids.js';
import { LOCKS, lockOf, takeLocks } from './locks.js';
import { checkFence, heartbeat, leaveNumber } from './operations/leases.js';
import { EVERY_RUN, HANDLERS, type Scope, WRITES } from './operations/table.js';
import type { Query, Store } from './store.js';
import { type Known, type Notice, type Owner, Transaction } from './transaction.js';
import type { Answer, Invocation } from './wire.js';
import { FailedWriters } from './write-order.js';

/** More engines than one process runs at once. Stopped ones are not kept at all. */
const MAX_KEPT_NODES = 20_000;

const handlers = HANDLERS as Record<string, (tx: Transaction, args: unknown) => Promise<unknown>>;
const writes = WRITES as Record<string, Scope<unknown> | false>;

/** These only get ready for a step, and nothing acts on them until that step has been recorded. */
const PREPARATIONS = new Set([
  'claim',
  'renew',
  'takeJob',
  'attach',
  'openTask',
  'keepPrompt',
  'readmit',
  'updateNode',
]);

export interface Committed {
  answers: Answer[];
  notices: Notice[];
  /** No call was at fault, and surely none was applied. A Postgres commit that was cut off may have been. */
  storeFailed?: boolean;
}

/** Gives every failure of a store a code that begins `ledger_`. */
export function storageError(cause: unknown): RookeryError {
  if (cause instanceof RookeryError) return cause;
  return new RookeryError('ledger_failed', `The ledger failed: ${messageOf(cause)}`, { cause });
}

export function isWrite([operation]: Invocation): boolean {
  return Boolean(writes[operation]);
}

function isStorageError(error: unknown): boolean {
  return error instanceof RookeryError && isStoreFailure(error.code);
}

/**
 * Takes the locks of every run that the batch writes to, all at once and in one order, so that no two batches deadlock.
 * Then reads the nodes that it writes to.
 */
async function lockRuns(tx: Transaction, calls: Invocation[]): Promise<void> {
  const locks = new Set<number>();
  const nodes = new Set<string>();
  for (const [operation, args] of calls) {
    const scope = writes[operation];
    const id = scope && (await scope(args ?? {}, tx));
    if (id === EVERY_RUN) for (let lock = 0; lock < LOCKS; lock++) locks.add(lock);
    else if (typeof id === 'string') {
      locks.add(lockOf(id));
      for (const each of lineage(id)) nodes.add(each);
    }
  }
  if (locks.size === 0) return;
  await takeLocks(tx, locks);
  await tx.preload([...nodes]);
}

/** A refusal is the call's answer. Anything else that it throws may have left half a write, and ends the transaction. */
async function answer(tx: Transaction, [operation, args, fence]: Invocation): Promise<Answer> {
  try {
    const handler = handlers[operation];
    if (!handler) throw new RookeryError('internal', `The ledger has no operation ${operation}.`);
    if (fence && !tx.fences.has(fence.token)) await checkFence(tx, fence);
    return { value: await handler(tx, args) };
  } catch (error) {
    if (error instanceof RookeryError && !isStorageError(error)) return { error: describeError(error) };
    throw error;
  }
}

/**
 * Returns a function that commits one batch at a time, and never rejects. `keepsReads` is for an SQLite connection that
 * nothing else uses: it can say whether any other has written, and until one has, rows need not be read again.
 * Transactions are numbered on from `batches`. With `beforeCommit`, one that writes leaves its number in SQLite too.
 */
export function committer(
  store: Store,
  owner: Owner,
  keepsReads: boolean,
  batches: number,
): (calls: Invocation[], beforeCommit?: (batch: number, result: Committed) => void) => Promise<Committed> {
  let kept: (Known & { dataVersion?: unknown }) | undefined;

  /** Takes what was kept, so that it is gone unless this transaction commits. */
  async function recall(query: Query): Promise<NonNullable<typeof kept>> {
    const last = kept;
    kept = undefined;
    const dataVersion = keepsReads ? (await query('PRAGMA data_version', []))[0]?.data_version : undefined;
    if (last && last.dataVersion === dataVersion && last.nodes.size <= MAX_KEPT_NODES) return last;
    return { nodes: new Map(), fences: new Set(), dataVersion };
  }

  const failedWriters = new FailedWriters();

  async function commit(
    calls: Invocation[],
    beforeCommit?: (batch: number, result: Committed) => void,
  ): Promise<Committed> {
    const spoilt = new Map<Invocation, Answer>();
    const canWait = calls.every(([operation]) => !writes[operation] || PREPARATIONS.has(operation));
    for (;;) {
      const batch = ++batches;
      const readOnly = !calls.some((call) => writes[call[0]] && !spoilt.has(call));
      let running: Invocation | undefined;
      let known: typeof kept;
      let result: Committed | undefined;

      const work = async (query: Query): Promise<Committed> => {
        running = undefined;
        known = await recall(query);
        const tx = new Transaction(query, store.dialect, owner, known);
        if (store.dialect === 'postgres' && !readOnly) {
          // A commit whose answer was lost with its connection has left its number, and must not be applied again.
          if (!(await heartbeat(tx, batch)) && result) return result;
          await lockRuns(tx, calls);
        } else if (beforeCommit && !readOnly) await leaveNumber(tx, batch);
        const answers: Answer[] = [];
        const failed = new FailedWriters(failedWriters);
        for (running of calls)
          answers.push(
            failed.note(running, spoilt.get(running) ?? failed.refusal(running) ?? (await answer(tx, running))),
          );
        running = undefined;
        await tx.flush();
        result = { answers, notices: tx.notices };
        if (!readOnly) beforeCommit?.(batch, result);
        return result;
      };

      try {
        const committed = await store.transaction(work, { readOnly, canWait });
        if (keepsReads) kept = known;
        return committed;
      } catch (cause) {
        const failed = { error: describeError(storageError(cause)) };
        if (!running || isStorageError(cause))
          return { answers: calls.map(() => failed), notices: [], storeFailed: store.dialect === 'sqlite' || !result };
        // One call broke the transaction, so the others go again without it.
        spoilt.set(running, failed);
      }
    }
  }

  return async (calls, beforeCommit) => {
    const committed = await commit(calls, beforeCommit);
    for (const [index, call] of calls.entries()) failedWriters.note(call, committed.answers[index] as Answer);
    return committed;
  };
}
