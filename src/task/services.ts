import type { Customer } from '../core/customer.js';
import type { Logger } from '../core/logger.js';
import type { Ending } from '../core/result.js';
import type { LedgerHandle } from '../ledger/open.js';
import type { TraceCall } from '../tracing/types.js';
import type { Audience } from './audience.js';
import type { Leases } from './leases.js';
import type { Limiters } from './limiter.js';

/** What all the tasks of one runtime share. */
export interface TaskServices {
  ledger: LedgerHandle;
  logger: Logger;
  leases: Leases;
  limiters: Limiters;
  /** Present when tracing is on. */
  traceCall?: TraceCall;
}

/** An item, as the engines that are spawned inside it see it. They work under its lease and budget, and stop when it ends. */
export interface Payer {
  readonly nodeId: string;
  readonly leaseKey: string;
  readonly audience: Audience;
  readonly customer: Customer;
  /** Throws if the item has ended. */
  adopt(engine: { isBusy(): boolean; stop(ending: Ending | undefined): Promise<void> }): void;
  /** One of the engines has paused. */
  paused(ending: Ending): void;
}
