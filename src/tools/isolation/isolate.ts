import type { MessagePort } from 'node:worker_threads';
import { deferred, settlesWithin } from '../../core/async.js';
import { describeError, messageOf, RookeryError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import type { ShownArguments, ToolOutcome } from '../../core/steps.js';
import { THREAD_START_MS } from '../../threads/entry.js';
import { Link } from '../../threads/link.js';
import { errorOutcome } from '../outcome.js';
import type { CallRequest, ModuleTool, PoolApi, ToolApi } from './protocol.js';

/** How long a tool whose signal has aborted gets to clean up before it is ended. */
const GRACE_MS = 100;
/** Longer than most model calls, so that a thread is still warm for the next round. */
export const IDLE_MS = 60_000;

export interface ModuleSettings {
  url: string;
  /** How many threads or processes the module may have. */
  max: number;
  logger: Logger;
}

/** The threads, or the processes, of one module. */
export interface Isolates {
  /** Waits for a free one, unless the signal aborts. One that `work` leaves unusable is killed before this settles. */
  use<T>(work: (isolate: Isolate) => Promise<T>, signal: AbortSignal): Promise<T>;
  close(): Promise<void>;
}

/** One thread or process with one module loaded. It runs one call at a time. */
export class Isolate {
  /** False once it has died, been interrupted, or had an uncaught error. */
  usable = true;
  readonly link: Link<ToolApi>;
  readonly #url: string;
  readonly #death = deferred<Error>();
  #loaded: Promise<ModuleTool[]> | undefined;
  #answer: Promise<unknown> = Promise.resolve();

  constructor(port: MessagePort, { url, logger }: ModuleSettings, methods: object = {}) {
    const strayError: PoolApi['strayError'] = (err) => {
      this.usable = false;
      logger.error({ err, module: url }, 'a tool threw after its call had ended');
    };
    this.#url = url;
    this.link = new Link(port, { ...methods, strayError });
  }

  /** Marks it as dead. A call in flight fails with `reason`. */
  died(reason: Error): void {
    this.usable = false;
    this.#death.resolve(reason);
  }

  load(): Promise<ModuleTool[]> {
    this.#loaded ??= this.#load();
    return this.#loaded;
  }

  /** Never rejects. */
  check(name: string, args: unknown, task?: { context: unknown }): Promise<ShownArguments | ToolOutcome> {
    return this.link.call('check', name, args, task).catch(async (error) => errorOutcome(await this.#explain(error)));
  }

  /** Never rejects. */
  async call(request: CallRequest): Promise<ToolOutcome> {
    const answer = this.link.call('call', request);
    this.#answer = answer;
    try {
      const { outcome, spent } = await answer;
      if (spent) this.usable = false;
      return outcome;
    } catch (error) {
      return errorOutcome(await this.#explain(error));
    }
  }

  /** Aborts the running call's signal, and gives the tool a moment to heed it. */
  async interrupt(reason: unknown): Promise<void> {
    this.usable = false;
    this.link.tell('abort', describeError(reason));
    await settlesWithin(this.#answer, GRACE_MS);
  }

  async #load(): Promise<ModuleTool[]> {
    const loading = this.link.call('load', this.#url);
    try {
      if (await settlesWithin(loading, THREAD_START_MS)) return await loading;
      throw new Error(`it took more than ${THREAD_START_MS / 1000} s.`);
    } catch (error) {
      throw loadError(this.#url, await this.#explain(error));
    }
  }

  #explain(error: unknown): unknown {
    this.usable = false;
    return describeError(error).code === 'link_closed' ? this.#death.promise : error;
  }
}

export function loadError(url: string, cause: unknown): RookeryError {
  const message = `The tools of ${url} could not be loaded: ${messageOf(cause)}`;
  return new RookeryError('tool_load_failed', message, { cause });
}
