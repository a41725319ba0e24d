// Named agents: conversations, submitted jobs, and handing due work to a process.
import type { Queue, QueueOptions } from './types.js';

/** Connects to a ledger, to submit jobs to the workers that serve it. */
export async function connectQueue(options?: QueueOptions): Promise<Queue> {
  return (await import('./client.js')).connectQueue(options);
}
