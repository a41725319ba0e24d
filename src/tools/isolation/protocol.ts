// The calls between the main thread and a tool thread or process.
import type { Serializable } from 'node:child_process';
import type { EventEmitter } from 'node:events';
import { MessageChannel, type MessagePort } from 'node:worker_threads';
import type { Tool } from '../../core/engine.js';
import type { ErrorInfo } from '../../core/errors.js';
import type { ShownArguments, ToolOutcome } from '../../core/steps.js';

/** A tool without its code. `parameters` is JSON Schema. */
export type ModuleTool = Omit<Tool, 'execute' | 'needsApproval'> & { needsApproval?: boolean | 'function' };

export interface CallRequest {
  name: string;
  /** Arguments that have passed the tool's schema. Left out, they are what the last `check` made. */
  args?: unknown;
  idempotencyKey: string;
  engineId: string;
  waitId: string;
  context: unknown;
  workspace?: string;
}

export interface ToolApi {
  load(url: string): Promise<ModuleTool[]>;
  /** Runs the tool's schema, and keeps what it makes, since that may not be able to cross a port. */
  check(name: string, args: unknown, task?: { context: unknown }): Promise<ShownArguments | ToolOutcome>;
  /** `spent` asks that no further call be sent. */
  call(request: CallRequest): Promise<{ outcome: ToolOutcome; spent: boolean }>;
  abort(reason: ErrorInfo): void;
}

export interface PoolApi {
  /** An uncaught error that belongs to no running call. */
  strayError(error: ErrorInfo): void;
}

export interface ThreadPoolApi extends PoolApi {
  /** piscina has given the thread this task. Answers when the pool has finished with the thread. */
  lend(ticket: number): Promise<void>;
  /** A thread has no process group, so it tells how its subprocesses can be found. `task` is its path in `/proc`. */
  subprocesses(pids: number[], task?: string): void;
}

/** What a tool process writes to stderr when it exceeds its cap. V8 uses the same words for its heap. */
export const OUT_OF_MEMORY = 'JavaScript heap out of memory';

/** A process's IPC channel as a port. Messages are wrapped, because a tool may use `process.send` for its own. */
export function portTo(peer: EventEmitter & { send?(message: Serializable, done: () => void): unknown }): MessagePort {
  const { port1, port2 } = new MessageChannel();
  // A send fails only when the other side is gone, which closes the port.
  port2.on('message', (rookery) => peer.send?.({ rookery }, () => {}));
  peer.on('message', (message) => message?.rookery && port2.postMessage(message.rookery));
  peer.on('close', () => port2.close());
  return port1;
}
