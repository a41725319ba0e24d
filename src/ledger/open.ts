// The main thread's end of the ledger.
import { MessageChannel, type MessagePort, Worker } from 'node:worker_threads';
import { deferred, settlesWithin } from '../core/async.js';
import { describeError, RookeryError } from '../core/errors.js';
import { randomId } from '../core/ids.js';
import { entryOf, THREAD_START_MS, threadStartError } from '../threads/entry.js';
import { Link } from '../threads/link.js';
import { batchCalls, resending } from './client.js';
import type { Served } from './operations/table.js';
import type { Fence, Lease, LeaseListener, Ledger } from './protocol.js';
import type { Store } from './store.js';
import { checkLedger, fileOf } from './target.js';
import type { AllOperations } from './views.js';
import { type Listener, RECEIPT_BYTES, type Service, type Settings } from './wire.js';

export { checkLedger, defaultLedger } from './target.js';

export const LEASE_MS = 30_000;

/** A thread that dies this often in a minute is being killed by what is sent to it again. */
const MAX_DEATHS = 10;

export interface LedgerOptions {
  /** Whether to serve the ledger from a thread of its own. A `Store` object is always served on this one. */
  thread: boolean;
  /** How long this process keeps its leases once it has fallen silent. */
  leaseMs?: number;
  /** With `false`, a ledger that does not exist is a `ledger_not_found` error. */
  create?: boolean;
  /** With `false`, a ledger of an older format is left as it is, and is a `ledger_too_old` error. */
  upgrade?: boolean;
}

export interface LedgerHandle extends Ledger<AllOperations>, Pick<Service, 'untilDue' | 'scrub'> {
  /** Names this handle among the holders of leases. */
  ownerId: string;
  /** The absolute path, if the ledger is a file. */
  path?: string;
  /**
   * Takes ownership of a node and all below it, or throws `run_owned`. The node need not exist yet. The calls that `along`
   * makes under the fence share the claim's commit, and fail if it does.
   */
  claim(key: string, listener: LeaseListener, along?: (fence: Fence) => void): Promise<Lease>;
  /** A port for `connectLedger`. `drained` resolves once it has closed and all that came over it is committed. */
  connect(): { port: MessagePort; drained: Promise<void> };
  /** Serves a port in place of one that has closed. `ready` rejects if the ledger's thread cannot be replaced. */
  reconnect(port: MessagePort): { ready: Promise<unknown>; drained: Promise<void> };
  /** Commits what is waiting, releases every lease and ends the thread. Later calls reject with `closed`. */
  close(): Promise<void>;
}

/** Resolves once the thread has loaded its code, with a promise of its exit. */
async function startThread(port: MessagePort, target: string, settings: Settings): Promise<{ exited: Promise<void> }> {
  const loaded = deferred();
  const exited = deferred();
  let worker: Worker | undefined;
  try {
    worker = new Worker(entryOf('ledger'), {
      execArgv: [],
      workerData: { port, target, settings },
      transferList: [port],
    });
    // Once the thread runs, its death closes the port, which is how callers learn of it.
    worker.on('error', loaded.reject);
    worker.once('message', loaded.resolve);
    worker.once('exit', (code) => {
      loaded.reject(new Error(`it exited with code ${code}`));
      exited.resolve();
    });
    if (!(await settlesWithin(loaded.promise, THREAD_START_MS))) throw new Error('it did not answer');
    await loaded.promise;
    return { exited: exited.promise };
  } catch (cause) {
    await worker?.terminate();
    throw threadStartError('ledger', cause);
  }
}

function ledgerClosed(): RookeryError {
  return new RookeryError('closed', 'The ledger is closed.');
}

