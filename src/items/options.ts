import { checkBudget } from '../core/budget.js';
import * as check from '../core/check.js';
import { CUSTOMER_CHECKS } from '../core/customer.js';
import { checkName, checkRunId } from '../core/ids.js';
import { checkPricingMap } from '../models/pricing.js';
import type { ItemSettings, LlmOptions, StepOptions } from './types.js';

const rerunKind = check.oneOf('failed', 'degraded');

const settings: check.Checks<ItemSettings> = {
  ...CUSTOMER_CHECKS,
  runId: checkRunId,
  budget: checkBudget,
  pricingMap: checkPricingMap,
  timeouts: check.shape({ stepMs: check.milliseconds(1) }),
  wallClockMs: check.milliseconds(1),
  maxSteps: check.integer(1),
  rerun: (value, path) => (Array.isArray(value) ? check.listOf(rerunKind) : rerunKind)(value, path),
  outcomeChecks: check.listOf(check.callback),
  allowEmpty: check.boolean,
  signal: check.signal,
  broadcast: check.callback,
};

const batch = {
  ...settings,
  key: check.callback,
  concurrency: check.integer(1),
  only: check.listOf(idFromKey),
  onProgress: check.callback,
};
const limits = { maxInputTokens: check.integer(1), maxOutputTokens: check.integer(0) };
const step: check.Checks<StepOptions> = {
  timeoutMs: check.milliseconds(1),
  replay: check.oneOf('safe', 'unsafe'),
  allowEmpty: check.boolean,
};
const call: check.Checks<LlmOptions> = { ...limits, timeoutMs: check.milliseconds(1), model: check.name };

export const checkItemOptions = check.shape({ ...settings, id: checkName, input: check.anything });
export const checkMapOptions = check.shape(batch);
export const checkIterOptions = check.shape({ ...batch, ordered: check.boolean });
export const checkAgentOptions = check.shape({ ...settings, key: check.callback });
export const checkAgentCallOptions = check.shape({ ...settings, id: checkName });
export const checkStepOptions = check.shape(step);
export const checkLlmStepOptions = check.shape(call);
export const checkLlmOptions = check.shape({ ...call, label: checkName });
export const checkInstrumentOptions = check.shape({ ...limits, maxOutputTokens: check.integer(1) });

export const checkInputs = check.is(
  'an array or another iterable',
  (value) => typeof value === 'object' && value !== null && (Symbol.iterator in value || Symbol.asyncIterator in value),
);

/** The item id for what a `key` function returned. */
export function idFromKey(key: unknown, path: string): string {
  const id = Number.isFinite(key) ? String(key) : key;
  checkName(id, path);
  return id as string;
}
