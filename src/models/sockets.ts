// When the process has no file descriptor to spare, this thread's requests queue for one.
import { closeSync, openSync } from 'node:fs';
import type { Agent } from 'node:http';
import { devNull } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { BroadcastChannel } from 'node:worker_threads';

/** Left for tools, the ledger and the user's own code. */
const SPARE = 32;
const POLL_MS = 25;
/** The first in line then tries anyway, since the process may never have that many to spare. */
const MAX_POLLS = 200;

const pools = new Set<Agent>();
const line = new Set<() => void>();
/** Descriptors are the whole process's, so a thread that has none asks the others to close their idle connections. */
let threads: BroadcastChannel | undefined;
let serving = false;

function closeIdle(): void {
  for (const { freeSockets } of pools) for (const socket of Object.values(freeSockets).flat()) socket?.destroy();
}

/** Marks an agent whose idle connections may be closed to make room. */
export function pool<Pooled extends Agent>(agent: Pooled): Pooled {
  threads ??= Object.assign(new BroadcastChannel('rookery:sockets').unref(), { onmessage: closeIdle });
  pools.add(agent);
  return agent;
}

function isShortage({ code }: NodeJS.ErrnoException): boolean {
  return code === 'EMFILE' || code === 'ENFILE';
}

/** Node cannot be asked how many descriptors are free, so this takes them and gives them back. */
function hasSpare(): boolean {
  const taken: number[] = [];
  try {
    while (taken.length < SPARE) taken.push(openSync(devNull, 'r'));
    return true;
  } catch (error) {
    return !isShortage(error as Error);
  } finally {
    for (const descriptor of taken) closeSync(descriptor);
  }
}

/** A name lookup that has no descriptor may report that the name does not exist. */
export function lacksSocket(error: NodeJS.ErrnoException): boolean {
  return isShortage(error) || (error.syscall === 'getaddrinfo' && !hasSpare());
}

export function hasLine(): boolean {
  return line.size > 0;
}

/** Calls `connect` when its turn has come. Returns a function that leaves the queue. */
export function joinLine(connect: () => void): () => void {
  line.add(connect);
  if (!serving) void serve();
  return () => line.delete(connect);
}

async function serve(): Promise<void> {
  serving = true;
  for (let polls = 0; line.size > 0; ) {
    // Even the short wait matters: the last to leave the line takes its descriptor meanwhile.
    await sleep(polls > 0 ? POLL_MS : 1);
    if (hasSpare() || ++polls > MAX_POLLS) {
      const [first] = line;
      if (first && line.delete(first)) first();
      polls = 0;
    } else {
      closeIdle();
      threads?.postMessage('short');
    }
  }
  serving = false;
}
