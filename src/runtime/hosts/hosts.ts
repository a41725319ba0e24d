import { AsyncLocalStorage } from 'node:async_hooks';
import { Worker } from 'node:worker_threads';
import { abortable } from '../../core/async.js';
import { closedError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import { entryOf } from '../../threads/entry.js';
import type { HostTask } from '../../threads/protocol.js';
import { Host, type HostDependencies, type HostRunner } from './host.js';

/**
 * How many new hosts a dead host's suspect engines are spread over. Four isolates one culprit among a hundred in four
 * more deaths.
 */
const WARDS = 4;

/** Starts hosts on demand, places engines on them, and forgets the ones that die. */
export class Hosts {
  readonly #dependencies: HostDependencies;
  readonly #all = new Set<Host>();
  /**
   * The hosts that take new engines. The rest are wards: hosts that quarantine the engines suspected of crashing
   * another host.
   */
  readonly #open = new Set<Host>();
  readonly #wards = new WeakMap<Host, { hosts: Host[]; admitted: number }>();
  /**
   * Hosts start in the runtime's async context. Otherwise all of a host's messages would run in that of the caller that
   * started it.
   */
  readonly #inOwnContext = AsyncLocalStorage.snapshot();
  #closed = false;

  constructor(
    private readonly threads: number,
    dependencies: Omit<HostDependencies, 'run'>,
    private readonly logger: Logger,
  ) {
    this.#dependencies = { ...dependencies, run: threads === 0 ? onThisThread : onOwnThread };
  }

  /** The least loaded host, which is a new one while there is room for more. */
  leastLoaded(): Host {
    const live = [...this.#open].filter((host) => !host.death);
    const best = live.reduce<Host | undefined>(
      (least, host) => (least && least.load <= host.load ? least : host),
      undefined,
    );
    if (best && (best.load === 0 || live.length >= this.threads)) return best;
    const host = this.#start();
    this.#open.add(host);
    return host;
  }

  /**
   * A host for an engine that may be what killed `dead`. Splitting the suspects at each death eventually isolates the
   * culprit.
   */
  ward(dead: Host): Host {
    const wards = this.#wards.get(dead) ?? { hosts: [], admitted: 0 };
    this.#wards.set(dead, wards);
    const index = wards.admitted++ % WARDS;
    const known = wards.hosts[index];
    const host = known && !known.death ? known : this.#start();
    wards.hosts[index] = host;
    return host;
  }

  isWard(host: Host): boolean {
    return !this.#open.has(host);
  }

  leave(host: Host): void {
    if (--host.load === 0 && this.isWard(host)) this.#retire(host);
  }

  async close(): Promise<void> {
    this.#closed = true;
    const hosts = [...this.#all];
    for (const host of hosts) this.#retire(host);
    await Promise.all(hosts.map((host) => host.gone));
  }

  #retire(host: Host): void {
    this.#all.delete(host);
    host.kill('it was retired');
  }

  #start(): Host {
    if (this.#closed) throw closedError();
    const host: Host = this.#inOwnContext(
      () =>
        new Host(this.#dependencies, ({ threadId, death }) => {
          this.#open.delete(host);
          if (this.#all.delete(host) && threadId)
            this.logger.warn({ threadId, reason: death }, 'A host thread was lost');
        }),
    );
    this.#all.add(host);
    return host;
  }
}

const onOwnThread: HostRunner = async (task, signal) => {
  // The program's own flags may not suit a worker.
  const worker = new Worker(entryOf('host'), {
    execArgv: [],
    workerData: { ...task, isRookeryHost: true },
    transferList: [task.port],
  });
  const ended = new Promise<never>((_, reject) => {
    worker.on('error', reject).once('exit', (code) => reject(new Error(`its thread exited with code ${code}`)));
  });
  // Not awaited: the cause must reach the host before its port closes, which says only that it has ended.
  await abortable(ended, signal).finally(() => void worker.terminate());
};

const onThisThread: HostRunner = async (task) => {
  const { serveHost } = (await import(entryOf('host').href)) as { serveHost(task: HostTask): Promise<void> };
  await serveHost(task);
};
