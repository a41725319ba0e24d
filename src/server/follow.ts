// Reads replies from a conversation's events. Any process can, since they come from the ledger.
import { Position } from '../agents/position.js';
import { follow, GATHER_MS, type Source } from '../agents/reading.js';
import type { ConversationEvent } from '../agents/types.js';
import { isPause } from '../core/result.js';
import type { Wait } from '../core/waits.js';
import type { PostEntry } from '../ledger/inbox.js';
import { notFound } from './problems.js';
import { type Part, Reply } from './reply.js';

interface FollowOptions {
  isForOwner(wait: Wait): boolean;
  signal: AbortSignal;
  /** The owner has sent this post in place of an answer, so an earlier task that waits for one is cancelled. */
  supersedes: boolean;
}

/**
 * A rewind removes a task's ending from the events, so after this long with no event its status is read from the
 * ledger.
 */
const SILENCE_MS = 5000;

type Ended = Extract<ConversationEvent, { type: 'turn_complete' }>;

/**
 * A pause may be long over by the time that it is read, so only the ledger can tell whether the task is still paused.
 */
const isEnd = ({ result }: Ended) => !isPause(result.status);

/** One task's reply from its start, until it ends, pauses or needs its owner. Without an `end`, the signal has aborted. */
export async function* followReply(
  source: Source,
  { taskId, mark }: Pick<PostEntry, 'taskId' | 'mark'>,
  { isForOwner, signal, supersedes }: FollowOptions,
): AsyncGenerator<Part[]> {
  const { ledger, runId, owner } = source;
  const reply = new Reply(isForOwner);
  let stage: 'queued' | 'begun' | 'paused' = 'queued';
  let askedAt: number | undefined;
  let knownAt = performance.now();

  async function halt(): Promise<Part[] | undefined> {
    const { ending, status, waits, behind } = await ledger.call('standing', { runId, owner, taskId });
    // Any other ending is among the events to come.
    if (ending) return isPause(ending.status) ? [...reply.end(ending, true)] : undefined;
    if (behind?.waits.some(isForOwner)) {
      if (!supersedes) return [{ type: 'end', status: 'unfinished' }];
      await ledger.call('cancelPosts', { runId, owner, taskId: behind.taskId });
      source.watch.ring(runId);
    }
    const open = waits.filter(isForOwner);
    const asks = open.flatMap(({ id }) => reply.asks.get(id) ?? []);
    askedAt = open.length > 0 ? (askedAt ?? performance.now()) : undefined;
    if (askedAt === undefined || asks.length < open.length) return undefined;
    // A client cannot answer until its stream has ended, so work beside the waits holds it open only for a moment.
    const isDue = status === 'waiting' || (performance.now() - askedAt >= GATHER_MS && !reply.isWriting);
    return isDue ? [{ type: 'end', status: 'waiting', asks }] : undefined;
  }

  for await (const event of follow(source, new Position(runId, mark), signal)) {
    const isSilent = performance.now() - knownAt >= SILENCE_MS;
    if (isSilent || event.type !== 'caught_up') knownAt = performance.now();
    if (event.type === 'caught_up') {
      const mayHalt = isSilent || (!event.isSame && (stage !== 'begun' || reply.asks.size > 0));
      const last = mayHalt ? await halt() : undefined;
      if (last) return yield last;
    } else if (event.type === 'turn_complete') {
      if (event.taskId !== taskId) continue;
      if (isEnd(event)) return yield [...reply.end(event.result)];
      stage = 'paused';
    } else if (event.type === 'task_started') {
      // Its own ending was not among the events, so it has been rewound. Its id may have been posted again.
      if (stage !== 'queued') throw notFound();
      if (event.taskId === taskId) stage = 'begun';
    } else if (stage !== 'queued') {
      stage = 'begun';
      const parts = [...reply.hear(event)];
      if (parts.length > 0) yield parts;
    }
  }
}

/** The replies to some posts as far as they have come, by task id, from one pass over their events. */
export async function readReplies(
  source: Source,
  entries: PostEntry[],
  isForOwner: FollowOptions['isForOwner'],
): Promise<Map<string, Part[]>> {
  const open = new Map(entries.map(({ taskId }) => [taskId, new Reply(isForOwner)]));
  const parts = new Map(entries.map(({ taskId }) => [taskId, [] as Part[]]));
  if (!entries[0]) return parts;
  let current = '';
  let pause: Ended | undefined;
  for await (const event of follow(source, new Position(source.runId, entries[0].mark))) {
    if (event.type === 'caught_up') break;
    if (event.type === 'task_started') current = event.taskId;
    const ended = event.type === 'turn_complete' && isEnd(event) ? event : undefined;
    const taskId = ended?.taskId ?? current;
    const reply = open.get(taskId);
    if (!reply) continue;
    parts.get(taskId)?.push(...(ended ? reply.end(ended.result) : reply.hear(event)));
    pause = event.type === 'turn_complete' ? event : undefined;
    if (ended && open.delete(taskId) && open.size === 0) break;
  }
  for (const [taskId, reply] of open) {
    const asks = [...reply.asks.values()];
    const last: Part =
      asks.length > 0 ? { type: 'end', status: 'waiting', asks } : { type: 'end', status: 'unfinished' };
    parts.get(taskId)?.push(...(pause?.taskId === taskId ? reply.end(pause.result, true) : [last]));
  }
  return parts;
}
