// What crosses a port to the ledger and back.
import type { MessagePort } from 'node:worker_threads';
import type { ErrorInfo } from '../core/errors.js';
import type { Fence } from './protocol.js';
import type { Notice } from './transaction.js';

export type Invocation = [operation: string, args: unknown, fence?: Fence];

export type Answer = { value: unknown } | { error: ErrorInfo };

export interface Batches {
  /** A batch that is sent again with its `id`, to the thread that replaces this one, is not applied again. */
  batch(calls: Invocation[], id: string): Promise<Answer[]>;
}

/** The size of `succession.memory`. What is never written to costs nothing. */
export const RECEIPT_BYTES = 2 ** 24;

export interface Settings {
  leaseMs: number;
  create: boolean;
  upgrade?: boolean;
  ownerId: string;
  /** Given if this thread would be replaced, with the tokens of the leases that are wanted as it starts. */
  succession?: { memory: SharedArrayBuffer; tokens: string[] };
}

/** What the main thread may ask. */
export interface Service extends Batches {
  /** Resolves once the store is open and in the current format. */
  ready(): Promise<void>;
  /** Answers batches on the port. Resolves once it has closed and all that came over it is committed. */
  serve(port: MessagePort): Promise<void>;
  /** Looks several times a second, and resolves once one of the agents has a job due. */
  untilDue(agents: string[]): Promise<void>;
  /** Erases what is left of deleted rows. */
  scrub(): Promise<void>;
  close(): Promise<void>;
}

/** What the main thread is told. */
export interface Listener {
  notices(notices: Notice[]): void;
}
