// What a tool returns in order to wait for an answer or a time.
import * as check from '../core/check.js';
import type { Schema } from '../core/schema.js';
import { storable } from '../core/storable.js';
import type { WaitTerms } from '../core/waits.js';
import { checkSchema, jsonSchemaOf } from './schema.js';

export interface WaitOptions {
  /** Plain JSON for whoever is to answer, such as the question. */
  data?: unknown;
  /** What the answer must fit. It is stored as JSON Schema, so a library's refinements and transforms do not apply. */
  schema?: Schema;
  timeoutMs?: number;
}

/** Registered, because a config file may import another copy of this package than the one that runs it. */
const TERMS = Symbol.for('rookery.wait');

/** A tool's result that is still to come. */
export interface PendingWait {
  toJSON(): never;
}

/** A hundred years. */
const MAX_WAIT_MS = 3.2e12;

const span = check.is(
  `a number of milliseconds from 0 to ${MAX_WAIT_MS}`,
  (value) => typeof value === 'number' && value >= 0 && value <= MAX_WAIT_MS,
);

const checkWaitOptions = check.shape({
  data: check.anything,
  schema: checkSchema,
  timeoutMs: span,
} satisfies check.Checks<WaitOptions>);

export function answerTerms(options: WaitOptions): WaitTerms {
  checkWaitOptions(options, 'options');
  const { data, schema, timeoutMs } = options;
  const dueAt = timeoutMs === undefined ? undefined : Math.ceil(Date.now() + timeoutMs);
  return { kind: 'answer', data: storable(data, "A wait's data"), schema: schema && jsonSchemaOf(schema), dueAt };
}

export function sleepTerms(options: { ms?: number; until?: Date }): WaitTerms {
  check.shape({ ms: span, until: check.date })(options, 'options');
  const { ms, until } = options;
  if ((ms === undefined) === (until === undefined)) check.refuse('A sleep needs either ms or until.');
  return { kind: 'sleep', dueAt: Math.max(Date.now(), until?.getTime() ?? Math.ceil(Date.now() + Number(ms))) };
}

export function pending(terms: WaitTerms): PendingWait {
  const toJSON = () => check.refuse('it holds what waitFor() or sleep() gave, which a tool must return by itself');
  return Object.assign({ toJSON }, { [TERMS]: terms });
}

export function termsIn(value: unknown): WaitTerms | undefined {
  return (value as { [TERMS]?: WaitTerms } | undefined)?.[TERMS];
}

/** Return this from a tool to wait for `runtime.answer(waitId, value)`. The value is then the tool's result. */
export function waitFor(options: WaitOptions = {}): PendingWait {
  return pending(answerTerms(options));
}

/** Return this from a tool to wait for a time. */
export function sleep(options: { ms: number } | { until: Date }): PendingWait {
  return pending(sleepTerms(options));
}
