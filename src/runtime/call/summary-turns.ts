import { deferred } from '../../core/async.js';

/** The end of the last turn that was asked for, by tree and conversation. The engines of a tree are all in one process. */
const queues = new WeakMap<object, Map<string, Promise<unknown>>>();

/** A place in the queue to summarise a shared conversation. It may be ended before it has been granted. */
export function summaryTurn(tree: object, conversation: string): { granted: Promise<unknown>; end(): void } {
  const queue = queues.get(tree) ?? new Map<string, Promise<unknown>>();
  queues.set(tree, queue);
  const granted = queue.get(conversation) ?? Promise.resolve();
  const ended = deferred();
  const over = granted
    .then(() => ended.promise)
    .then(() => queue.get(conversation) === over && queue.delete(conversation)) as Promise<unknown>;
  queue.set(conversation, over);
  return { granted, end: ended.resolve };
}
