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
  /** The parsed arguments, or their text if they were not JSON. */
  args: unknown;
  /** The tool's value as JSON gives it back. For an error, or a value too large to keep, the text that the model saw. */
  result: unknown;
  isError: boolean;
  /** What the tool threw. */
  error?: ErrorInfo;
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
  /** Children started for the call included. */
  usage: Usage;
  outcome: Outcome;
  /** For any status but `completed`, a sentence on why. */
  reason?: string;
  error?: ErrorInfo & { code: string };
}

/** How a call ends, before the work so far is added to make a `Result`. */
export interface Ending extends Pick<Result, 'status' | 'reason' | 'error'> {
  /** Unfinished steps stay open in the ledger, to be taken up when the task continues. */
  open?: true;
  /** For `budget_exceeded`, the engine whose budget it was. */
  budgetOf?: string;
}

export function failure(error: ErrorInfo): Ending {
  return { status: 'failed', reason: error.message, error: { ...error, code: error.code ?? 'internal' } };
}

/** A root that has had no task of its own is shown with the status of its run. */
export function standsForRun(node: { parentId: string | null; status: string }): boolean {
  return node.parentId === null && node.status === 'idle';
}

export function isPause(status: string): boolean {
  return status === 'budget_exceeded' || status === 'credit_exhausted';
}

/** How a drain or a close ends a call: as a crash would, but tidily. */
export const SUSPENDED: Ending = {
  status: 'cancelled',
  reason: 'The runtime closed. Running the same task again continues it.',
  open: true,
};
