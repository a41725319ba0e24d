import { setMaxListeners } from 'node:events';
import { onAbort } from '../core/async.js';
import { isWithin } from '../ledger/rows.js';
import type { Leases, Share } from '../task/leases.js';
import { cancelled, type ItemEnding } from './ending.js';

/** One item's or one batch's part in a lease. */
export interface ItemShare extends Share {
  /** Aborts, with an `ItemEnding` as its reason, on a cancel, a lost lease or a close. */
  signal: AbortSignal;
  cancel(ending: ItemEnding): void;
}

/** What ends a share early: the user's signal, and the signal of its batch or of the runtime, whose reason is an ending. */
export interface Until {
  signal?: AbortSignal;
  above: AbortSignal;
}

/** Shares the lease on `key`, to work on `nodeId`, which is that node or one below it. */
export async function joinLease(
  leases: Leases,
  key: string,
  nodeId: string,
  { signal, above }: Until,
): Promise<ItemShare> {
  const ended = new AbortController();
  setMaxListeners(0, ended.signal);
  const cancel = (ending: ItemEnding) => ended.abort(ending);
  const share = await leases.join(key, {
    nodeId,
    hear(word) {
      if (word.kind === 'cancel' && isWithin(nodeId, word.nodeId))
        cancel(cancelled('The item or its run was cancelled.'));
    },
    lost: cancel,
  });
  const unwatch = [
    signal && onAbort(signal, () => cancel(cancelled('The signal was aborted.'))),
    onAbort(above, () => cancel(above.reason)),
  ];
  const leave = () => {
    for (const stop of unwatch) stop?.();
    return share.leave();
  };
  return { fence: share.fence, signal: ended.signal, cancel, leave };
}
