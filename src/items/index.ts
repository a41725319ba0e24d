// Checkpoints for the user's own code. Everything in this folder runs on the main thread.

import { callback } from '../core/check.js';
import { closedError, RookeryError } from '../core/errors.js';
import { checkRunId, childId, randomId } from '../core/ids.js';
import type { Ending, ItemResult, TypedItemResult } from '../core/result.js';
import { runConflict } from '../ledger/conflict.js';
import { ROWS } from '../ledger/members.js';
import type { Payer, TaskServices } from '../task/services.js';
import { type BatchSettings, createBatches } from './batches.js';
import { CLOSED, type ItemName } from './ending.js';
import { fingerprint } from './fingerprint.js';
import { drive, handleOf } from './handle.js';
import { type Opening, openItem } from './open.js';
import * as options from './options.js';
import { RunningItem, scopes } from './running.js';
import { type ItemShare, joinLease } from './share.js';
import type { Item, ItemOptions, Items } from './types.js';

export interface ItemService extends Pick<Items, 'item' | 'agent'>, ReturnType<typeof createBatches> {
  /**
   * Runs one item of an existing run under a lease on that item alone, so that other processes can work on the run and
   * share its budget.
   */
  runAlone(
    options: ItemOptions & ItemName & Pick<RunningItem['settings'], 'listener' | 'onPark'>,
    fn: (item: Item) => unknown,
  ): Promise<{ result: ItemResult; ending: Ending<string> | undefined }>;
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
    if (closed) throw closedError();
  }

  /** Takes a share in the lease on the run, and opens the run's group. */
  async function enter(runId: string, nodeId: string, settings: Omit<BatchSettings<never>, 'key'>): Promise<ItemShare> {
    const { budget, signal, meta, isRows } = settings;
    const share = await joinLease(leases, runId, nodeId, { signal, above }).catch(async (error) => {
      // Waiting for the owner, as `run_owned` advises, would not help then.
      const known = await ledger.call('node', { id: runId });
      throw known?.kind === 'engine' ? runConflict(known, { kind: 'group' }) : error;
    });
    await leavingOnError(
      share,
      ledger.call('attach', { id: runId, kind: 'group', purpose: isRows ? ROWS : 'items', budget, meta }, share.fence),
    );
    return share;
  }

  async function start(
    name: ItemName,
    { isNamed, ...settings }: ItemOptions & Opening & { isNamed?: boolean },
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

  async function run<Output>(
    starting: Promise<RunningItem>,
    fn: (item: Item) => unknown,
  ): Promise<TypedItemResult<Output>> {
    const item = await starting;
    drive(item, fn);
    return item.result as Promise<TypedItemResult<Output>>;
  }

  return {
    ...createBatches(services, { checkOpen, isClosed: () => closed, enter, start }),

    async item(settings = {}) {
      options.checkItemOptions(settings, 'options');
      const { runId = randomId('run'), id = randomId('item') } = settings;
      return handleOf(await start({ runId, id }, settings));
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

    async runAlone(settings, fn) {
      const { runId, id, signal } = settings;
      const item = await start({ runId, id }, settings, (nodeId) =>
        joinLease(leases, nodeId, nodeId, { signal, above }),
      );
      drive(item, fn);
      return { result: await item.result, ending: item.task.ending };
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
