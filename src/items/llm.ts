import { callback } from '../core/check.js';
import { randomId } from '../core/ids.js';
import { checkLlmOptions } from './options.js';
import type { Plan } from './plan.js';
import { readResponse } from './reading.js';
import { scopes } from './running.js';
import { offerStep } from './step.js';
import type { LlmOptions, StepFunction } from './types.js';

/** A model step whose request Rookery cannot see, so that only the caller can say what it may cost. */
export function opaqueCall(label: string, fn: StepFunction<unknown>, options: LlmOptions): Plan {
  const { model, maxInputTokens: inputTokens, maxOutputTokens: outputTokens, timeoutMs } = options;
  return {
    label,
    timeoutMs,
    terms: {
      label,
      model: model === undefined ? undefined : { name: model },
      unseen: true,
      likelyInputTokens: inputTokens ?? 0,
      bounds: () =>
        inputTokens === undefined || outputTokens === undefined
          ? 'give it maxInputTokens and maxOutputTokens, or call a client from instrument() instead'
          : { inputTokens, outputTokens, fixed: true },
    },
    async perform(context) {
      const value = await fn(context);
      return { value, reading: readResponse(value) };
    },
  };
}

/** Calls `fn`, which makes one provider call, as a model step of the current item. Outside an item it only calls `fn`. */
export function llm<T>(fn: StepFunction<T>, options: LlmOptions & { label?: string } = {}): Promise<T> {
  const planned = () => {
    callback(fn, 'fn');
    checkLlmOptions(options, 'options');
    return opaqueCall(options.label ?? options.model ?? 'llm', fn, options);
  };
  const scope = scopes.current;
  if (scope) return offerStep(scope, planned);
  return new Promise((resolve) => {
    planned();
    resolve(fn({ signal: new AbortController().signal, idempotencyKey: randomId('call') }));
  });
}
