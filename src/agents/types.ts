import type { Customer } from '../core/customer.js';
import type { EngineAgent, FileSource, ImageSource } from '../core/engine.js';
import type { EngineEvent, EventHeader } from '../core/events.js';
import type { Logger } from '../core/logger.js';
import type { Message } from '../core/messages.js';
import type { Result, Status } from '../core/result.js';
import type { Budget, Usage } from '../core/usage.js';
import type { Wait } from '../core/waits.js';
import type { Item, ItemSettings } from '../items/types.js';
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
  /**
   * Resolves when the job ends or pauses. It stays pending while the job waits, and if its worker shuts down or
   * crashes.
   */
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
    inputs: Iterable<Input> | AsyncIterable<Input>,
    options?: SubmitOptions & { key?: (input: Input, index: number) => string | number },
  ): Promise<Batch>;
  /** The jobs of a run that any process submitted. */
  attach(runId: string): Promise<Batch>;
  /** Replaces the run's budget, which resumes its paused jobs. */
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

/** The default export of the file that `rookery worker` loads. `Contexts` has the type of each agent's `context`, by name. */
export interface WorkerConfig<Contexts = Record<string, unknown>> {
  /** A function is short for `{ run }`. A `description` tells MCP clients what the agent is for. */
  agents: { [Name in keyof Contexts]: EngineAgent<unknown, Contexts[Name]> | ItemAgent | ItemAgent['run'] };
  /** How many jobs of each agent the worker runs at once. */
  concurrency?: number;
  /** How long the steps in flight have to finish, once the worker is told to stop. */
  drainMs?: number;
}

export interface PostOptions<Context = unknown> extends Customer<Context> {
  /** Generated when left out. Posting the same id and prompt again adds nothing, so a post is safe to retry. */
  taskId?: string;
  images?: ImageSource[];
  files?: FileSource[];
  /** The earliest time at which the post is answered. */
  at?: Date;
  /** What to do if the conversation has not finished an earlier post. The default is `'queue'`. */
  whenBusy?: WhenBusy;
}

export interface Schedule<Context = unknown> extends Customer<Context> {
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

/** `child_started` and `child_ended` report the start and end of a child's task. `engineId` is the child's id. */
export type ConversationEvent = (
  | EngineEvent
  | (({ type: 'child_started'; name: string } | { type: 'child_ended'; status: Status }) & EventHeader)
) & {
  /** Pass it as `after` to go on from this event. */
  cursor: string;
};

/** A handle to a named agent's conversation. Its state is in the ledger, so there is nothing to close. */
export interface Conversation<Context = unknown> {
  /** The run id, which is `agent:id`. */
  readonly id: string;
  /** Resolves once the post is in the ledger. */
  post(prompt: string, options?: PostOptions<Context>): Promise<{ taskId: string }>;
  /** Resolves when the task, by default the latest, has ended, paused or begun to wait. */
  result(taskId?: string): Promise<ConversationResult>;
  /**
   * Yields events from the start of the task in progress, or from the cursor `after` with no gap or repeat. It ends
   * when the signal aborts or the runtime closes.
   */
  events(options?: { after?: string; signal?: AbortSignal }): AsyncIterableIterator<ConversationEvent>;
  messages(): Promise<Message[]>;
  waits(): Promise<Wait[]>;
  usage(): Promise<Usage>;
  /** Ends the task in progress and those that are queued. New posts are taken as before. */
  cancel(): Promise<void>;
  /**
   * Posts the prompt at each time that the cron expression matches, and replaces any schedule of that name. If several
   * times were missed, it posts only once.
   */
  schedule(name: string, schedule: Schedule<Context>): Promise<{ nextAt: Date }>;
  /** Resolves with whether there was such a schedule. */
  unschedule(name: string): Promise<boolean>;
  /** Creates a conversation of the same agent with a copy of the history: all of it, or up to the task `before`. */
  fork(id: string, options?: { before?: string }): Promise<Conversation<Context>>;
  /** Removes a task and all later ones from the history. Their cost still counts. */
  rewind(options: { before: string }): Promise<void>;
}
