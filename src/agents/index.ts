// Jobs for workers on other machines. Like the command line, this folder stands above the runtime.
import type { Queue, QueueOptions } from './types.js';

/** Connects to the queue on a Postgres ledger. Needs the packages pg and bullmq. */
export async function connectQueue(options?: QueueOptions): Promise<Queue> {
  return (await import('./client.js')).connectQueue(options);
}
