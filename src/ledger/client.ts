import type { MessagePort } from 'node:worker_threads';
import { describeError, RookeryError, reviveError } from '../core/errors.js';
import { Link } from '../threads/link.js';
import type { Fence, Ledger } from './protocol.js';
import type { Answer, Batches, Invocation } from './wire.js';

interface Pending {
  call: Invocation;
  resolve(value: never): void;
  reject(error: unknown): void;
}

function ledgerGone(cause: unknown): RookeryError {
  return new RookeryError('ledger_unavailable', "The ledger's thread has ended, so nothing more can be recorded.", {
    cause,
  });
}

/** Gathers the calls of one turn of the event loop into a batch. `flush` posts them now. */
export function batchCalls<Ops>(post: Batches['batch'], beforeSend?: () => void): Ledger<Ops> & { flush(): void } {
  let queue: Pending[] = [];

  function send(batch: Pending[]): void {
    post(batch.map(({ call }) => call)).then(
      (answers) => {
        for (const [index, { resolve, reject }] of batch.entries()) {
          const answer = answers[index] as Answer;
          if ('error' in answer) reject(reviveError(answer.error));
          else resolve(answer.value as never);
        }
      },
      (error) => {
        const { code } = describeError(error);
        // Nothing was posted, so each call can go alone, and only the one that is not plain data fails.
        if (code === 'unsendable_value' && batch.length > 1) for (const pending of batch) send([pending]);
        else for (const { reject } of batch) reject(code === 'link_closed' ? ledgerGone(error) : error);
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

/** A thread's way to the ledger, over a port from `connect()`. `beforeSend` runs just before each batch is posted. */
export function connectLedger(port: MessagePort, beforeSend?: () => void): Ledger {
  const link = new Link<Batches>(port);
  return batchCalls((calls) => link.call('batch', calls), beforeSend);
}
