import type { ErrorCode } from './error-codes.js';
import type { ErrorInfo } from './errors.js';
import type { Message } from './messages.js';
import type { Usage } from './usage.js';

export type Status =
  | 'completed'
  | 'max_rounds'
  | 'context_limit'
  | 'wall_clock'
  | 'stop_condition'
  | 'step_timeout'
  | 'stalled'
  | 'guardrail_blocked'
  | 'budget_exceeded'
  | 'credit_exhausted'
  | 'cancelled'
  | 'failed';

export interface Outcome {
  status: 'ok' | 'degraded';
  reason?: string;
}

/** What an outcome check looks at: one model call, one of an item's steps, or the result of a call or an item. */
export interface OutcomeSubject {
  kind: 'model' | 'step' | 'result';
  text?: string;
  stopReason?: string | null;
  value?: unknown;
}

/** Returns a reason to mark the subject degraded, or nothing. Runs on the main thread. One that throws marks it too. */
export type OutcomeCheck = (subject: OutcomeSubject) => string | undefined | Promise<string | undefined>;

export interface ToolResult {
  callId: string;
  name: string;
  /** The arguments as the model wrote them: parsed, or their text if they were not JSON or were over a limit. */
  args: unknown;
  /**
   * The tool's value after a round trip through JSON. For an error, or a value too large to keep, the text that the
   * model saw.
   */
  result: unknown;
  isError: boolean;
  /** Why the call failed, such as `timeout` or `bad_arguments`: the `reason` of its `thinking_done` event. */
  failure?: string;
  /** What the tool threw. */
  error?: ErrorInfo;
}

/** Counts lines, of which a binary file has none. A renamed file is one deleted and one new. */
export interface FileChange {
  path: string;
  added: number;
  removed: number;
}

export interface Result<Output = unknown> {
  status: Status;
  /** The last reply. */
  text: string;
  output?: Output;
  /** The messages that this call made, the prompt first. */
  messages: Message[];
  toolResults: ToolResult[];
  rounds: number;
  /** Includes the usage of children that were started for the call. */
  usage: Usage;
  outcome: Outcome;
  /** For a child that was spawned with `isolate`: how its copy now differs from what it was given. */
  changes?: FileChange[];
  /** For any status but `completed`, a sentence on why. */
  reason?: string;
  error?: Omit<ErrorInfo, 'code'> & { code: ErrorCode };
}

/**
 * A `Result` that has its `output` when its status is `completed`. It is a type of its own because programs extend `Result`,
 * which a union would forbid. With no schema it is a plain `Result`, so that one variable can hold either.
 */
export type TypedResult<Output> = Result<Output> &
  (undefined extends Output
    ? unknown
    : { status: 'completed'; output: Output } | { status: Exclude<Status, 'completed'> });

export type ItemStatus =
  | Extract<Status, 'completed' | 'failed' | 'cancelled' | 'wall_clock' | 'step_timeout'>
  | Extract<Status, 'budget_exceeded' | 'credit_exhausted'>
  | 'max_steps';

export interface ItemResult<Output = unknown> extends Pick<Result, 'usage' | 'outcome' | 'reason' | 'error'> {
  runId: string;
  id: string;
  status: ItemStatus;
  output?: Output;
}

/** An `ItemResult` that has its `output` when its status is `completed`. */
export type TypedItemResult<Output> = ItemResult<Output> &
  (undefined extends Output
    ? unknown
    : { status: 'completed'; output: Output } | { status: Exclude<ItemStatus, 'completed'> });

/** What a suspended task needs before it can go on. `process` is any process that runs it again, and `outside` the end of a wait. */
export type Need = 'process' | 'outside' | 'budget' | 'credit';

/** How a task ends or is suspended, before the work so far is added to make a result. */
export interface Ending<S extends string = Status> extends Pick<Result, 'reason' | 'error'> {
  status: S;
  /** Suspends the task: its unfinished steps stay open in the ledger, to be resumed when it continues. */
  waitsFor?: Need;
  /** Ends only the attempt: the task goes on with the agent that now has the conversation. */
  handedOff?: true;
  /** For `budget_exceeded`, the engine, run or account whose budget it was, and when an account's next period begins. */
  budgetOf?: string;
  renewsAt?: number;
}

/**
 * The part of a result that follows from its ending. `degraded` is the reason, if a completed task's outcome is
 * degraded.
 */
export function conclusionOf<S extends string>({ status, reason, error }: Ending<S>, degraded?: string) {
  const flaw = status === 'completed' ? degraded : status;
  const outcome: Outcome = flaw ? { status: 'degraded', reason: flaw } : { status: 'ok' };
  return { status, outcome, ...(reason !== undefined && { reason }), ...(error && { error }) };
}

export function failure(error: ErrorInfo): Ending<'failed'> {
  return { status: 'failed', reason: error.message, error: { ...error, code: error.code ?? 'internal' } };
}

/** A root that has had no task of its own is shown with the status of its run. */
export function standsForRun(node: { parentId: string | null; status: string }): boolean {
  return node.parentId === null && node.status === 'idle';
}

export function isPause(status: string): boolean {
  return status === 'budget_exceeded' || status === 'credit_exhausted';
}

/** A failure that is not the task's fault, such as a full disk. The task is suspended, so running it again continues it. */
export function hindrance(error: ErrorInfo): Ending<'failed'> {
  return { ...failure(error), waitsFor: 'process' };
}

export const CANCELLED = { status: 'cancelled', reason: 'The call was cancelled.' } as const satisfies Ending;

/** How a drain or a close ends a task: as a crash would, but tidily. */
export const SUSPENDED: Ending<'cancelled'> = {
  status: 'cancelled',
  reason: 'The runtime closed. Running the same task again continues it.',
  waitsFor: 'process',
};

/** How a named agent's task leaves its process when all of its work is waiting. */
export const PARKED: Ending<'cancelled'> = { status: 'cancelled', reason: 'It is waiting.', waitsFor: 'outside' };

export const HANDED_OFF: Ending<'completed'> = { status: 'completed', handedOff: true };
