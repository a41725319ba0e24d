// Runs a batch of calls as one transaction.
import { describeError, isStoreFailure, messageOf, RookeryError } from '../core/errors.js';
import { stagesOf } from './lanes.js';
import { UnforeseenLock } from './locks.js';
import { checkFence, heartbeat, leaveNumber } from './operations/leases.js';
import { HANDLERS, isWrite } from './operations/table.js';
import { oneAtATime } from './pipeline.js';
import { lockAndPreload, type Reach } from './preload.js';
import type { SqlQuery, Store } from './store.js';
import { type Known, type Lockable, type Notice, type Owner, Transaction } from './transaction.js';
import type { Answer, Invocation } from './wire.js';
import { FailedWriters } from './write-order.js';

/** More engines than one process runs at once. Stopped ones are not kept at all. */
const MAX_KEPT_NODES = 20_000;

const handlers = HANDLERS as Record<string, (tx: Transaction, args: unknown) => Promise<unknown>>;

/**
 * These only prepare for a step, and nothing acts on them until that step is recorded. So their commit need not be
 * flushed to disk.
 */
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
  /**
   * The store failed, not any one call, and it is certain that nothing was applied. Not set if a Postgres commit was
   * cut off, since that may have been applied.
   */
  storeFailed?: boolean;
}

/** Wraps a store's failure in an error whose code begins `ledger_`. */
export function storageError(cause: unknown): RookeryError {
  if (cause instanceof RookeryError) return cause;
  return new RookeryError('ledger_failed', `The ledger failed: ${messageOf(cause)}`, { cause });
}

function isStorageError(error: unknown): boolean {
  return error instanceof RookeryError && isStoreFailure(error.code);
}

/**
 * Runs one call. A `RookeryError` that is not a storage failure becomes the call's answer. Any other error may have
 * left a partial write, so it aborts the transaction.
 */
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

/** Like `Promise.all`, but waits for all even if one fails, so that none sends a statement after the rollback. */
async function together<const T extends unknown[]>(work: T) {
  await Promise.allSettled(work);
  return Promise.all(work);
}

/** Answers the calls lane by lane, and returns the answers in the order of the calls. */
async function inLanes(
  tx: Transaction,
  calls: Invocation[],
  reaches: Map<Invocation, Reach>,
  answerTo: (call: Invocation) => Promise<Answer>,
): Promise<Answer[]> {
  const answers = new Map<Invocation, Answer>();
  for (const lanes of stagesOf(calls, reaches)) {
    tx.hasLanes = lanes.length > 1;
    await together(
      lanes.map(async (lane) => {
        for (const call of lane) answers.set(call, await answerTo(call));
      }),
    );
  }
  return calls.map((call) => answers.get(call) as Answer);
}

/**
 * Returns a function that commits one batch at a time, and never rejects. `isOwn` says that Rookery opened the store.
 * Its own SQLite connection can say whether any other has written, and until one has, rows need not be read again.
 * Transactions are numbered on from `batches`. With `beforeCommit`, one that writes stores its number on SQLite too, as
 * it always does on Postgres.
 */
export function committer(
  store: Store,
  owner: Owner,
  isOwn: boolean,
  batches: number,
): (calls: Invocation[], beforeCommit?: (batch: number, result: Committed) => void) => Promise<Committed> {
  const isPostgres = store.dialect === 'postgres';
  const keepsReads = isOwn && !isPostgres;
  let kept: (Known & { dataVersion?: unknown }) | undefined;

  /**
   * Returns the rows cached by the last transaction, if they are still valid. The cache is put back only if this
   * transaction commits.
   */
  async function recall(query: SqlQuery): Promise<NonNullable<typeof kept>> {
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
    const canWait = calls.every((call) => !isWrite(call) || PREPARATIONS.has(call[0]));
    /** Writes are deferred, and calls run in lanes. */
    let isBatched = isPostgres;
    const locksAll = new Set<Lockable>();
    for (;;) {
      const batch = ++batches;
      const readOnly = !calls.some((call) => isWrite(call) && !spoilt.has(call));
      let running: Invocation | undefined;
      /** The calls have begun and the commit has not, so a failure has surely applied nothing. */
      let isApplying = false;
      let known: typeof kept;
      let result: Committed | undefined;

      const work = async (query: SqlQuery): Promise<Committed> => {
        running = undefined;
        isApplying = false;
        known = await recall(query);
        const tx = new Transaction(
          isPostgres && !isOwn ? oneAtATime(query) : query,
          store.dialect,
          owner,
          known,
          isBatched,
        );
        let reaches: Map<Invocation, Reach> | undefined;
        if (isPostgres) {
          const [isNew, found] = await together([
            readOnly || heartbeat(tx, batch),
            lockAndPreload(tx, calls, locksAll),
          ]);
          // If the connection dropped during a commit that succeeded, its number is already stored. Do not apply it
          // again.
          if (!isNew && result) return result;
          reaches = found;
        } else if (beforeCommit && !readOnly) await leaveNumber(tx, batch);
        isApplying = true;
        const failed = new FailedWriters(failedWriters);
        const answerTo = async (call: Invocation) => {
          running = call;
          return failed.note(call, spoilt.get(call) ?? failed.refusal(call) ?? (await answer(tx, call)));
        };
        let answers: Answer[] = [];
        if (isBatched && reaches) answers = await inLanes(tx, calls, reaches, answerTo);
        else for (const call of calls) answers.push(await answerTo(call));
        running = undefined;
        await tx.finish();
        isApplying = false;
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
        const mayRetry = isApplying && !isStorageError(cause);
        if (cause instanceof UnforeseenLock) locksAll.add(cause.kind);
        // A batched statement cannot be traced to one call. Retry without batching, to find the call that fails.
        else if (mayRetry && isBatched) isBatched = false;
        // One call broke the transaction, so the others are retried without it.
        else if (mayRetry && running) spoilt.set(running, failed);
        else return { answers: calls.map(() => failed), notices: [], storeFailed: !isPostgres || !result };
      }
    }
  }

  return async (calls, beforeCommit) => {
    const committed = await commit(calls, beforeCommit);
    for (const [index, call] of calls.entries()) failedWriters.note(call, committed.answers[index] as Answer);
    return committed;
  };
}
