import type { Logger } from '../core/logger.js';
import { type Ending, hindrance } from '../core/result.js';
import type { LedgerHandle } from '../ledger/open.js';
import type { Fence, Lease, Signal } from '../ledger/protocol.js';
import { isWithin } from '../ledger/rows.js';

/** A tree of engines, an item or a batch that works under a lease. */
export interface Holder {
  /** The node that it works on: the lease's own, or one below that. */
  nodeId: string;
  /** Gets the signals for that node, for those below it, and for those above it. */
  hear(signal: Signal): void;
  lost(ending: Ending<'failed'>): void;
}

/** One holder's part in a lease. */
export interface Share {
  fence: Fence;
  /** Never rejects. */
  leave(): Promise<void>;
}

interface Holding {
  lease: Promise<Lease>;
  holders: Set<Holder>;
}

/** The leases that this runtime holds. Each is claimed by its first holder and released by its last. */
export class Leases {
  readonly #held = new Map<string, Holding>();
  /** What to call when a wait ends, by its slot. */
  readonly waiters = new Map<string, () => void>();
  readonly #releasing = new Map<string, Promise<void>>();

  constructor(
    private readonly ledger: LedgerHandle,
    private readonly logger: Logger,
  ) {}

  /** Rejects with `run_owned` if another process has the lease on `key`. `along` is called if the lease has to be claimed. */
  async join(key: string, holder: Holder, along?: (fence: Fence) => void): Promise<Share> {
    const holding = this.#held.get(key) ?? this.#claim(key, along);
    holding.holders.add(holder);
    const leave = async () => {
      holding.holders.delete(holder);
      if (holding.holders.size === 0) await this.#release(key, holding);
    };
    try {
      return { fence: (await holding.lease).fence, leave };
    } catch (error) {
      await leave();
      throw error;
    }
  }

  #claim(key: string, along?: (fence: Fence) => void): Holding {
    const holders = new Set<Holder>();
    const signal = (word: Signal) => {
      if (word.kind === 'wait_ended') this.waiters.get(word.slot)?.();
      for (const holder of [...holders])
        if (isWithin(word.nodeId, holder.nodeId) || isWithin(holder.nodeId, word.nodeId)) holder.hear(word);
    };
    const lost = () => {
      const message = `Another process has taken over ${key}.`;
      for (const holder of [...holders])
        holder.lost(hindrance({ name: 'RookeryError', code: 'ownership_lost', message }));
    };
    const claim = () => this.ledger.claim(key, { signal, lost }, along);
    const holding = { holders, lease: this.#releasing.get(key)?.then(claim) ?? claim() };
    this.#held.set(key, holding);
    return holding;
  }

  #release(key: string, holding: Holding): Promise<void> | undefined {
    if (this.#held.get(key) !== holding) return undefined;
    this.#held.delete(key);
    const released: Promise<void> = holding.lease
      .then(
        (lease) => lease.release(),
        // The claim failed, and `join` has already rejected with the reason.
        () => {},
      )
      .catch((err) => this.logger.warn({ err, key }, 'A lease could not be released'))
      .finally(() => this.#releasing.get(key) === released && this.#releasing.delete(key));
    this.#releasing.set(key, released);
    return released;
  }
}
