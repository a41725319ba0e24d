import { describeError } from '../core/errors.js';
import type { Json } from '../core/messages.js';
import { conclusionOf, type Ending, failure, hindrance, type ItemResult, type ItemStatus } from '../core/result.js';
import { sumUsage, type Usage } from '../core/usage.js';

export interface ItemEnding extends Ending<ItemStatus> {
  value?: Json;
  degraded?: string;
}

export interface ItemName {
  runId: string;
  id: string;
}

const errorOf = (thrown: unknown) => ({ code: 'item_failed', ...describeError(thrown) });

export const failed = (thrown: unknown): ItemEnding => failure(errorOf(thrown));

export const hindered = (thrown: unknown): ItemEnding => hindrance(errorOf(thrown));

export const cancelled = (reason: string): ItemEnding => ({ status: 'cancelled', reason });

export const CLOSED: ItemEnding = { ...cancelled('The runtime was closed.'), waitsFor: 'process' };

export function resultOf<Output>(
  { runId, id }: ItemName,
  ending: ItemEnding,
  usage: Usage = sumUsage([]),
): ItemResult<Output> {
  const { value, degraded } = ending;
  return {
    runId,
    id,
    ...conclusionOf(ending, degraded),
    ...(value !== undefined && { output: value as Output }),
    usage,
  };
}
