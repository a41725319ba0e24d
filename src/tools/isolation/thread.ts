import { once } from 'node:events';
import { MessageChannel, type MessagePort } from 'node:worker_threads';
import type { Piscina } from 'piscina';
import { settlesWithin } from '../../core/async.js';
import { messageOf, RookeryError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import { entryOf } from '../../threads/entry.js';
import type { Channel, Report } from './protocol.js';
import { childrenOfTask, killTrees } from './subprocesses.js';

/** One long piscina task per thread, so that the module stays loaded, and aborting the task ends the thread. */
export interface ThreadTask {
  url: string;
  port: MessagePort;
}

/** A thread has no process group, so it tells how its subprocesses can be found. */
export type SubprocessReport = { type: 'task'; path: string } | { type: 'subprocesses'; pids: number[] };

/** How often to look for subprocesses that keep a terminated thread from ending, and how many times. */
const SWEEP_MS = 20;
const MAX_SWEEPS = 25;
const REAP_MS = 50;

export async function createThreads(maxThreads: number, logger: Logger): Promise<Piscina> {
  const { Piscina } = await import('piscina');
  const threads = new Piscina({
    filename: entryOf('tool').href,
    minThreads: 0,
    maxThreads,
    atomics: 'disabled',
    recordTiming: false,
    // The program's own flags may name a loader or an input type that does not suit the module.
    execArgv: [],
  });
  return threads.on('error', (err) => logger.warn({ err }, 'a tool thread failed'));
}

export function openThread(threads: Promise<Piscina>, url: string, onReport: (report: Report) => void): Channel {
  const { port1: port, port2: far } = new MessageChannel();
  const stop = new AbortController();
  let task: string | undefined;
  let pids: number[] = [];

  port.on('message', (message: Report | SubprocessReport) => {
    if (message.type === 'task') task = message.path;
    else if (message.type === 'subprocesses') pids = message.pids;
    else onReport(message);
  });
  const closed = new Promise((resolve) => port.once('close', resolve));

  const sweep = () => killTrees([...pids.splice(0), ...(task ? childrenOfTask(task) : [])]);

  const ended = threads
    .then((pool) => pool.run({ url, port: far } satisfies ThreadTask, { transferList: [far], signal: stop.signal }))
    .catch(async (cause) => {
      // If the port never left, nothing else would close it.
      far.close();
      return new RookeryError('tool_crashed', `The tool's thread ended: ${messageOf(cause)}`);
    });

  return {
    send: (request) => port.postMessage(request),
    ended,
    async kill() {
      // Only the thread that started a subprocess can reap it, so a thread that still listens gets the chance.
      if (pids.length > 0) {
        await sweep();
        await settlesWithin(once(port, 'message'), REAP_MS);
      }
      stop.abort();
      for (let sweeps = 0; sweeps < MAX_SWEEPS; sweeps++) {
        await sweep();
        if (await settlesWithin(closed, SWEEP_MS)) break;
      }
      task = undefined;
      await sweep();
      port.close();
    },
  };
}
