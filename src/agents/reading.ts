// Awaiting a conversation's results and events, in any process. Readers pull, so a slow one holds up nothing.
import { describeError, RookeryError } from '../core/errors.js';
import type { Address, PostWork } from '../ledger/inbox.js';
import type { LedgerHandle } from '../ledger/open.js';
import { DELTAS, type Position } from './position.js';
import type { Recorded } from './recorder.js';
import { resultOfPost, workOfPost } from './result.js';
import type { ConversationEvent, ConversationResult } from './types.js';
import type { Watch } from './watch.js';

/**
 * How long `result` delays reporting a wait while other work is still running, so that waits which open at about the
 * same time are reported together.
 */
export const GATHER_MS = 1000;
/** Long enough for a process to be restarted. */
const UNSERVED_MS = 5000;
const CHECK_MS = 1000;

export interface Source extends Address {
  ledger: LedgerHandle;
  watch: Watch;
  /** This runtime has the agent. */
  isServedHere: boolean;
}

/** Returns a check that throws once the conversation has long had work, and no process that could do it. */
function patienceWith({ ledger, runId, agent, isServedHere }: Source): () => Promise<void> {
  let checkedAt = performance.now();
  let servedAt = checkedAt;
  return async () => {
    if (isServedHere || performance.now() - checkedAt < CHECK_MS / 2) return;
    const isStuck = !(await ledger.call('isServed', { agent })) && (await ledger.call('needsProcess', { runId }));
    checkedAt = performance.now();
    if (!isStuck) servedAt = checkedAt;
    if (checkedAt - servedAt < UNSERVED_MS) return;
    const message = `No process is serving the agent ${agent}, so ${runId} cannot go on. Its posts are kept until one does.`;
    throw new RookeryError('agent_not_served', message);
  };
}

export async function resultOf(source: Source, asked?: string): Promise<ConversationResult> {
  const { ledger, watch, runId, owner } = source;
  using subscription = watch.subscribe(runId);
  const checkServed = patienceWith(source);
  let taskId = asked;
  let waitingSince: number | undefined;
  for (;;) {
    subscription.isStale = false;
    const { ending, waits, status, ...standing } = await ledger.call('standing', { runId, owner, taskId });
    taskId = standing.taskId;
    const work = standing as PostWork;
    if (ending) return { ...resultOfPost(ending, work), taskId, waits };
    waitingSince = waits.length > 0 && status === 'running' ? (waitingSince ?? performance.now()) : undefined;
    if (waits.length > 0 && (status === 'waiting' || performance.now() - (waitingSince ?? Infinity) >= GATHER_MS))
      return { status: 'waiting', outcome: { status: 'ok' }, ...workOfPost(work), taskId, waits };
    await checkServed();
    const began = performance.now();
    do await subscription.next(CHECK_MS);
    while (!subscription.isStale && performance.now() - began < CHECK_MS / 2);
  }
}

/** Goes on until the signal aborts or the runtime closes. */
export async function* eventsFrom(
  source: Source,
  start: Promise<Position>,
  signal?: AbortSignal,
): AsyncGenerator<ConversationEvent, void, undefined> {
  try {
    for await (const event of follow(source, await start, signal)) {
      if (signal?.aborted) return;
      if (event.type !== 'caught_up') yield event;
    }
  } catch (error) {
    if (describeError(error).code !== 'closed') throw error;
  }
}

/** The follower has had all that there is for now. This comes at least once a second. */
interface CaughtUp {
  type: 'caught_up';
  /** Since the last of these, nothing but live text can have changed. */
  isSame: boolean;
}

export async function* follow(
  source: Source,
  position: Position,
  signal?: AbortSignal,
): AsyncGenerator<ConversationEvent | CaughtUp> {
  const { ledger, watch, runId, owner } = source;
  using subscription = watch.subscribe(runId);
  const checkServed = patienceWith(source);
  let chunk = 0;
  let isSame = false;
  while (!signal?.aborted) {
    const draft = watch.drafts.get(runId);
    // The conversation may have been deleted, and someone else's begun under its id.
    if (draft && (owner === undefined || owner === draft.owner))
      for (const type of DELTAS) yield* position.live(type, draft.step, 0, draft[type]);
    if (subscription.isStale) {
      subscription.isStale = false;
      // The text is read first, so that the mark of the step that it belongs to is among those read.
      const [recorded, { marks, mayHaveMore }] = await Promise.all([
        watch.runningHere.has(runId) ? undefined : ledger.call('eventsAfter', { id: runId, after: chunk }),
        ledger.call('marksAfter', { runId, owner, after: position.mark }),
      ]);
      for (const mark of marks) yield* position.pass(mark);
      for (const { ref, body } of recorded?.chunks ?? []) {
        chunk = ref;
        for (const { draft: place, ...event } of JSON.parse(body) as Recorded[])
          if (place && (event.type === 'text_delta' || event.type === 'reasoning_delta'))
            yield* position.live(event.type, place.step, place.offset, event.text);
      }
      subscription.isStale ||= (mayHaveMore && marks.length > 0) || Boolean(recorded?.chunks.length);
      isSame = false;
      continue;
    }
    yield { type: 'caught_up', isSame };
    await checkServed();
    isSame = await subscription.next(CHECK_MS, signal);
  }
}
