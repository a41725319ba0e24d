import type { Awaitable } from '../core/async.js';
import type { Customer } from '../core/customer.js';
import type { EngineAgent } from '../core/engine.js';
import type { EngineEvent } from '../core/events.js';
import type { ItemResult, OutcomeCheck, TypedItemResult } from '../core/result.js';
import type { Infer, Schema } from '../core/schema.js';
import type { Budget, PricingMap, Usage } from '../core/usage.js';
import type { WaitOptions } from '../tools/wait.js';

export interface StepContext {
  /** Aborts when the item ends before the step does. */
  signal: AbortSignal;
  /** The same each time this step is tried, across restarts, and different for every other step. */
  idempotencyKey: string;
}

export type StepFunction<T> = (context: StepContext) => Awaitable<T>;

export interface StepOptions {
  /** Replaces the item's `timeouts.stepMs` for this step. */
  timeoutMs?: number;
  /** `'safe'`, the default, runs an interrupted step again. `'unsafe'` throws `outcome_unknown` instead. */
  replay?: 'safe' | 'unsafe';
  /** `null`, a blank string or an empty collection does not mark this step as degraded. */
  allowEmpty?: boolean;
}

/** Under a budget both limits are required, and under a dollar budget the model too. The function must keep to them. */
export interface LlmOptions extends Pick<StepOptions, 'timeoutMs'> {
  model?: string;
  maxInputTokens?: number;
  maxOutputTokens?: number;
}

/** A piece of the user's own code whose steps are checkpoints. Values must be plain JSON, or `undefined`. */
export interface Item {
  readonly runId: string;
  readonly id: string;
  /** The item's `context`. */
  readonly context: unknown;
  /** Aborts when the item ends. */
  readonly signal: AbortSignal;
  /** Resolves, however the item ends, once that is in the ledger. */
  readonly result: Promise<ItemResult>;
  /** Runs `fn` and records its value, or returns the value recorded before. */
  step<T>(label: string, fn: StepFunction<T>, options?: StepOptions): Promise<T>;
  /** A step that makes one provider call and returns its response, from which usage and outcome are read. */
  llmStep<T>(label: string, fn: StepFunction<T>, options?: LlmOptions): Promise<T>;
  /** A step whose value is the answer to a wait. At its timeout it throws `wait_timeout`. */
  wait<S extends Schema = Schema>(label: string, options?: WaitOptions & { schema?: S }): Promise<Infer<S>>;
  /** A step that ends `ms` after it was first reached. */
  sleep(label: string, ms: number): Promise<void>;
  /** The first ending wins: on an item that has ended, this and `fail` return its result. */
  complete<Output = undefined>(output?: Output): Promise<TypedItemResult<Output>>;
  fail(error: unknown): Promise<ItemResult>;
}

export interface ItemSettings<Context = unknown> extends Customer<Context> {
  /** Generated when left out, which makes the run a new one. */
  runId?: string;
  /** For the whole run. */
  budget?: Budget;
  pricingMap?: PricingMap;
  timeouts?: { stepMs?: number };
  /** An item's active time, summed over reruns. */
  wallClockMs?: number;
  maxSteps?: number;
  /** Finished items to do again. */
  rerun?: 'failed' | 'degraded' | readonly ('failed' | 'degraded')[];
  outcomeChecks?: OutcomeCheck[];
  /** `null`, a blank string or an empty collection does not mark an item or its code steps as degraded. */
  allowEmpty?: boolean;
  signal?: AbortSignal;
  /** Gets the events of each item and of the engines inside it. */
  broadcast?: (event: EngineEvent) => unknown;
}

export type Rerun = Extract<ItemSettings['rerun'], string>;

export interface ItemOptions extends ItemSettings {
  id?: string;
  /** What the item works on. A known id is refused if this has changed. */
  input?: unknown;
}

export interface BatchProgress {
  /** The number of inputs. Undefined for `iter`, as is `etaMs`. */
  total: number | undefined;
  /** Includes replayed, failed and degraded items, but not paused or cancelled ones. */
  done: number;
  /** Results that came from the ledger. */
  replayed: number;
  failed: number;
  degraded: number;
  /** The total usage of the results so far, including their earlier runs. */
  usage: Usage;
  /** Unknown until one input has really run. */
  etaMs: number | undefined;
}

export interface MapOptions<Input, Context = unknown> extends ItemSettings<Context> {
  /** Names an input's item. By default its index does. */
  key?: (input: Input, index: number) => string | number;
  concurrency?: number;
  /** The keys of the inputs to run. The others get no result. */
  only?: readonly (string | number)[];
  /** Called after each result. */
  onProgress?: (progress: BatchProgress) => unknown;
}

export interface IterOptions<Input, Context = unknown> extends MapOptions<Input, Context> {
  /** `false` yields results as they finish, instead of in input order. */
  ordered?: boolean;
}

export type ItemFunction<Input, Output> = (input: Input, item: Item) => Awaitable<Output>;

export type Inputs<Input> = Iterable<Input> | AsyncIterable<Input>;

/** These reject only on misuse. Every ending of an item is a result. */
export interface Items {
  /** Opens an item for the caller to end with `complete` or `fail`. */
  item(options?: ItemOptions): Promise<Item>;
  map<Input, Output>(
    inputs: Iterable<Input> | AsyncIterable<Input>,
    fn: ItemFunction<Input, Output>,
    options?: MapOptions<Input>,
  ): Promise<TypedItemResult<Output>[]>;
  /** Gives each input to an engine of its own. The output is the value that fits `output`, or with no schema the last reply. */
  map<Input, S extends Schema | undefined = undefined, Context = unknown>(
    inputs: Iterable<Input> | AsyncIterable<Input>,
    agent: Omit<EngineAgent<Input, Context>, 'output'> & { output?: S },
    options?: MapOptions<Input, NoInfer<Context>>,
  ): Promise<TypedItemResult<S extends Schema ? Infer<S> : string>[]>;
  /** Takes an input only when there is room for it. Leaving early cancels the items that are running. */
  iter<Input, Output>(
    inputs: Iterable<Input> | AsyncIterable<Input>,
    fn: ItemFunction<Input, Output>,
    options?: IterOptions<Input>,
  ): AsyncIterableIterator<TypedItemResult<Output>>;
  iter<Input, S extends Schema | undefined = undefined, Context = unknown>(
    inputs: Iterable<Input> | AsyncIterable<Input>,
    agent: Omit<EngineAgent<Input, Context>, 'output'> & { output?: S },
    options?: IterOptions<Input, NoInfer<Context>>,
  ): AsyncIterableIterator<TypedItemResult<S extends Schema ? Infer<S> : string>>;
  /** Makes each call of `fn` an item, by default in the run that has the agent's name. */
  agent<Input = void, Output = unknown>(
    name: string,
    fn: ItemFunction<Input, Output>,
    options?: ItemSettings & {
      /** Names a call's item. With neither this nor an `id`, each call is new. */
      key?: (input: Input) => string | number;
    },
  ): (input: Input, options?: Omit<ItemOptions, 'input'>) => Promise<TypedItemResult<Output>>;
}
