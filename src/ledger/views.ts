// What the ledger shows of a run, to the library, the command line and the dashboard.
import type { Json } from '../core/messages.js';
import type { RequestTiming, Step, StepHeader } from '../core/steps.js';
import type { Account, AccountBudget, StoredBudget, Usage } from '../core/usage.js';
import type { InboxOperations } from './inbox.js';
import type { JobOperations } from './jobs.js';
import type { BatchSummary, Member, MemberQuery } from './members.js';
import type { OverviewOperations } from './overview.js';
import type { NodeSpec, Operations, TaskState, TaskStatus, WaitingFor } from './protocol.js';
import type { Recording } from './recording.js';
import type { ApprovalDecision, WaitSpec } from './waits.js';

/** `interrupted` is unfinished work with no live owner, and `queued` waits for a worker. `idle` has had no task. */
export type RunStatus = TaskStatus | 'interrupted' | 'queued' | 'idle';

export interface RunSummary {
  id: string;
  kind: NodeView['kind'];
  purpose: string;
  model?: string;
  /** For a conversation, its named agent. */
  agent?: string;
  status: RunStatus;
  /** A live process owns the run, or part of it. */
  live: boolean;
  createdAt: number;
  updatedAt: number;
  usage: Usage;
  budget?: StoredBudget;
  engineCount: number;
  itemCount: number;
  /** `failed` if any task failed or was ended by a limit. Pauses and cancellations do not count. */
  worstOutcomeStatus: 'ok' | 'degraded' | 'failed';
  /** The tasks that are degraded or have a degraded step. */
  degradedCount: number;
  pendingApprovals: number;
  /** For a run of items or jobs. */
  batch?: BatchSummary;
  meta?: Json;
}

export interface RunFilter {
  status?: RunStatus;
  /** Text to find in the run's id, purpose, model or meta, in any case. */
  search?: string;
  outcome?: RunSummary['worstOutcomeStatus'];
  /** Only runs with a degraded task, even if another has failed. */
  degraded?: boolean;
  /** 100 by default, and at most 10,000. */
  limit?: number;
  offset?: number;
}

export interface TaskView extends Omit<TaskState, 'value'> {
  taskId: string;
  name?: string;
  openedAt: number;
  updatedAt: number;
}

export interface NodeView extends NodeSpec {
  parentId: string | null;
  /** Without a live owner nothing is `reasoning` or `acting`. */
  state: 'idle' | 'reasoning' | 'acting' | 'stopped';
  waitingFor?: WaitingFor;
  /** The status of the task that was opened last. */
  status: RunStatus;
  /** It is cancelled in the ledger, but the process that runs it has not yet received the signal. */
  cancelling?: true;
  /** It ran out of budget and needs no more: it is a delegated child that has `ended` on its own, or that was `raised`. */
  overBudget?: 'ended' | 'raised';
  createdAt: number;
  updatedAt: number;
  /** By this node and all below it. */
  spent: Usage;
  tasks: TaskView[];
}

export interface ApprovalView extends Pick<WaitSpec, 'id' | 'nodeId' | 'taskId' | 'name' | 'args'> {
  /** `withdrawn`: its task ended before anyone decided. */
  status: 'pending' | 'approved' | 'denied' | 'withdrawn';
  askedAt: number;
  decidedAt?: number;
  decision?: ApprovalDecision;
}

/** A step without its message and data. `nodeId` and `n` identify it. */
export interface TimelineStep extends StepHeader, RequestTiming {
  nodeId: string;
  taskId: string;
  failure?: string;
  /** Set aside by a restart from the start. */
  rewound?: true;
}

export type StepView = TimelineStep & Pick<Step, 'message' | 'data'>;

export interface TimelineQuery {
  runId: string;
  /** The `version` of an earlier answer. Nodes and steps that have not changed since may then be left out. */
  since?: string;
  /** The `next` of the page before. */
  after?: number;
  /** Steps in a page: 5,000 by default, and at most 50,000. */
  limit?: number;
}

export interface Page<T> {
  steps: T[];
  /** Present when there are more steps: pass it as `after`. */
  next?: number;
}

/** Nodes come parents first, and steps in the order in which they were first recorded. */
export interface RunView extends RunSummary, Page<TimelineStep> {
  version: string;
  nodes: NodeView[];
  approvals: ApprovalView[];
}

export interface TranscriptQuery {
  nodeId: string;
  /** Only steps with a higher `n`. */
  after?: number;
  /** 200 by default, and at most 1,000. */
  limit?: number;
}

export type PruneOptions = ({ runId: string } | { olderThanMs: number }) & {
  dryRun?: boolean;
  /** Also delete runs that have a live owner or unfinished work. */
  force?: boolean;
};

export interface Pruned {
  pruned: string[];
  skipped: { runId: string; why: 'live' | 'unfinished' }[];
}

/** These throw `not_found` for an unknown id, except `version`. */
export interface Reads {
  /** Newest first. */
  runs(filter: RunFilter): RunSummary[];
  run(args: { runId: string }): RunSummary;
  inspect(query: TimelineQuery): RunView;
  approvals(args: { runId: string }): ApprovalView[];
  /** Empty for an unknown run. */
  members(query: MemberQuery): Member[];
  /** Further pages of `inspect`'s steps. */
  timeline(query: TimelineQuery): Page<TimelineStep>;
  /** One node's steps with their messages, and for an item the values of its completed tasks, by task id. */
  transcript(query: TranscriptQuery): Page<StepView> & { values: Record<string, Json> };
  recording(args: { runId: string }): Recording;
  /** A cheap token that changes whenever the run does. Undefined for an unknown run. */
  version(args: { runId: string }): string | undefined;
}

/** When an engine will read a message: in its next request, when its task goes on, or after the prompt of its next task. */
export type SteerTime = 'next_request' | 'next_run' | 'next_prompt';

export type Steerability = { when: SteerTime } | { refusal: string };

export interface Controls {
  /** `send` for a person: throws `engine_stopped` if the message would never be read. A `key` that is known does nothing. */
  steer(args: { nodeId: string; text: string; key?: string }): SteerTime | undefined;
  steerability(args: { nodeId: string }): Steerability;
  /** Marks the subtree's unfinished tasks as cancelled, bars new ones below the node, and tells the live owners. */
  cancel(args: { id: string }): { signalled: number; cancelled: number };
  /** By age it skips what it may not delete. By id it throws `run_owned` or `run_unfinished`. */
  prune(options: PruneOptions): Pruned;
  /** Makes a new run with the history of an engine's run before one of its tasks, or with all of it. */
  fork(args: { runId: string; as: string; before?: string }): undefined;
}

export interface AccountOperations {
  /** Also wakes the jobs and conversations that the account had paused. `was` is as for `setBudget`. */
  setAccount(args: {
    name: string;
    budget: AccountBudget & StoredBudget;
    was?: AccountBudget;
  }): AccountBudget | undefined;
  account(args: { name: string }): Account;
  /** By name. */
  accounts(args: { limit: number; offset: number; search?: string }): ({ name: string } & Account)[];
}

export type AllOperations = Operations &
  Reads &
  Controls &
  JobOperations &
  InboxOperations &
  AccountOperations &
  OverviewOperations;
