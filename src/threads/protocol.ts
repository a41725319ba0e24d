// What the main thread and a host say to each other. A `ticket` names one attempt at one call.
import type { MessagePort } from 'node:worker_threads';
import type { StallLimits } from '../code/stall.js';
import type { EngineState, EventBody } from '../core/events.js';
import type { Message, ToolCall, UserMessage } from '../core/messages.js';
import type { ToolChoice, ToolSpec } from '../core/model.js';
import type { Ending, OutcomeSubject } from '../core/result.js';
import type { Offer, ShownArguments, Step, ToolOutcome, Verdict } from '../core/steps.js';
import type { PricingMap } from '../core/usage.js';
import type { Fence } from '../ledger/protocol.js';
import type { ModelFacts } from '../models/backend.js';
import type { Fault, Setback } from '../models/errors.js';
import type { WireRequest } from '../models/protocol.js';
import type { ClientRequest } from '../models/through-client.js';
import type { Screened } from '../output/guard.js';

export interface PlannedModel {
  model: ModelFacts;
  /** The shared memory of the limiter for its server. */
  limiter: Int32Array;
}

/** One try of a request. `model` is an index into `CallPlan.models`. */
export interface Try {
  model: number;
  isRetry: boolean;
}

/** Some of a reply's parts, and whether the reply ended or failed after them. */
export interface PartBatch {
  parts: unknown[];
  ended?: true;
  fault?: Fault;
}

/** What a replay takes from the recording of a task. */
export interface Playback {
  /** The steering messages and summaries that are still to come, each with the number of replies before it. */
  cues: { after: number; step: Step }[];
  /** All of the task's replies, if they are used instead of calling the model. */
  replies?: Step[];
  /** How the task ends if it asks for more than `after` replies. */
  stop?: { after: number; ending: Ending };
}

/** All that a host needs to run a call, or to take it up where another host left it. */
export interface CallPlan {
  engineId: string;
  taskId: string;
  attempt: number;
  fence: Fence;
  /** The task's steps so far, and the engine's highest step number. */
  steps: Step[];
  lastStep: number;
  hasMail: boolean;
  /** The attempt before this one ended cleanly, at a handoff. */
  handedOff?: boolean;
  /** The call has already ended this way, and is run only to close its last round. */
  ending?: Ending;
  /** Comes before the prompt, to tell of calls that an earlier task left out of the conversation. */
  notice?: string;

  conversation: string;
  /** Other engines write to the conversation too. */
  shared: boolean;
  /** What comes before the conversation, when the caller keeps the history. */
  history?: readonly Message[];
  systemPrompt?: string;
  prompt: UserMessage;

  /** The engine's own, and then its fallbacks. */
  models: PlannedModel[];
  pricingMap?: PricingMap;
  accounts?: string[];
  /** A named agent runs the call, so the main thread is told when it is `awaiting`, and which step it is `replying` in. */
  parks: boolean;
  mode: 'tools' | 'code';
  tools: ToolSpec[];
  offer: Offer;
  playback?: Playback;
  toolChoice?: ToolChoice;
  /** The answer's schema, if a strict JSON mode can take it. */
  output?: Record<string, unknown>;
  /** The tools whose calls the main thread must clear first, or all of them. */
  gated: string[] | 'all';
  /** The tools whose calls run beside the rest of their round, or all of them. */
  concurrent: string[] | 'all';

  singleTurn: boolean;
  maxRounds: number;
  completionPhrases: string[];
  maxContextTokens?: number;
  stall?: StallLimits;
  retry: { attempts: number; backoffMs: number };
  timeouts: { stepMs: number; streamIdleMs: number };

  streaming: boolean;
  /** `stream` or `onChunk` is receiving the text, so text that has been emitted cannot be retracted. */
  hasReader: boolean;
  flushMs: number;
  blocks: boolean;
  guardrailWindow?: number;
  /** Which policies are configured. The host does not call the main thread for the others. */
  uses: Record<keyof Policies, boolean>;
}

