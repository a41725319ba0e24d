// What crosses a port to the ledger and back.
import type { MessagePort } from 'node:worker_threads';
import type { ErrorInfo } from '../core/errors.js';
import type { Fence } from './protocol.js';
import type { Notice } from './transaction.js';

export type Invocation = [operation: string, args: unknown, fence?: Fence];

export type Answer = { value: unknown } | { error: ErrorInfo };

export interface Batches {
  batch(calls: Invocation[]): Promise<Answer[]>;
}

export interface Settings {
  leaseMs: number;
  create: boolean;
}

/** What the main thread may ask. */
export interface Service extends Batches {
  /** Resolves once the store is open and in the current format. */
  ready(): Promise<void>;
  /** Answers batches on the port. Resolves once it has closed and all that came over it is committed. */
  serve(port: MessagePort): Promise<void>;
  close(): Promise<void>;
}

/** What the main thread is told. */
export interface Listener {
  notices(notices: Notice[]): void;
}
