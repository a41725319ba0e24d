import type { EngineAgent } from '../core/engine.js';
import type { EngineEvent } from '../core/events.js';
import type { Logger } from '../core/logger.js';
import type { Result, Status } from '../core/result.js';
import type { Budget } from '../core/usage.js';
import type { Inputs, Item, ItemSettings } from '../items/types.js';

export interface JobResult extends Pick<Result, 'usage' | 'outcome' | 'reason' | 'error'> {
  id: string;
  status: Status | 'max_steps';
  /** An engine's last reply. */
  text?: string;
  /** An item's value, or an engine's structured output. */
  output?: unknown;
}

/** One engine tree or one item, on some worker. */
export interface Job {
  /** `run/key`, which is also the id of its root engine or its item. */
  readonly id: string;
  readonly runId: string;
  /** Resolves when the job ends or pauses. It stays pending through approvals, drains and lost workers. */
  readonly result: Promise<JobResult>;
  /** The job's events, from the oldest that is kept until it ends or pauses. An item has none. */
  events(): AsyncIterableIterator<EngineEvent>;
  cancel(): Promise<void>;
}

/** The jobs of one run. */
export interface Batch {
  readonly runId: string;
  readonly jobs: readonly Job[];
  /** In the order of `jobs`. */
  readonly results: Promise<JobResult[]>;
  /** The events of all the run's jobs, until each has ended or paused. */
  events(): AsyncIterableIterator<EngineEvent>;
  cancel(): Promise<void>;
}

export interface SubmitOptions {
  /** Generated when left out. A job that the run already has is not submitted again. */
  runId?: string;
  /** For all the jobs of the run together. */
  budget?: Budget;
}

export interface QueueOptions {
  /** A `postgres://` URL. Defaults to `ROOKERY_LEDGER`. */
  ledger?: string | URL;
  logger?: Logger;
}

/** Inputs must be plain JSON. */
export interface Queue extends AsyncDisposable {
  /** Resolves once the job is in the ledger. `key` names it within its run, and is 0 by default. */
  submit(agent: string, input?: unknown, options?: SubmitOptions & { key?: string | number }): Promise<Job>;
  /** Submits a job for each input. `key` names each, as its index does by default. */
  map<Input>(
    agent: string,
    inputs: Inputs<Input>,
    options?: SubmitOptions & { key?: (input: Input, index: number) => string | number },
  ): Promise<Batch>;
  /** The jobs of a run that any process submitted. */
  attach(runId: string): Promise<Batch>;
  /** Replaces the run's budget, which sets its paused jobs going again. */
  setBudget(runId: string, budget: Budget): Promise<void>;
  /** Continues every job of the run that has paused, failed or been cancelled. */
  resume(runId: string): Promise<Batch>;
  approve(approvalId: string): Promise<void>;
  deny(approvalId: string, reason?: string): Promise<void>;
  /** The jobs go on. Results that are still awaited here reject with `closed`. */
  close(): Promise<void>;
}

/** Each job is an item. */
export interface ItemAgent extends Omit<ItemSettings, 'runId' | 'budget' | 'rerun' | 'signal'> {
  run(input: unknown, item: Item): unknown;
}

/** The default export of the file that `rookery worker` loads. */
export interface WorkerConfig {
  /** A function is short for `{ run }`. */
  agents: Record<string, EngineAgent | ItemAgent | ItemAgent['run']>;
  /** How many jobs of each agent the worker runs at once. */
  concurrency?: number;
  /** How long the steps in flight have to finish, once the worker is told to stop. */
  drainMs?: number;
}
