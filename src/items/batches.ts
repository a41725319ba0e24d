// `map` and `iter`: many items of one run, under one lease.
import { refuse } from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import { childId, randomId } from '../core/ids.js';
import { harmless } from '../core/logger.js';
import type { Json } from '../core/messages.js';
import type { ItemResult } from '../core/result.js';
import type { StoredBudget } from '../core/usage.js';
import { MEMBERS_AT_ONCE } from '../ledger/members.js';
import type { TaskServices } from '../task/services.js';
import { iterBounded, mapBounded } from './bounded.js';
import { CLOSED, cancelled, hindered, type ItemName, resultOf } from './ending.js';
import { isKept, type Opening } from './open.js';
import * as options from './options.js';
import { Tally } from './progress.js';
import type { RunningItem } from './running.js';
import { type ItemShare, joinLease } from './share.js';
import type { Inputs, ItemOptions, IterOptions } from './types.js';

/** Enough to hide a provider's latency, and few enough for a small rate limit. */
export const DEFAULT_CONCURRENCY = 8;

/** What is done with each input, which must end its item. */
export interface Work<Input> extends Pick<Opening, 'isRows'> {
  run(item: RunningItem, input: Input): void;
}

/** What the command line asks for, beyond a program's options. */
export interface BatchSettings<Input> extends IterOptions<Input>, Opening {
  budget?: StoredBudget;
  /** For the run's own node. */
  meta?: Json;
}

interface Opener {
  checkOpen(): void;
  isClosed(): boolean;
  enter(runId: string, nodeId: string, settings: Omit<BatchSettings<never>, 'key'>): Promise<ItemShare>;
  start(
    name: ItemName,
    settings: ItemOptions & Opening,
    join: (nodeId: string) => Promise<ItemShare>,
  ): Promise<RunningItem>;
}

type Named<Input> = [id: string, input: Input];

export function createBatches({ ledger, leases, logger }: TaskServices, opener: Opener) {
  async function open<Input, Output>(work: Work<Input>, given: BatchSettings<Input>, ids?: string[]) {
    opener.checkOpen();
    const settings = { ...given, isRows: work.isRows };
    const { runId = randomId('run'), onProgress, rerun } = settings;
    const tally = new Tally();
    if (onProgress && ids) {
      let kept = 0;
      for (let at = 0; at < ids.length; at += MEMBERS_AT_ONCE) {
        const page = ids.slice(at, at + MEMBERS_AT_ONCE).map((id) => childId(runId, id));
        kept += (await ledger.call('members', { runId, ids: page })).filter((row) => isKept(row, rerun)).length;
      }
      tally.expect(ids.length, ids.length - kept);
    }
    const share = await opener.enter(runId, runId, settings);
    const join = (nodeId: string) => joinLease(leases, runId, nodeId, { above: share.signal });

    async function runInput([id, input]: Named<Input>): Promise<ItemResult<Output>> {
      const name = { runId, id };
      if (share.signal.aborted) return resultOf(name, share.signal.reason);
      if (opener.isClosed()) return resultOf(name, CLOSED);
      let replayed = false;
      const result = await opener.start(name, { ...settings, input }, join).then(
        (item) => {
          replayed = item.record.ending !== undefined;
          work.run(item, input);
          return item.result as Promise<ItemResult<Output>>;
        },
        (error) => resultOf<Output>(name, hindered(error)),
      );
      tally.add(result, replayed);
      if (onProgress) void harmless(logger, 'onProgress', () => onProgress(tally.progress));
      return result;
    }
    return { share, runInput };
  }

  /** Takes inputs that already have their ids. */
  async function* each<Input, Output>(named: Inputs<Named<Input>>, work: Work<Input>, settings: BatchSettings<Input>) {
    const { concurrency = DEFAULT_CONCURRENCY, ordered = true } = settings;
    const { share, runInput } = await open<Input, Output>(work, settings);
    const cancel = () => share.cancel(cancelled('The loop over iter() ended before this item finished.'));
    try {
      yield* iterBounded(named, { concurrency, ordered, signal: share.signal, cancel }, runInput);
    } finally {
      await share.leave();
    }
  }

  return {
    each,

    async map<Input, Output>(inputs: Inputs<Input>, work: Work<Input>, settings: IterOptions<Input> = {}) {
      options.checkInputs(inputs, 'inputs');
      options.checkMapOptions(settings, 'options');
      const named = await nameAll(inputs, settings);
      const ids = named.map(([id]) => id);
      const { share, runInput } = await open<Input, Output>(work, settings, ids);
      const results = await mapBounded(named, settings.concurrency ?? DEFAULT_CONCURRENCY, runInput);
      await share.leave();
      return results;
    },

    iter<Input, Output>(inputs: Inputs<Input>, work: Work<Input>, settings: IterOptions<Input> = {}) {
      options.checkInputs(inputs, 'inputs');
      options.checkIterOptions(settings, 'options');
      return each<Input, Output>(nameEach(inputs, settings), work, settings);
    },
  };
}

function idOf<Input>(input: Input, index: number, { key }: IterOptions<Input>): string {
  return options.idFromKey(key ? key(input, index) : index, `The key of input ${index}`);
}

/** Not a generator, which could not close a source that is waiting for its next input. */
function nameEach<Input>(inputs: Inputs<Input>, settings: IterOptions<Input>): AsyncIterable<Named<Input>> {
  const only = settings.only && new Set(settings.only.map(String));
  return {
    [Symbol.asyncIterator]() {
      const source = Symbol.asyncIterator in inputs ? inputs[Symbol.asyncIterator]() : inputs[Symbol.iterator]();
      let index = 0;
      return {
        async next() {
          for (;;) {
            const next = await source.next();
            if (next.done) return next;
            const id = idOf(next.value, index++, settings);
            if (!only || only.has(id)) return { value: [id, next.value] };
          }
        },
        return: async () => ({ ...(await source.return?.()), done: true, value: undefined }),
      };
    },
  };
}

/** Every chosen input with its item's id, so that a bad or repeated key is refused before anything runs. */
async function nameAll<Input>(inputs: Inputs<Input>, settings: IterOptions<Input>): Promise<Named<Input>[]> {
  const named = new Map<string, Input>();
  for await (const input of inputs) {
    const id = idOf(input, named.size, settings);
    if (named.has(id)) {
      const first = [...named.keys()].indexOf(id);
      throw new RookeryError('duplicate_key', `Inputs ${first} and ${named.size} have the same key, ${id}.`);
    }
    named.set(id, input);
  }
  if (!settings.only) return [...named];
  const only = new Set(settings.only.map(String));
  for (const id of only) if (!named.has(id)) refuse(`options.only lists ${id}, but no input has that key.`);
  return [...named].filter(([id]) => only.has(id));
}
