import type { Customer } from '../core/customer.js';
import type { EngineAgent, FileSource, ImageSource } from '../core/engine.js';
import type { EngineEvent, EventHeader } from '../core/events.js';
import type { Logger } from '../core/logger.js';
import type { Message } from '../core/messages.js';
import type { Result, Status } from '../core/result.js';
import type { Budget, Usage } from '../core/usage.js';
import type { Wait } from '../core/waits.js';
import type { Inputs, Item, ItemSettings } from '../items/types.js';
import type { WhenBusy } from '../ledger/inbox.js';
import type { Decisions } from '../runtime/decisions.js';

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
  /** Resolves when the job ends or pauses. It stays pending through waits, drains and lost workers. */
  readonly result: Promise<JobResult>;
  /** The job's events, from the oldest that is kept until it ends or pauses. */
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

export interface SubmitOptions extends Customer {
  /** Generated when left out. A job that the run already has is not submitted again. */
  runId?: string;
  /** For all the jobs of the run together. */
  budget?: Budget;
}

export interface QueueOptions {
  /** A path or a `postgres://` URL. Defaults to `ROOKERY_LEDGER`, or `.rookery/ledger.db`. */
  ledger?: string | URL;
  logger?: Logger;
}

/** Inputs must be plain JSON. */
export interface Queue extends Decisions, AsyncDisposable {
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
  /** The jobs go on. Results that are still awaited here reject with `closed`. */
  close(): Promise<void>;
}

/** Each job is an item. */
export interface ItemAgent extends Omit<ItemSettings, 'runId' | 'budget' | 'rerun' | 'signal'> {
  run(input: unknown, item: Item): unknown;
}

/** The default export of the file that `rookery worker` loads. */
export interface WorkerConfig {
  /** A function is short for `{ run }`. A `description` tells MCP clients what the agent is for. */
  agents: Record<string, EngineAgent | ItemAgent | ItemAgent['run']>;
  /** How many jobs of each agent the worker runs at once. */
  concurrency?: number;
  /** How long the steps in flight have to finish, once the worker is told to stop. */
  drainMs?: number;
}

export interface PostOptions extends Customer {
  /** Generated when left out. The same id again is the same task. */
  taskId?: string;
  images?: ImageSource[];
  files?: FileSource[];
  /** The post takes its turn no sooner than this. */
  at?: Date;
  /** What to do if the conversation has not finished an earlier post. The default is `'queue'`. */
  whenBusy?: WhenBusy;
}

export interface Schedule extends Customer {
  /** Five fields, or six with seconds first. */
  cron: string;
  /** UTC by default. */
  timeZone?: string;
  prompt: string;
}

export interface ConversationResult extends Omit<Result, 'status'> {
  taskId: string;
  status: Status | 'waiting';
  /** Empty unless the status is `waiting`. */
  waits: Wait[];
}

/** A task of the sub-agent or other child in `engineId` has begun, or has ended. */
export type ChildEventBody = { type: 'child_started'; name: string } | { type: 'child_ended'; status: Status };

export type ConversationEvent = (EngineEvent | (ChildEventBody & EventHeader)) & {
  /** Pass it as `after` to go on from this event. */
  cursor: string;
};

/** The address of a named agent's conversation. It owns nothing, and there is nothing to close. */
export interface Conversation {
  /** The run id, which is `agent:id`. */
  readonly id: string;
  /** Resolves once the post is in the ledger. */
  post(prompt: string, options?: PostOptions): Promise<{ taskId: string }>;
  /** Resolves when the task, by default the latest, has ended, paused or begun to wait. */
  result(taskId?: string): Promise<ConversationResult>;
  /** From the start of the task in progress, or from `after` with no gap or repeat, until the signal aborts or the runtime closes. */
  events(options?: { after?: string; signal?: AbortSignal }): AsyncIterableIterator<ConversationEvent>;
  messages(): Promise<Message[]>;
  waits(): Promise<Wait[]>;
  usage(): Promise<Usage>;
  /** Ends the task in progress and those that are queued. New posts are taken as before. */
  cancel(): Promise<void>;
  /** Posts the prompt at each of its times, in place of any schedule of that name. Times that were missed post once. */
  schedule(name: string, schedule: Schedule): Promise<{ nextAt: Date }>;
  /** Resolves with whether there was such a schedule. */
  unschedule(name: string): Promise<boolean>;
  /** A new conversation of the same agent, with the history before a task, or with all of it. */
  fork(id: string, options?: { before?: string }): Promise<Conversation>;
  /** Takes a task and all that came after it out of the history. What they spent stays spent. */
  rewind(options: { before: string }): Promise<void>;
}
