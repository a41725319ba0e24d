import { setMaxListeners } from 'node:events';
import { onAbort } from '../core/async.js';
import { RookeryError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import type { LedgerHandle } from '../ledger/open.js';
import type { Fence, Lease } from '../ledger/protocol.js';
import { cancelled, hindered, type ItemEnding } from './ending.js';

/** One item's or one batch's part in a lease. */
export interface Share {
  fence: Fence;
  /** Aborts, with an `ItemEnding` as its reason, on a cancel, a lost lease or a close. */
  signal: AbortSignal;
  cancel(ending: ItemEnding): void;
  leave(): Promise<void>;
}

interface Holding {
  lease: Promise<Lease>;
  /** Each sharer, with the node that it works on. */
  sharers: Map<AbortController, string>;
}

/** The leases that this process's items hold. Each is claimed by its first sharer and released by its last. */
export class Leases {
  readonly #ledger: LedgerHandle;
  readonly #logger: Logger;
  readonly #held = new Map<string, Holding>();
  readonly #releasing = new Map<string, Promise<void>>();

  constructor(ledger: LedgerHandle, logger: Logger) {
    this.#ledger = ledger;
    this.#logger = logger;
  }

  /** Shares the lease on `key`, to work on `nodeId`, which is that node or one below it, until `until` is cancelled. */
  async join(key: string, nodeId: string, until: AbortSignal | Share | undefined): Promise<Share> {
    const holding = this.#held.get(key) ?? this.#claim(key);
    const sharer = new AbortController();
    setMaxListeners(0, sharer.signal);
    holding.sharers.set(sharer, nodeId);

    const isUsers = until instanceof AbortSignal;
    const signal = isUsers ? until : until?.signal;
    const abort = () => sharer.abort(isUsers ? cancelled('The signal was aborted.') : signal?.reason);
    const unwatch = signal && onAbort(signal, abort);
    const leave = async () => {
      unwatch?.();
      holding.sharers.delete(sharer);
      if (holding.sharers.size === 0) await this.#release(key, holding);
    };
    try {
      const { fence } = await holding.lease;
      return { fence, signal: sharer.signal, cancel: (ending) => sharer.abort(ending), leave };
    } catch (error) {
      await leave();
      throw error;
    }
  }

  cancelAll(ending: ItemEnding): void {
    for (const { sharers } of this.#held.values()) for (const sharer of sharers.keys()) sharer.abort(ending);
  }

  async releaseAll(): Promise<void> {
    for (const [key, holding] of this.#held) this.#release(key, holding);
    await Promise.all(this.#releasing.values());
  }

  #claim(key: string): Holding {
    const sharers: Holding['sharers'] = new Map();
    const end = (target: string, ending: ItemEnding) => {
      for (const [sharer, nodeId] of sharers) if (target === key || target === nodeId) sharer.abort(ending);
    };
    const claim = () =>
      this.#ledger.claim(key, {
        signal: ({ kind, nodeId }) => {
          if (kind === 'cancel') end(nodeId, cancelled('A cancel came through the ledger.'));
        },
        lost: () => end(key, hindered(new RookeryError('ownership_lost', `Another process has taken over ${key}.`))),
      });
    const holding = { sharers, lease: Promise.resolve(this.#releasing.get(key)).then(claim) };
    this.#held.set(key, holding);
    return holding;
  }

  #release(key: string, holding: Holding): Promise<void> | undefined {
    if (this.#held.get(key) !== holding) return undefined;
    this.#held.delete(key);
    const released: Promise<void> = holding.lease
      .then(
        (lease) => lease.release(),
        // Its sharers have been told why it was never held.
        () => {},
      )
      .catch((err) => this.#logger.warn({ err, key }, 'A lease could not be released'))
      .finally(() => this.#releasing.get(key) === released && this.#releasing.delete(key));
    this.#releasing.set(key, released);
    return released;
  }
}
