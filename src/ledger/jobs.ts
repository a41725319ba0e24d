// What the ledger knows of submitted jobs. The queue only carries word of them, so a lost or repeated word harms nothing.
import { isRecord } from '../core/check.js';
import type { Json } from '../core/messages.js';
import type { Result } from '../core/result.js';
import type { Budget, Usage } from '../core/usage.js';
import type { NodeSpec, TaskStatus } from './protocol.js';

export const SUBMITTED = { startedBy: 'rookery submit' };

/** Whether workers run this run's jobs. */
export function isSubmitted(run: Pick<NodeSpec, 'meta'> | undefined): boolean {
  return isRecord(run?.meta) && run.meta.startedBy === SUBMITTED.startedBy;
}

/**
 * - `due`: someone must tell the queue.
 * - `queued`: the queue has been told.
 * - `running`: a worker has taken it, and may have died since.
 * - `held`: waiting for an approval, or paused. The write that may free it makes it `due`.
 */
export type JobState = 'due' | 'queued' | 'running' | 'held' | 'ended';

/** Word that a job is due. `turn` rises each time it becomes so, which makes older word void. */
export interface Ticket {
  ref: number;
  turn: number;
}

export interface DueJob extends Ticket {
  /** The id of the job's node, which is a child of its run. */
  id: string;
  agent: string;
}

export interface JobRow extends DueJob {
  input?: Json;
  /** How often a worker has taken it. Only the latest to do so may report on it. */
  takes: number;
  /** It had ended, and someone has asked for another try. */
  again: boolean;
}

export interface JobEnding extends Pick<Result, 'reason' | 'error'> {
  status: Exclude<TaskStatus, 'running' | 'suspended'>;
  text?: string;
  output?: Json;
  degraded?: string;
}

/** Why a worker lets go of a job: it has ended or paused, it waits for an approval, or the worker is leaving. */
export type Parting = JobEnding | 'parked' | 'drained';

/** Some of a job's events, as a JSON array. */
export interface EventChunk {
  id: string;
  takes: number;
  body: string;
}

/** These need Postgres. */
export interface JobOperations {
  /** Makes the run if it is new, and the jobs that are. Throws `run_conflict` or `task_changed`. */
  submit(args: { runId: string; agent: string; budget?: Budget; jobs: { id: string; input?: Json }[] }): undefined;
  /** Makes every job due that is held, or has ended without completing. */
  resumeJobs(args: { runId: string }): undefined;
  /** In the order they were submitted. Throws `not_found` unless the run was submitted. */
  jobsOf(args: { runId: string }): { id: string; agent: string }[];
  /** The oldest that are due, up to a limit. */
  dueJobs(args: { agents: string[] }): DueJob[];
  markQueued(args: { runId: string; tickets: Ticket[] }): undefined;

  /** The job, unless the ticket is void. */
  jobFor(ticket: Ticket): JobRow | undefined;
  /** For the holder of the job's lease. Returns its new `takes`, or nothing if it is not to run after all. */
  takeJob(args: Ticket & { id: string }): number | undefined;
  partWithJob(args: Ticket & { id: string; takes: number; parting: Parting }): undefined;
  /** Those of the jobs that have a result, and with no `ending`, those that no longer exist. */
  jobResults(args: { ids: string[] }): { id: string; ending?: JobEnding; usage?: Usage }[];

  addEvents(args: { runId: string; chunks: EventChunk[] }): undefined;
  /** The next chunks of a run or of one job. `last` says that none will follow until the work is resumed. */
  eventsAfter(args: { id: string; after: number }): { chunks: { ref: number; body: string }[]; last: boolean };
  expireEvents(args: { olderThanMs: number }): undefined;
}
