import type { Tool } from '../../core/engine.js';
import type { ErrorInfo } from '../../core/errors.js';
import type { ToolOutcome } from '../../core/steps.js';

/** A tool without its code. `parameters` is JSON Schema. */
export type ToolDescription = Omit<Tool, 'execute'>;

export interface CallRequest {
  type: 'call';
  name: string;
  args: unknown;
  idempotencyKey: string;
  engineId: string;
}

/** From the main thread to a tool thread or process. */
export type Request = CallRequest | { type: 'abort'; reason: ErrorInfo };

/** From a tool thread or process. */
export type Report =
  | { type: 'loaded'; tools: ToolDescription[] }
  | { type: 'load_failed'; error: ErrorInfo }
  /** `spent` asks that no further call be sent. */
  | { type: 'outcome'; outcome: ToolOutcome; spent: boolean }
  /** An uncaught error that belongs to no running call. */
  | { type: 'stray_error'; error: ErrorInfo };

/** The main thread's hold on a tool thread or process. */
export interface Channel {
  send(request: Request): void;
  /** Resolves, with the reason, once the other side is gone. Never rejects. */
  readonly ended: Promise<Error>;
  /** Ends the other side and its subprocesses by force. Never rejects. */
  kill(): Promise<void>;
}

/** What a tool process writes to stderr when it exceeds its cap. V8 uses the same words for its heap. */
export const OUT_OF_MEMORY = 'JavaScript heap out of memory';
