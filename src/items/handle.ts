import { type Check, callback } from '../core/check.js';
import { checkName } from '../core/ids.js';
import type { TypedItemResult } from '../core/result.js';
import { storable } from '../core/storable.js';
import type { WaitTerms } from '../core/waits.js';
import { answerTerms, sleepTerms } from '../tools/wait.js';
import { failed, type ItemEnding } from './ending.js';
import { opaqueCall } from './llm.js';
import { checkLlmStepOptions, checkStepOptions } from './options.js';
import { type RunningItem, scopes } from './running.js';
import { offerStep } from './step.js';
import type { Item } from './types.js';
import { waitingStep } from './wait.js';

/** What the user's code sees of an item. Its methods need no `this`. */
export function handleOf(item: RunningItem): Item {
  const here = () => {
    const scope = scopes.current;
    return scope?.item === item ? scope : item.scope;
  };
  const end = (ending: ItemEnding) => {
    // Inside a step, `end` would deadlock: it can wait for the step, which is waiting for the result.
    if (here().key === undefined) item.end(ending);
    else item.abort(ending);
    return item.result;
  };
  const wait = <T>(label: string, terms: () => WaitTerms) =>
    offerStep<T>(here(), () => {
      checkName(label, 'label');
      return waitingStep(item, label, terms());
    });
  return {
    ...item.name,
    context: item.customer.context,
    signal: item.signal,
    result: item.result,
    step: (label, fn, options = {}) =>
      offerStep(here(), () => {
        checkStep(label, fn, options, checkStepOptions);
        return { ...options, label, perform: async (context) => ({ value: await fn(context) }) };
      }),
    llmStep: (label, fn, options = {}) =>
      offerStep(here(), () => {
        checkStep(label, fn, options, checkLlmStepOptions);
        return opaqueCall(label, fn, options);
      }),
    wait: (label, options = {}) => wait(label, () => answerTerms(options)),
    sleep: (label, ms) => wait(label, () => sleepTerms({ ms })),
    complete: <Output>(output?: Output) => end(completed(item, output)) as Promise<TypedItemResult<Output>>,
    fail: (error) => end(failed(error)),
  };
}

function checkStep(label: unknown, fn: unknown, options: unknown, checkOptions: Check): void {
  checkName(label, 'label');
  callback(fn, 'fn');
  checkOptions(options, 'options');
}

function completed(item: RunningItem, output: unknown): ItemEnding {
  try {
    return { status: 'completed', value: storable(output, `The output of the item ${item.name.id}`) };
  } catch (error) {
    return failed(error);
  }
}

/**
 * `task_changed` from an inner engine says nothing about the item itself, so a rerun that fails with it keeps the
 * earlier result.
 */
function thrown({ record: { earlier }, services, nodeId }: RunningItem, error: unknown): ItemEnding {
  const ending = failed(error);
  if (!earlier || ending.error?.code !== 'task_changed') return ending;
  services.logger.warn(
    { err: error },
    `The item ${nodeId} could not be rerun because its engine's task has changed, so it keeps its result`,
  );
  return earlier;
}

/** Runs `fn` as the item's code, unless it has ended. The result does not wait for code that outlives the ending. */
export function drive(item: RunningItem, fn: (item: Item) => unknown): void {
  if (item.closing.aborted) return;
  item
    .within(item.scope, async () => fn(handleOf(item)))
    .then(
      (output) => {
        item.task.checkClock();
        item.end(completed(item, output));
      },
      (error) => item.end(thrown(item, error)),
    );
}
