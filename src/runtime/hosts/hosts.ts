import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { abortable, deferred } from '../../core/async.js';
import { RookeryError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import { outsideItems } from '../../items/scope.js';
import { entryOf } from '../../threads/entry.js';
import { Host, type HostDependencies, type HostRunner } from './host.js';

/** How many ways a dead host's suspects are split. Four finds one killer among a hundred in four more deaths. */
const WARDS = 4;

/** Starts hosts on demand, places engines on them, and forgets the ones that die. */
export class Hosts {
  readonly #dependencies: HostDependencies;
  readonly #all = new Set<Host>();
  /** The hosts that take new engines. The rest are wards, which hold only the suspects from one death. */
  readonly #open = new Set<Host>();
  readonly #wards = new WeakMap<Host, { hosts: Host[]; admitted: number }>();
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

  /** A host for an engine that may be what killed `dead`. Splitting the suspects at each death leaves the killer alone. */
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
    if (this.#closed) throw new RookeryError('closed', 'The runtime is closed.');
    // A host outlives an item that happens to start it, and all that comes over its port would seem to be in that item.
    const host: Host = outsideItems(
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

/** A pool of one, so that a thread's end is heard even while it boots, and a failed boot spoils no other host's. */
const onOwnThread: HostRunner = async (task, signal) => {
  // Required, because importing a CommonJS package first parses it for its exports.
  const { Piscina }: typeof import('piscina') = createRequire(import.meta.url)('piscina');
  // The program's own flags may not suit a worker.
  const pool = new Piscina({ minThreads: 0, maxThreads: 1, atomics: 'disabled', recordTiming: false, execArgv: [] });
  const died = deferred<never>();
  // An unheard error would end the process.
  pool.on('error', died.reject);
  // Should this throw there is no thread, and the pool must be left alone: it would reject a task that no one holds.
  const running = pool.run(task, { filename: fileURLToPath(entryOf('host')), transferList: [task.port] as never });
  pool.threads[0]?.once('exit', (code) => died.reject(new Error(`its thread exited with code ${code}`)));
  try {
    await abortable(Promise.race([running, died.promise]), signal);
  } finally {
    // Not awaited: the cause must reach the host before its port closes, which says only that it has ended.
    pool.destroy().catch(() => {});
  }
};

const onThisThread: HostRunner = async (task) => {
  const { default: serve } = (await import(entryOf('host').href)) as { default(task: unknown): Promise<void> };
  await serve(task);
};
