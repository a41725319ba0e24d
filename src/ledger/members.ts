// The items or jobs of a run, each with its result.
import type { Json } from '../core/messages.js';
import type { Usage } from '../core/usage.js';
import type { TaskState } from './protocol.js';

/** The purpose of a run whose items are rows: each has one engine, and a rerun gives it a new task. */
export const ROWS = 'rows';

export const MEMBERS_AT_ONCE = 500;

export interface Member extends Pick<TaskState, 'reason' | 'degraded'> {
  id: string;
  /** Rises in the order in which they were first started, or submitted. */
  ref: number;
  status: TaskState['status'] | 'queued';
  /** Of the input. */
  fingerprint?: string;
  /** Stored only for jobs and for the rows of `rookery map`. */
  input?: Json;
  output?: Json;
  activeMs?: number;
  usage: Usage;
}

/** Those among `ids`, in any order, or the next ones whose `ref` is above `after`. */
export type MemberQuery = { runId: string } & ({ ids: string[] } | { after: number });

/** Counts of a run's items or jobs, by outcome. */
export interface BatchSummary {
  /** With the rows of `rookery map` that have not been started. */
  total: number;
  completed: number;
  failed: number;
  degraded: number;
  /** The commonest ten, each with the id of one that has it. */
  reasons: { outcome: 'failed' | 'degraded'; reason: string; count: number; example: string }[];
}
