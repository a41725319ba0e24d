// What the runtime knows of tracing. Nothing here names OpenTelemetry, which is an optional peer.
import type { EngineEvent } from '../core/events.js';
import type { Message, ToolCall } from '../core/messages.js';
import type { Model } from '../core/model.js';
import type { Step } from '../core/steps.js';
import type { ModelFacts } from '../models/backend.js';

export interface TracingOptions {
  /** Put prompts, replies, tool arguments, tool results and error messages in spans. */
  content?: boolean;
}

export interface TracedEngine {
  readonly id: string;
  readonly runId: string;
  readonly conversation: string;
  readonly parent: TracedEngine | undefined;
  readonly settings: { purpose?: string; systemPrompt?: string; model?: Model };
}

export interface TracedCall {
  engine: TracedEngine;
  /** The model of the agent that has the conversation now, and then its fallbacks. An item has none, and no prompt. */
  models?: () => ModelFacts[];
  request: { taskId: string; taskName?: string; prompt?: Message; streaming?: boolean; output?: unknown };
  /** The call in progress, and its step, for which the engine was started. */
  origin?: { trace: CallTrace | undefined; step: number };
}

/** A request to a model: where it went, and the fields of its body. */
export interface TracedRequest {
  model: Partial<Pick<ModelFacts, 'api' | 'baseURL' | 'provider'>> | undefined;
  /** The end of its path, such as `embeddings`. */
  endpoint?: string;
  body: Record<string, unknown>;
}

/** The spans of one call of a run method, or of one item. */
export interface CallTrace {
  /** The call has reached the head of its engine's queue. */
  begin(): void;
  hear(event: EngineEvent): void;
  /** A step has finished. `request` is what an item's own client sent in it. */
  record(step: Step, request?: TracedRequest): void;
  /** Runs `work` with the tool call's span as the active one. */
  inTool<T>(step: number, toolCall: ToolCall, work: () => T): T;
  /** Runs `work` with this span as the active one. */
  within<T>(work: () => T): T;
  /** Ends every span that is still open, however the call went. */
  end(): void;
}

/** To be called while the caller's span is still the active one. */
export type TraceCall = (call: TracedCall) => CallTrace;
