import { MessageChannel } from 'node:worker_threads';
import { deferred, settlesWithin } from '../../core/async.js';
import { messageOf } from '../../core/errors.js';
import type { LedgerHandle } from '../../ledger/open.js';
import { type Backend, factsOf } from '../../models/backend.js';
import { THREAD_START_MS, threadStartError } from '../../threads/entry.js';
import { Link } from '../../threads/link.js';
import type { CallApi, HostApi, HostTask, MainApi } from '../../threads/protocol.js';

/** Runs a host somewhere until it ends, or until `signal` ends it by force. */
export type HostRunner = (task: HostTask, signal: AbortSignal) => Promise<unknown>;

export interface HostDependencies {
  run: HostRunner;
  api: CallApi;
  ledger: Promise<LedgerHandle>;
  activity: Int32Array;
  watchdogMs: number;
}

/** The watchdog counts missed checks, not elapsed time, so a blocked main thread does not get a healthy host killed. */
const LOOKS = 10;

export function sharedFlag(count = 1): Int32Array {
  return new Int32Array(new SharedArrayBuffer(4 * count));
}

/** The main thread's end of one host. */
export class Host {
  readonly link: Link<HostApi>;
  readonly ready: Promise<void>;
  /** Resolves once the host has ended and the last of its writes is in the ledger. */
  readonly gone: Promise<void>;
  threadId = 0;
  /** Engines placed here. */
  load = 0;
  /** Calls running here. It stays as it was when the host dies. */
  busy = 0;
  /** Why the host ended. Unset while it is alive. */
  death: string | undefined;

  readonly #kill = new AbortController();
  #isPrepared = false;
  #watchdog: NodeJS.Timeout | undefined;

  constructor({ run, api, ledger, activity, watchdogMs }: HostDependencies, onDeath: (host: Host) => void) {
    const { port1, port2 } = new MessageChannel();
    const pulse = sharedFlag();
    const ended = deferred<never>();
    let drained: Promise<void> | undefined;
    const reconnect: MainApi['reconnect'] = async (port) => {
      const connection = (await ledger).reconnect(port);
      drained = connection.drained;
      await connection.ready;
    };
    this.link = new Link<HostApi>(port1, { ...api, reconnect });

    run({ port: port2, pulse, pulseMs: watchdogMs / LOOKS / 2, activity }, this.#kill.signal).catch((error) => {
      ended.reject(error);
      this.kill(messageOf(error));
      // A thread that never booted never took this port, and the ledger would wait on the port that is queued in it.
      port2.close();
    });
    const handshake = ledger.then(async (handle) => {
      const connection = handle.connect();
      drained = connection.drained;
      // A port that closes says nothing of the cause, so wait for the runner, which does.
      this.threadId = await this.link.hand('connect', connection.port).catch(() => ended.promise);
    });
    const started = Promise.race([handshake, ended.promise]);
    this.ready = settlesWithin(started, THREAD_START_MS)
      .then((settled) => (settled ? started : Promise.reject(new Error(`no answer in ${THREAD_START_MS} ms`))))
      .then(
        () => this.#watch(pulse, watchdogMs),
        (cause) => {
          this.kill(messageOf(cause));
          throw threadStartError('host', cause);
        },
      );
    this.ready.catch(() => {});
    this.gone = this.link.closed.then(() => {
      this.kill('its thread ended');
      ended.reject(new Error(this.death));
      onDeath(this);
      return drained;
    });
  }

  /** Has the host get ready for its first engine. */
  prepareFor(backend: Backend): void {
    this.#isPrepared ||= this.link.tell('prepareFor', factsOf(backend));
  }

  kill(reason: string): void {
    if (this.death) return;
    this.death = reason;
    clearInterval(this.#watchdog);
    this.#kill.abort();
    this.link.close();
  }

  #watch(pulse: Int32Array, watchdogMs: number): void {
    if (this.death || this.threadId === 0) return;
    let silent = 0;
    this.#watchdog = setInterval(() => {
      silent = Atomics.exchange(pulse, 0, 0) ? 0 : silent + 1;
      if (silent >= LOOKS) this.kill(`it did not answer for ${watchdogMs} ms`);
    }, watchdogMs / LOOKS);
  }
}
