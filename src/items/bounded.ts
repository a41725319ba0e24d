// Runs many inputs with a bounded number in flight. `run` never rejects.
import { deferred } from '../core/async.js';
import type { Inputs } from './types.js';

export async function mapBounded<In, Out>(
  inputs: readonly In[],
  concurrency: number,
  run: (input: In, index: number) => Promise<Out>,
): Promise<Out[]> {
  const results = new Array<Out>(inputs.length);
  const queue = inputs.entries();
  const work = async () => {
    for (const [index, input] of queue) results[index] = await run(input, index);
  };
  await Promise.all(Array.from({ length: Math.min(concurrency, inputs.length) }, work));
  return results;
}

export interface Flow {
  concurrency: number;
  ordered: boolean;
  /** Once this aborts, no more inputs are taken. */
  signal: AbortSignal;
  /** Asks the work in flight to end, when the reader has left. */
  cancel(): void;
}

/**
 * Holds at most `concurrency` inputs, those whose results are unread included. A result is yielded even while the source
 * keeps the next input waiting. If the source or `run` throws, the work in flight is yielded first.
 */
export async function* iterBounded<In, Out>(
  inputs: Inputs<In>,
  { concurrency, ordered, signal, cancel }: Flow,
  run: (input: In, index: number) => Promise<Out>,
): AsyncGenerator<Out, void, undefined> {
  const source = Symbol.asyncIterator in inputs ? inputs[Symbol.asyncIterator]() : inputs[Symbol.iterator]();
  const held: { work: Promise<unknown>; done?: { result: Out } }[] = [];
  const state: { taking?: boolean; drained?: boolean; broken?: { error: unknown } } = {};
  let taken = 0;
  let change = deferred();
  const wake = () => change.resolve();
  const isOver = () => state.drained || state.broken || signal.aborted;

  const take = async () => {
    state.taking = true;
    try {
      while (!isOver() && held.length < concurrency) {
        const next = await source.next();
        state.drained = next.done;
        if (next.done || signal.aborted) break;
        const slot: (typeof held)[number] = {
          work: run(next.value, taken++).then((result) => {
            slot.done = { result };
            wake();
          }),
        };
        held.push(slot);
      }
    } catch (error) {
      state.broken = { error };
    }
    state.taking = false;
    wake();
  };

  signal.addEventListener('abort', wake);
  try {
    while (held.length > 0 || !isOver()) {
      if (!state.taking && !isOver() && held.length < concurrency) take();
      const index = ordered ? 0 : held.findIndex((slot) => slot.done);
      const done = held[index]?.done;
      if (done) {
        held.splice(index, 1);
        yield done.result;
      } else {
        await change.promise;
        change = deferred();
      }
    }
    if (state.broken) throw state.broken.error;
  } finally {
    cancel();
    await Promise.all(held.map((slot) => slot.work));
    if (!state.drained) {
      const closed = Promise.resolve(source.return?.());
      // A generator that is waiting for its next input would hold up the reader until that came.
      if (state.taking) closed.catch(() => {});
      else await closed;
    }
  }
}
