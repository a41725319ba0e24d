import type { ErrorInfo } from './errors.js';
import { excessOf } from './json.js';
import type { Attachments, Json, Message, ToolCall } from './messages.js';
import type { Ending } from './result.js';
import { parseJson } from './text.js';
import type { Overrun, Usage } from './usage.js';
import type { WaitTerms } from './waits.js';

/**
 * - `input`: a user message. The label is `prompt`, `steer`, `notice` or a nudge's name.
 * - `model`, `summary`: one request to a model. The label is the model's name.
 * - `tool`: one tool call. The label is the tool's name.
 * - `handoff`: another agent takes the conversation. The label is its name.
 * - `code`: an item's own step. The label is the user's.
 */
export type StepKind = 'input' | 'model' | 'summary' | 'tool' | 'handoff' | 'code';

/** `lost` is a model call whose thread or process died before it ended. */
export type StepStatus = 'begun' | 'done' | 'failed' | 'lost';

/** A tool call's arguments once they have passed its schema, as people and the ledger get them. */
export interface ShownArguments {
  json: string;
  /** Parsing `json` reproduces the arguments exactly. False if a transform has made a Date, for example. */
  exact: boolean;
  /** What an approver gave in place of the model's arguments, as JSON. */
  edited?: string;
  /** What the `needsApproval` function of a module's tool said of them. */
  needsApproval?: boolean;
}

/** Where the time of an engine's model request went. */
export interface RequestTiming {
  /** The wait in Rookery's limiter, before the request was sent. */
  queuedMs?: number;
  /** The wait for other calls to free room in a budget, if there was one. */
  budgetWaitMs?: number;
  /** From sending the request to the first text, reasoning or tool call. Left out if none came. */
  firstTokenMs?: number;
  /** From sending the request to the end of its reply. Left out if it never ended. */
  replyMs?: number;
}

const TIMING_FIELDS = ['queuedMs', 'budgetWaitMs', 'firstTokenMs', 'replyMs'] as const;

export function timingOf(data: StepData | undefined): RequestTiming {
  const timing: RequestTiming = {};
  for (const field of TIMING_FIELDS) if (data?.[field] !== undefined) timing[field] = data[field];
  return timing;
}

/** Since a reading of `performance.now()`, to a tenth of a millisecond, which keeps the stored figure short. */
export function msSince(start: number): number {
  return Math.round((performance.now() - start) * 10) / 10;
}

/** What a request holds besides the conversation: the model's name, and digests of the rest. */
export interface Offer {
  model: string;
  system: string;
  /** By name. */
  tools: Record<string, string>;
}

/** One of the messages that were new in an item's request to a model. */
export type AskedTurn = { role: 'user' | 'tool'; text: string };

export interface Transfer {
  from: string;
  to: string;
  /** Each agent that has had the conversation, the latest last, as its path of names through the `handoffs` options. */
  trail: string[];
}

/** The small facts about a step that are not in its message. */
export interface StepData extends RequestTiming {
  callId?: string;
  /** While a tool call is begun, the arguments that its gate or approver allowed. */
  allowed?: ShownArguments;
  /** While a tool call is begun, the random part of its `waitId`. */
  secret?: string;
  /** The arguments that ran, if an approver changed them. The first line of the tool's message tells the model so. */
  edited?: Json;
  stopReason?: string;
  /** Recorded only on an attempt's first reply, and applies to its later replies too. */
  offer?: Offer;
  /** A replay has put this step here from its recording. */
  cued?: true;
  /** Why a tool call or a model call failed, in a word: `timeout`, `denied`, `rate_limited`. */
  failure?: string;
  error?: ErrorInfo;
  /** The tool message's content is the JSON text of the tool's value. */
  json?: true;
  /** The tool's value as JSON text, where the model was shown something else. */
  value?: string;
  /** On a transfer's tool step, and then on the handoff step that puts it into effect. */
  handoff?: Transfer;
  /**
   * The summary replaces the rounds of `conversation` up to and including position `through`. `end` was the next
   * position at the time.
   */
  summary?: { conversation: string; through: number; end: number };
  /** A model call took more than was reserved for it, so the run's later calls to that model reserve this much more. */
  overrun?: Overrun;
  /** How many processes have died during this tool call. */
  crashes?: number;
  /** What a built-in tool or an item wants to find again on replay. */
  notes?: Json;
}

/** A step without its message and data. */
export interface StepHeader {
  /** Counts up through all the tasks of one engine or item, from 1. */
  n: number;
  kind: StepKind;
  label: string;
  status: StepStatus;
  attempt: number;
  beganAt: number;
  endedAt?: number;
  usage?: Usage;
  /** Why the step's outcome is degraded, if it is. */
  degraded?: string;
}

export interface Step extends StepHeader {
  message?: Message;
  data?: StepData;
}

/** How a tool call went. `failure` is set exactly when the model is to see an error. */
export interface ToolOutcome
  extends Attachments,
    Pick<StepData, 'failure' | 'error' | 'json' | 'value' | 'handoff' | 'notes' | 'edited'> {
  content: string;
  /** The tool has returned `waitFor()` or `sleep()`, so its outcome is still to come. */
  wait?: WaitTerms;
}

/** A policy's decision on the work so far: tell the model something and go on, or end the call. */
export type Verdict = { nudge: string; text: string } | { end: Ending };

export const UNKNOWN_OUTCOME: ToolOutcome = {
  failure: 'unknown',
  content:
    'The outcome of this call is unknown: it was interrupted after it began. Check whether it took effect before you repeat it.',
};

/** A step that holds one of the model's replies. */
export function isReply(step: Step): boolean {
  return step.kind === 'model' && step.status === 'done';
}

/** A call's arguments for people to read: parsed if they parse and are within the limits. */
export function argumentsOf(call: ToolCall): Json {
  if (call.arguments.trim() === '') return {};
  const parsed = excessOf(call.arguments) ? undefined : parseJson(call.arguments);
  return parsed === undefined ? call.arguments : (parsed as Json);
}