export async function openLedger(target: string | URL | Store, options: LedgerOptions): Promise<LedgerHandle> {
  checkLedger(target, 'ledger');
  const named = target instanceof URL ? target.href : target;
  const path = typeof named === 'string' ? fileOf(named) : undefined;
  const place = path ?? named;
  const hasThread = options.thread && typeof place === 'string';
  // A ledger in memory dies with its thread.
  const memory = hasThread && place !== ':memory:' ? new SharedArrayBuffer(RECEIPT_BYTES) : undefined;
  const fixed = { leaseMs: options.leaseMs ?? LEASE_MS, upgrade: options.upgrade, ownerId: randomId('owner') };

  const listeners = new Map<string, LeaseListener>();
  const listener: Listener = {
    notices(notices) {
      for (const { token, signal } of notices) {
        const holder = listeners.get(token);
        if (signal) holder?.signal(signal);
        else if (listeners.delete(token)) holder?.lost();
      }
    },
  };

  async function serve(create: boolean): Promise<{ link: Link<Service>; exited?: Promise<void> }> {
    const settings = { ...fixed, create, succession: memory && { memory, tokens: [...listeners.keys()] } };
    const { port1, port2 } = new MessageChannel();
    const link = new Link<Service>(port1, listener);
    let exited: Promise<void> | undefined;
    try {
      if (hasThread) ({ exited } = await startThread(port2, place, settings));
      else (await import('./service.js')).serveLedger(port2, place, settings);
      await link.call('ready');
      return { link, exited };
    } catch (error) {
      link.close();
      await exited;
      throw describeError(error).code === 'link_closed' ? threadStartError('ledger', error) : error;
    }
  }

  let server = await serve(options.create ?? true);
  let replacing: Promise<Link<Service>> | undefined;
  let deaths: number[] = [];
  let closing: Promise<void> | undefined;
  let isClosed = false;

  async function replace(): Promise<Link<Service>> {
    await server.exited;
    if (isClosed) throw ledgerClosed();
    if (!memory) throw new Error('The ledger was in its memory.');
    deaths = [...deaths.filter((at) => performance.now() - at < 60_000), performance.now()];
    if (deaths.length >= MAX_DEATHS) throw new Error(`It has died ${MAX_DEATHS} times in a minute.`);
    server = await serve(false);
    replacing = undefined;
    return server.link;
  }

  /** The link to a thread that answers, which is a new one if the last has died. */
  async function living(): Promise<Link<Service>> {
    const { link } = server;
    try {
      await link.call('ready');
      return link;
    } catch {
      if (link !== server.link) return living();
      replacing ??= replace();
      return replacing;
    }
  }

  const client = batchCalls<Served>(resending(server.link, living));

  async function close(): Promise<void> {
    // A read comes after all that is waiting, even if the thread is being replaced.
    const answered = memory && client.call('hasNotices', {}).catch(() => {});
    client.flush();
    listeners.clear();
    await answered;
    isClosed = true;
    await replacing?.catch(() => {});
    const { link, exited } = server;
    try {
      await link.call('close');
    } catch (error) {
      if (describeError(error).code !== 'link_closed') throw error;
    } finally {
      link.close();
      await link.closed;
      await exited;
    }
  }

  return {
    path,
    ownerId: fixed.ownerId,
    untilDue: async (agents) => (await living()).call('untilDue', agents),
    scrub: async () => (await living()).call('scrub'),
    call: (operation, args, fence) =>
      closing ? Promise.reject(ledgerClosed()) : (client as Ledger<AllOperations>).call(operation, args, fence),

    async claim(key, holder, along) {
      if (closing) throw ledgerClosed();
      const fence = { key, token: randomId('lease') };
      listeners.set(fence.token, holder);
      try {
        await Promise.all([client.call('claim', fence), along?.(fence)]);
      } catch (error) {
        listeners.delete(fence.token);
        throw error;
      }
      return {
        fence,
        async release() {
          listeners.delete(fence.token);
          if (!closing) await client.call('release', fence);
        },
      };
    },

    connect() {
      if (closing) throw ledgerClosed();
      const { port1: near, port2: port } = new MessageChannel();
      // If the ledger's thread is gone there is nothing left to wait for.
      return { port, drained: server.link.hand('serve', near).catch(() => {}) };
    },

    reconnect(port) {
      const ready = living();
      return { ready, drained: ready.then((link) => link.hand('serve', port)).catch(() => port.close()) };
    },

    close() {
      closing ??= close();
      return closing;
    },
  };
}
