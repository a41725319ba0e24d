import { MessageChannel, type MessagePort } from 'node:worker_threads';
import { type Deferred, deferred } from '../core/async.js';
import { describeError, RookeryError, reviveError } from '../core/errors.js';
import { randomId } from '../core/ids.js';
import { Link } from '../threads/link.js';
import type { Fence, Ledger, Operations } from './protocol.js';
import type { Answer, Batches, Invocation } from './wire.js';

type Post = (calls: Invocation[]) => Promise<Answer[]>;

interface Pending {
  call: Invocation;
  resolve(value: never): void;
  reject(error: unknown): void;
}

/**
 * Each answer resumes its caller's work, so a large batch's answers are delivered over several turns of the event loop.
 */
const TOLD_AT_ONCE = 256;

function ledgerGone(cause: unknown): RookeryError {
  return new RookeryError('ledger_unavailable', "The ledger's thread has ended, so nothing more can be recorded.", {
    cause,
  });
}

/** Gathers the calls of one turn of the event loop into a batch. `flush` posts them now. */
export function batchCalls<Ops>(post: Post, beforeSend?: () => void): Ledger<Ops> & { flush(): void } {
  let queue: Pending[] = [];

  /** Callers whose answers have come, in order. */
  const answered: (() => void)[] = [];

  function tellCallers(): void {
    for (const tell of answered.splice(0, TOLD_AT_ONCE)) tell();
    if (answered.length > 0) setImmediate(tellCallers);
  }

  function settle(batch: Pending[], tell: (pending: Pending, index: number) => void): void {
    const isIdle = answered.length === 0;
    for (const [index, pending] of batch.entries()) answered.push(() => tell(pending, index));
    if (isIdle) tellCallers();
  }

  function send(batch: Pending[]): void {
    post(batch.map(({ call }) => call)).then(
      (answers) =>
        settle(batch, ({ resolve, reject }, index) => {
          const answer = answers[index] as Answer;
          if ('error' in answer) reject(reviveError(answer.error));
          else resolve(answer.value as never);
        }),
      (error) => {
        const { code } = describeError(error);
        // Nothing was posted, so each call can go alone, and only the one that is not plain data fails.
        if (code === 'unsendable_value' && batch.length > 1) for (const pending of batch) send([pending]);
        else settle(batch, ({ reject }) => reject(error));
      },
    );
  }

  function flush(): void {
    if (queue.length === 0) return;
    beforeSend?.();
    const batch = queue;
    queue = [];
    send(batch);
  }

  return {
    flush,
    call: (operation: keyof Ops, args: unknown, fence?: Fence) =>
      new Promise<never>((resolve, reject) => {
        if (queue.push({ call: [operation as string, args, fence], resolve, reject }) === 1) setImmediate(flush);
      }),
  };
}

/** Posts batches over a link. When it closes, those without an answer go again, in order, over the one that `next` gives. */
export function resending(first: Link<Batches>, next: () => Promise<Link<Batches>>): Post {
  const sender = randomId('port');
  const unanswered = new Map<string, { calls: Invocation[]; answers: Deferred<Answer[]> }>();
  let link = first;
  let sent = 0;
  let gone: RookeryError | undefined;

  function send(id: string, calls: Invocation[], answers: Deferred<Answer[]>): void {
    link.call('batch', calls, id).then(
      (answered) => unanswered.delete(id) && answers.resolve(answered),
      (error) => describeError(error).code !== 'link_closed' && unanswered.delete(id) && answers.reject(error),
    );
  }

  async function follow(): Promise<never> {
    for (;;) {
      await link.closed;
      link = await next();
      for (const [id, { calls, answers }] of unanswered) send(id, calls, answers);
    }
  }

  follow().catch((cause) => {
    gone = ledgerGone(cause);
    for (const { answers } of unanswered.values()) answers.reject(gone);
    unanswered.clear();
  });

  return (calls) => {
    if (gone) return Promise.reject(gone);
    const [id, answers] = [`${sender} ${++sent}`, deferred<Answer[]>()];
    unanswered.set(id, { calls, answers });
    send(id, calls, answers);
    return answers.promise;
  };
}

/**
 * A thread's client for the ledger, over a port from `connect()`. `beforeSend` runs just before each batch is posted.
 * `reconnect` passes a port to the handle's method of that name.
 */
export function connectLedger(
  port: MessagePort,
  beforeSend?: () => void,
  reconnect?: (port: MessagePort) => Promise<void>,
): Ledger & { hangUp(): void } {
  let link = new Link<Batches>(port);
  const post = resending(link, async () => {
    if (!reconnect) throw new Error('Its port has closed.');
    const { port1, port2 } = new MessageChannel();
    link = new Link<Batches>(port1);
    await reconnect(port2);
    return link;
  });
  return { call: batchCalls<Operations>(post, beforeSend).call, hangUp: () => link.close() };
}
