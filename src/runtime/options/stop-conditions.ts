import type { Awaitable } from '../../core/async.js';
import * as check from '../../core/check.js';
import type { StopCondition, StopContext } from '../../core/engine.js';

/** Ends a call with `context_limit` rather than send a request of more than `tokens` tokens. */
export function tokenBudgetStop(tokens: number): StopCondition {
  check.integer(1)(tokens, 'The argument of tokenBudgetStop');
  return { type: 'tokens', tokens };
}

/** Ends a call with `wall_clock` after `ms` of active time, interrupting whatever is in flight. */
export function wallClockStop(ms: number): StopCondition {
  check.milliseconds(1)(ms, 'The argument of wallClockStop');
  return { type: 'wall_clock', ms };
}

/** Asks before each new model call, and ends the call with `stop_condition` on a true answer. */
export function externalCallbackStop(callback: (context: StopContext) => Awaitable<boolean>): StopCondition {
  check.callback(callback, 'The argument of externalCallbackStop');
  return { type: 'callback', callback };
}

export const checkStopCondition = check.is(
  'made by tokenBudgetStop, wallClockStop or externalCallbackStop',
  (value) => check.isRecord(value) && ['tokens', 'wall_clock', 'callback'].includes(value.type as string),
);

/** The tightest limit of each kind, and the callbacks. */
export function combineStops(conditions: readonly StopCondition[]) {
  const least = (values: number[]) => (values.length > 0 ? Math.min(...values) : undefined);
  return {
    tokens: least(conditions.flatMap((stop) => (stop.type === 'tokens' ? stop.tokens : []))),
    wallClockMs: least(conditions.flatMap((stop) => (stop.type === 'wall_clock' ? stop.ms : []))),
    callbacks: conditions.flatMap((stop) => (stop.type === 'callback' ? stop.callback : [])),
  };
}

export type Stops = ReturnType<typeof combineStops>;
