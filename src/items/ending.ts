import { describeError } from '../core/errors.js';
import type { Json } from '../core/messages.js';
import { type Ending, failure } from '../core/result.js';
import { sumUsage, type Usage } from '../core/usage.js';
import type { ItemResult, ItemStatus } from './types.js';

export interface ItemEnding extends Pick<Ending, 'reason' | 'error' | 'open'> {
  status: ItemStatus;
  value?: Json;
  degraded?: string;
}

export interface ItemName {
  runId: string;
  id: string;
}

export function failed(thrown: unknown): ItemEnding {
  const error = describeError(thrown);
  return { ...failure({ ...error, code: error.code ?? 'item_failed' }), status: 'failed' };
}

/** A failure that is no verdict on the item, such as a full disk or a missing price, so that a plain rerun goes on. */
export function hindered(thrown: unknown): ItemEnding {
  return { ...failed(thrown), open: true };
}

export function cancelled(reason: string): ItemEnding {
  return { status: 'cancelled', reason };
}

export function resultOf<Output>(
  { runId, id }: ItemName,
  ending: ItemEnding,
  usage: Usage = sumUsage([]),
): ItemResult<Output> {
  const { status, value, reason, error } = ending;
  const degraded = status === 'completed' ? ending.degraded : status;
  return {
    runId,
    id,
    status,
    ...(value !== undefined && { output: value as Output }),
    usage,
    outcome: degraded ? { status: 'degraded', reason: degraded } : { status: 'ok' },
    ...(reason !== undefined && { reason }),
    ...(error && { error }),
  };
}
