// Checkpoints for the user's own code. Everything in this folder runs on the main thread.
import { callback } from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import { checkRunId, childId, randomId } from '../core/ids.js';
import type { Logger } from '../core/logger.js';
import type { LedgerHandle } from '../ledger/open.js';
import { iterBounded, mapBounded } from './batch.js';
import { cancelled, hindered, type ItemName, resultOf } from './ending.js';
import { drive, handleOf } from './handle.js';
import { Leases, type Share } from './leases.js';
import { openGroup, openItem } from './open.js';
import * as options from './options.js';
import { RunningItem } from './running.js';
import type { Inputs, Item, ItemFunction, ItemOptions, ItemResult, Items, IterOptions } from './types.js';
import { fingerprint } from './values.js';

/** Enough to hide a provider's latency, and few enough for a small rate limit. */
const DEFAULT_CONCURRENCY = 8;

export interface ItemService extends Items {
  /** Runs one item under a lease on that item alone, so that other processes can work on its run and share its budget. */
  runAlone<Output>(options: ItemOptions & ItemName, fn: (item: Item) => Output): Promise<ItemResult<Awaited<Output>>>;
  /** Ends running items as `cancelled`, to be continued by a rerun, and releases every lease. */
  close(): Promise<void>;
}

export function createItems({ ledger, logger }: { ledger: LedgerHandle; logger: Logger }): ItemService {
  const leases = new Leases(ledger, logger);
  /** Settles when the item with this node id has ended, or has failed to open. */
  const active = new Map<string, Promise<unknown>>();
  let closed = false;

  function checkOpen(): void {
    if (closed) throw new RookeryError('runtime_closed', 'The runtime is closed.');
  }

  /** `grouped` is set when the caller has opened the run's group and shares its lease. */
  async function start(name: ItemName, settings: ItemOptions, how?: 'grouped' | 'alone'): Promise<RunningItem> {
    checkOpen();
    const { runId, id } = name;
    const nodeId = childId(runId, id);
    if (active.has(nodeId))
      throw new RookeryError('duplicate_key', `The item ${id} of run ${runId} is already running.`);
    const print = fingerprint(settings.input);
    const opening = (async () => {
      const share = await leases.join(how === 'alone' ? nodeId : runId, nodeId, [settings.signal]);
      try {
        if (how !== 'grouped') await openGroup(ledger, runId, settings.budget, how ? undefined : share.fence);
        return new RunningItem(
          name,
          settings,
          ledger,
          share,
          await openItem(ledger, share.fence, name, print, settings),
        );
      } catch (error) {
        await share.leave();
        throw error;
      }
    })();
    const forget = () => active.delete(nodeId);
    active.set(
      nodeId,
      opening.then((item) => item.result.then(forget), forget),
    );
    return opening;
  }

  async function run<Output>(starting: Promise<RunningItem>, fn: (item: Item) => unknown): Promise<ItemResult<Output>> {
    const item = await starting;
    drive(item, fn);
    return item.result as Promise<ItemResult<Output>>;
  }

  async function openBatch<Input, Output>(fn: ItemFunction<Input, Output>, settings: IterOptions<Input>) {
    checkOpen();
    const { runId = randomId('run'), budget, signal } = settings;
    const share = await leases.join(runId, runId, [signal]);
    await openGroup(ledger, runId, budget, share.fence).catch(async (error) => {
      await share.leave();
      throw error;
    });
    const runInput = async (input: Input, id: string): Promise<ItemResult<Output>> => {
      const name = { runId, id };
      try {
        if (!share.signal.aborted) {
          return await run(start(name, { ...settings, input, signal: share.signal }, 'grouped'), (item) =>
            fn(input, item),
          );
        }
        return resultOf(name, share.signal.reason) as ItemResult<Output>;
      } catch (error) {
        return resultOf(name, hindered(error)) as ItemResult<Output>;
      }
    };
    return { share, runInput };
  }

  async function* iterate<Input, Output>(
    inputs: Inputs<Input>,
    fn: ItemFunction<Input, Output>,
    settings: IterOptions<Input>,
  ) {
    const { concurrency = DEFAULT_CONCURRENCY, ordered = true } = settings;
    const { share, runInput } = await openBatch(fn, settings);
    const cancel = () => share.cancel(cancelled('The reader left.'));
    try {
      yield* iterBounded(inputs, { concurrency, ordered, signal: share.signal, cancel }, (input, index) =>
        runInput(input, idOf(input, index, settings)),
      );
    } finally {
      await share.leave();
    }
  }

  return {
    async item(settings = {}) {
      options.checkItemOptions(settings, 'options');
      const { runId = randomId('run'), id = randomId('item') } = settings;
      return handleOf(await start({ runId, id }, settings));
    },

    async map(inputs, fn, settings = {}) {
      options.checkInputs(inputs, 'inputs');
      callback(fn, 'fn');
      options.checkMapOptions(settings, 'options');
      const named = await nameAll(inputs, settings);
      const { share, runInput } = await openBatch(fn, settings);
      const results = await mapBounded(named, settings.concurrency ?? DEFAULT_CONCURRENCY, ([id, input]) =>
        runInput(input, id),
      );
      await share.leave();
      return results;
    },

    iter(inputs, fn, settings = {}) {
      options.checkInputs(inputs, 'inputs');
      callback(fn, 'fn');
      options.checkIterOptions(settings, 'options');
      return iterate(inputs, fn, settings);
    },

    agent(name, fn, shared = {}) {
      checkRunId(name, 'name');
      callback(fn, 'fn');
      options.checkAgentOptions(shared, 'options');
      return async (input, own = {}) => {
        options.checkAgentCallOptions(own, 'options');
        const settings = {
          ...shared,
          ...Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined)),
          input,
        };
        const id =
          own.id ?? (shared.key ? options.idFromKey(shared.key(input), 'The key') : randomId(name.slice(0, 64)));
        return run(start({ runId: settings.runId ?? name, id }, settings), (item) => fn(input, item));
      };
    },

    async runAlone(settings, fn) {
      options.checkItemOptions(settings, 'options');
      return run(start({ runId: settings.runId, id: settings.id }, settings, 'alone'), fn);
    },

    async close() {
      closed = true;
      leases.cancelAll({ ...cancelled('The runtime was closed.'), open: true });
      await Promise.all(active.values());
      await leases.releaseAll();
    },
  };
}

function idOf<Input>(input: Input, index: number, { key }: IterOptions<Input>): string {
  return options.idFromKey(key ? key(input, index) : index, `The key of input ${index}`);
}

/** Every input with its item's id, so that a bad or repeated key is refused before anything runs. */
async function nameAll<Input>(inputs: Inputs<Input>, settings: IterOptions<Input>): Promise<[string, Input][]> {
  const named = new Map<string, Input>();
  for await (const input of inputs) {
    const id = idOf(input, named.size, settings);
    if (named.has(id)) {
      const first = [...named.keys()].indexOf(id);
      throw new RookeryError('duplicate_key', `Inputs ${first} and ${named.size} have the same key, ${id}.`);
    }
    named.set(id, input);
  }
  return [...named];
}
