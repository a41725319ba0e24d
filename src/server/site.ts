// What all the routes of one handler share.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Office, officeOf } from '../agents/office.js';
import { refuse } from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import type { Wait } from '../core/waits.js';
import type { Runtime } from '../open.js';
import { DEFAULT_LIMITS, type HandlerLimits, type HandlerOptions, KEEP_ALIVE_MS } from './options.js';

const LINGER_MS = 100;

export class Site {
  readonly office: Office;
  readonly logger: Logger;
  readonly agents: string[];
  readonly limits: HandlerLimits;
  readonly keepAliveMs: number;
  readonly #streams = new Map<string, number>();

  constructor(
    readonly runtime: Runtime,
    private readonly options: Omit<HandlerOptions, 'identify'>,
  ) {
    this.office = officeOf(runtime);
    this.logger = this.office.services.logger;
    this.agents = options.agents ?? [...this.office.agents.keys()];
    if (this.agents.length === 0)
      refuse(
        'There is no agent to offer. Give createRuntime its agents, or name those of other processes in options.agents.',
      );
    const {
      bodyBytes = DEFAULT_LIMITS.bodyBytes,
      posts = DEFAULT_LIMITS.posts,
      streams = DEFAULT_LIMITS.streams,
    } = options.limits ?? {};
    this.limits = { bodyBytes, posts, streams };
    this.keepAliveMs = options.keepAliveMs ?? KEEP_ALIVE_MS;
    this.office.lingering.push(() => this.#linger().catch(() => {}));
  }

  /** Only `true` will do, so that an async function does not allow everything by returning a promise. */
  readonly isForOwner = (wait: Wait): boolean =>
    wait.kind !== 'sleep' && (!this.options.ownerAnswers || this.options.ownerAnswers(wait) === true);

  /**
   * Counts a stream against its owner's limit. Returns a function that releases it, which may be called more than once.
   */
  takeStream(owner: string): () => void {
    const count = this.#streams.get(owner) ?? 0;
    if (count >= this.limits.streams)
      throw new RookeryError(
        'too_many_streams',
        `The limit of ${this.limits.streams} open replies has been reached. Close one and try again.`,
      );
    this.#streams.set(owner, count + 1);
    let isOpen = true;
    return () => {
      if (!isOpen) return;
      isOpen = false;
      const left = (this.#streams.get(owner) ?? 1) - 1;
      if (left === 0) this.#streams.delete(owner);
      else this.#streams.set(owner, left);
    };
  }

  /**
   * Delays shutdown while streams are open and some process still serves one of the agents. A reply that another
   * process has taken over can be streamed to its end from here, so its client notices nothing.
   */
  async #linger(): Promise<void> {
    const { ledger } = this.office.services;
    const isServed = async () =>
      (await Promise.all(this.agents.map((agent) => ledger.call('isServed', { agent })))).includes(true);
    while (this.#streams.size > 0 && (await isServed())) await sleep(LINGER_MS, undefined, { ref: false });
  }
}