/**
 * A string is a `text_delta`, by far the commonest report. The main thread derives a finished step's events from the
 * step.
 */
export type Report =
  | string
  | EventBody
  | { type: 'state'; state: EngineState }
  | { type: 'step'; step: Step }
  | { type: 'replying'; n: number };

/** Tickets and reports in turn, since one flat array is the cheapest thing to clone. */
export type ReportBatch = (number | Report)[];

/**
 * A tool call's outcome, perhaps with an ending for the whole call; or no outcome yet, and an ending that suspends the
 * task.
 */
export type ToolAnswer = { outcome: ToolOutcome; ending?: Ending } | { outcome?: never; ending: Ending };

/** The arguments with which a tool call may run, or else its answer. */
export type Clearance = { allowed: ShownArguments } | ToolAnswer;

export type ReviewPoint = 'round' | 'reply' | 'last';

/** The questions that only the user's closures, on the main thread, can answer. */
export interface Policies {
  screen(text: string): Promise<Screened>;
  shouldStop(): Promise<boolean>;
  review(at: ReviewPoint): Promise<Verdict | undefined>;
  checkOutcome(subject: OutcomeSubject): Promise<string | undefined>;
}

export interface HostApi {
  /** Answers with the thread's id. */
  connect(ledger: MessagePort): number;
  /** Loads what the first request to this model will need, while the main thread and the ledger set up its task. */
  prepareFor(model: ModelFacts): void;
  run(ticket: number, plan: CallPlan): Promise<Ending>;
  interrupt(ticket: number, ending: Ending): void;
  /** Lets the steps in flight finish, and begins no other. */
  drain(ticket: number): void;
  /** There is steering mail in the ledger. */
  mail(ticket: number): void;
  /** A child has joined the conversation. */
  share(ticket: number): void;
  drop(engineId: string): void;
}

export interface MainApi extends CallApi {
  /** Connects the port to the replacement ledger thread. Rejects if there is no replacement. */
  reconnect(port: MessagePort): Promise<void>;
}

export interface CallApi {
  report(batch: ReportBatch): void;
  /** Waits for a slot from the provider's limiter. Each `acquire` needs a `release`, even if the wait was abandoned. */
  acquire(ticket: number, tokens: number, which: Try): Promise<void>;
  /** Whether this model's server has asked for a pause that is not yet over. */
  isPaused(ticket: number, model: number): boolean;
  release(ticket: number, tokens?: number): void;
  /**
   * Waits until no other engine is summarising this conversation. The lock is held until `endSummaryTurn` or the end of
   * the attempt.
   */
  awaitSummaryTurn(ticket: number, conversation: string): Promise<void>;
  endSummaryTurn(ticket: number): void;
  /** `reply` is the number of the step that asked for the call. */
  clear(ticket: number, reply: number, call: ToolCall): Promise<Clearance>;
  runTool(ticket: number, step: Pick<Step, 'n' | 'beganAt' | 'data'>, call: ToolCall): Promise<ToolAnswer>;
  /** The attempt can do nothing until one of these tool calls is cleared or answered. */
  awaiting(ticket: number, callIds: string[]): void;
  /** Whether the failure is an outage to wait out. */
  failed(ticket: number, setback: Setback | undefined, which: Try): boolean;
  policy(ticket: number, name: keyof Policies, argument: unknown): Promise<unknown>;
  /** Asks the user's adapter or AI SDK model, or sends through the user's client. All live on the main thread. */
  openReply(ticket: number, model: number, request: WireRequest | ClientRequest): void;
  readReply(ticket: number): Promise<PartBatch>;
  closeReply(ticket: number): void;
}

/** Flags in shared memory, which the other side can read without a message. */
interface HostFlags {
  /** Set by the host whenever its event loop turns, and cleared by the watchdog. */
  pulse: Int32Array;
  /** Counters of what local servers have sent to any host. */
  activity: Int32Array;
}

export interface HostTask extends HostFlags {
  port: MessagePort;
  pulseMs: number;
}
