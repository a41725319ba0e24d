// What the ledger knows of the work of named agents. A job has one input. A conversation is a job with an inbox. The
// queue carries only notifications, so one that is lost or repeated does no harm.
import { isRecord } from '../core/check.js';
import type { Customer } from '../core/customer.js';
import type { Json, UserMessage } from '../core/messages.js';
import type { Ending, Result } from '../core/result.js';
import type { Budget, Usage } from '../core/usage.js';
import type { NodeSpec, TaskStatus } from './protocol.js';

export const SUBMITTED = { startedBy: 'rookery submit' };

/** Whether workers run this run's jobs. */
export function isSubmitted(run: Pick<NodeSpec, 'meta'> | undefined): boolean {
  return isRecord(run?.meta) && run.meta.startedBy === SUBMITTED.startedBy;
}

/**
 * - `due`: a process should take it, or tell the queue.
 * - `queued`: the queue has been told.
 * - `running`: a process has taken it, and may have died since.
 * - `held`: waiting or paused. The write that may free it makes it `due`.
 * - `ended`: it has its result, or its inbox is empty.
 *
 * A job that is held or has ended also counts as due once its `due_at` has come.
 */
export type JobState = 'due' | 'queued' | 'running' | 'held' | 'ended';

export function isConversation(jobId: string): boolean {
  return !jobId.includes('/');
}

/** The key of the lease that a process holds while it serves an agent. No node's id begins with a slash. */
export function servingKey(agent: string, owner?: string): string {
  return owner ? `/${agent}/${owner}` : `/${agent}`;
}

/** The Postgres channel for notifications of due work. */
export const DUE_CHANNEL = 'rookery_due';

/** A notification that a job is due. `turn` goes up each time it becomes due, so stale notifications are ignored. */
export interface Ticket {
  ref: number;
  turn: number;
}

export interface DueJob extends Ticket {
  /** The id of the job's node: a child of its run, or the root of a conversation. */
  id: string;
}

/** What a process gets when it takes a job. */
export interface Taken extends Customer {
  /** How often the job has been taken. */
  takes: number;
  /** How often something has happened that could let it go on. */
  wakes: number;
  input?: Json;
  /** It had ended, and someone has asked for another try. */
  again: boolean;
  /** For a conversation, the post to answer. */
  post?: { taskId: string; prompt: UserMessage; owner: string | null };
}

export interface JobEnding extends Pick<Result, 'reason' | 'error'> {
  status: Exclude<TaskStatus, 'running' | 'suspended'>;
  text?: string;
  output?: Json;
  degraded?: string;
}

/** Why a process lets go of a job: it has ended or paused, it is waiting, or the process is leaving. */
export type Parting = JobEnding | 'parked' | 'drained';

export interface PartingNote extends Pick<Ending, 'budgetOf' | 'renewsAt'> {
  id: string;
  parting: Parting;
  /** The post that was being answered. */
  taskId?: string;
  /** The count of wakes that the process has acted on. If there have been more, the job stays due. */
  wakes: number;
}

/** Some of a job's events, as a JSON array. */
export interface EventChunk {
  id: string;
  takes: number;
  body: string;
}

export interface JobOperations {
  /** Makes the run if it is new, and the jobs that are. Throws `run_conflict` or `task_changed`. */
  submit(
    args: Customer & { runId: string; agent: string; budget?: Budget; jobs: { id: string; input?: Json }[] },
  ): undefined;
  /** Makes every job due that is held, or has ended without completing. */
  resumeJobs(args: { runId: string }): undefined;
  /** In the order they were submitted. Throws `not_found` unless the run was submitted. */
  jobsOf(args: { runId: string }): { id: string; agent: string }[];

  /** Records that the agent exists, and clears away the leases of dead processes that served it. */
  enrol(args: { agent: string; kind: 'engine' | 'item' }): undefined;
  isServed(args: { agent: string }): boolean;
  /** Those that have been due for longest. */
  dueJobs(args: { agent: string; limit: number }): DueJob[];
  nextDueAt(args: { agent: string }): number | undefined;
  /** The running jobs that no live process has. */
  orphans(args: { agent: string }): string[];
  markQueued(args: { jobs: DueJob[] }): undefined;
  /** The job's id, unless the ticket is stale. */
  jobFor(ticket: Ticket): string | undefined;

  /** For the holder of the job's lease. Fires its timers, and returns nothing if there is no work after all. */
  takeJob(args: { id: string }): Taken | undefined;
  /** For the holder of the job's lease. */
  partWithJob(note: PartingNote): undefined;
  /** Those of the jobs that have a result, and with no `ending`, those that no longer exist. */
  jobResults(args: { ids: string[] }): { id: string; ending?: JobEnding; usage?: Usage }[];

  addEvents(args: { runId: string; chunks: EventChunk[] }): undefined;
  /** The next chunks of a run or of one job. `last` says that none will follow until the work is resumed. */
  eventsAfter(args: { id: string; after: number }): { chunks: { ref: number; body: string }[]; last: boolean };
  expireEvents(args: { olderThanMs: number }): undefined;
}
