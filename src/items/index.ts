// Checkpoints for the user's own code. Everything in this folder runs on the main thread.

import { callback } from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import { checkRunId, childId, randomId } from '../core/ids.js';
import type { ItemResult } from '../core/result.js';
import { runConflict } from '../ledger/conflict.js';
import type { Fence } from '../ledger/protocol.js';
import type { Payer, TaskServices } from '../task/services.js';
import { iterBounded, mapBounded } from './batch.js';
import { CLOSED, cancelled, hindered, type ItemName, resultOf } from './ending.js';
import { fingerprint } from './fingerprint.js';
import { drive, handleOf } from './handle.js';
import { openItem } from './open.js';
import * as options from './options.js';
import { RunningItem, scopes } from './running.js';
import { type ItemShare, joinLease } from './share.js';
import type { Inputs, Item, ItemFunction, ItemOptions, ItemSettings, Items, IterOptions } from './types.js';

/** Enough to hide a provider's latency, and few enough for a small rate limit. */
const DEFAULT_CONCURRENCY = 8;

export interface ItemService extends Items {
  /**
   * Runs one item of an existing run under a lease on that item alone, so that other processes can work on the run and
   * share its budget. `admit` is awaited once the lease is held, and may throw to leave the item unopened.
   */
  runAlone(
    options: ItemOptions & ItemName & Pick<RunningItem['settings'], 'listener'>,
    fn: (item: Item) => unknown,
    admit: (fence: Fence) => Promise<unknown>,
  ): Promise<ItemResult>;
  /** The item of this runtime whose code is the caller, if there is one. */
  current(): Payer | undefined;
  /** Lets the steps in flight finish and begins no others. Resolves when no item is running. */
  drain(): Promise<unknown>;
  /** Ends running items as `cancelled`, to be continued by a rerun. */
  close(): Promise<void>;
}

export function createItems(services: TaskServices): ItemService {
  const { ledger, leases } = services;
  const closing = new AbortController();
  const above = closing.signal;
  /** By node id. `ended` settles when the item has ended, or has failed to open. */
  const active = new Map<string, { opening: Promise<RunningItem>; ended: Promise<unknown> }>();
  const allEnded = () => Promise.all([...active.values()].map(({ ended }) => ended));
  let closed = false;

  function checkOpen(): void {
    if (closed) throw new RookeryError('closed', 'The runtime is closed.');
  }

  /** Takes a share in the lease on the run, and opens the run's group. */
  async function enter(runId: string, nodeId: string, { budget, signal }: ItemSettings): Promise<ItemShare> {
    const share = await joinLease(leases, runId, nodeId, { signal, above }).catch(async (error) => {
      // Waiting for the owner, as `run_owned` advises, would not help then.
      const known = await ledger.call('node', { id: runId });
      throw known?.kind === 'engine' ? runConflict(known) : error;
    });
    await leavingOnError(
      share,
      ledger.call('attach', { id: runId, kind: 'group', purpose: 'items', budget }, share.fence),
    );
    return share;
  }

  async function start(
    name: ItemName,
    { isNamed, ...settings }: ItemOptions & { isNamed?: boolean },
    join = (nodeId: string) => enter(name.runId, nodeId, settings),
  ): Promise<RunningItem> {
    checkOpen();
    const { runId, id } = name;
    const nodeId = childId(runId, id);
    if (active.has(nodeId))
      throw new RookeryError('duplicate_key', `The item ${id} of run ${runId} is already running.`);
    const printing = fingerprint(settings.input, isNamed ?? settings.runId !== undefined);
    printing.catch(() => {});
    const opening = join(nodeId).then(async (share) => {
      const record = await leavingOnError(
        share,
        printing.then((print) => openItem(ledger, share.fence, name, print, settings)),
      );
      return new RunningItem(name, settings, services, share, record);
    });
    const forget = () => active.delete(nodeId);
    active.set(nodeId, { opening, ended: opening.then((item) => item.result.then(forget), forget) });
    return opening;
  }

  async function run<Output>(starting: Promise<RunningItem>, fn: (item: Item) => unknown): Promise<ItemResult<Output>> {
    const item = await starting;
    drive(item, fn);
    return item.result as Promise<ItemResult<Output>>;
  }

  async function openBatch<Input, Output>(fn: ItemFunction<Input, Output>, settings: IterOptions<Input>) {
    checkOpen();
    const { runId = randomId('run') } = settings;
    const share = await enter(runId, runId, settings);
    const join = (nodeId: string) => joinLease(leases, runId, nodeId, { above: share.signal });
    const runInput = async (input: Input, id: string): Promise<ItemResult<Output>> => {
      const name = { runId, id };
      if (share.signal.aborted) return resultOf(name, share.signal.reason);
      if (closed) return resultOf(name, CLOSED);
      const result = run<Output>(start(name, { ...settings, input }, join), (item) => fn(input, item));
      return result.catch((error) => resultOf(name, hindered(error)));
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
        const runId = settings.runId ?? name;
        const isNamed = own.id !== undefined || shared.key !== undefined;
        return run(start({ runId, id }, { ...settings, isNamed }), (item) => fn(input, item));
      };
    },

    async runAlone(settings, fn, admit) {
      const { runId, id, signal } = settings;
      const join = async (nodeId: string) => {
        const share = await joinLease(leases, nodeId, nodeId, { signal, above });
        await leavingOnError(share, admit(share.fence));
        return share;
      };
      return run(start({ runId, id }, settings, join), fn);
    },

    current() {
      const item = scopes.current?.item;
      return item?.services === services ? item : undefined;
    },

    drain() {
      closed = true;
      for (const { opening } of active.values())
        opening.then(
          (item) => item.drain(),
          () => {},
        );
      return allEnded();
    },

    async close() {
      closed = true;
      closing.abort(CLOSED);
      await allEnded();
    },
  };
}

async function leavingOnError<T>(share: ItemShare, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    await share.leave();
    throw error;
  }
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
