import { describeError } from '../../core/errors.js';
import type { AdapterPart, ModelRequest } from '../../core/model.js';
import { type Ending, failure } from '../../core/result.js';
import { classify } from '../../models/errors.js';
import type { Slot } from '../../task/limiter.js';
import type { CallPlan, MainApi, Report } from '../../threads/protocol.js';
import type { Host } from '../hosts/host.js';
import { modelNameOf } from '../options/settings.js';
import type { Call } from './call.js';
import { checkOutcome, review, screenText, shouldStop } from './policies.js';

let lastTicket = 0;

/** One run of a call on one host, and what the host borrows from the main thread for it. */
export class Attempt {
  readonly ticket = ++lastTicket;
  #slot: Slot | undefined;
  #adapter: { abort: AbortController; parts: AsyncGenerator<AdapterPart> } | undefined;

  constructor(
    readonly call: Call,
    readonly host: Host,
  ) {}

  /** How the attempt ended, or nothing if its host died under it. */
  async run(plan: CallPlan): Promise<Ending | undefined> {
    const { attempts } = this.call.node.services;
    const { host } = this;
    attempts.set(this.ticket, this);
    if (!host.death) host.busy++;
    try {
      const ending = await host.link.call('run', this.ticket, plan);
      host.busy--;
      return ending;
    } catch (error) {
      const info = describeError(error);
      if (info.code === 'link_closed') return undefined;
      host.busy--;
      return failure(info);
    } finally {
      attempts.delete(this.ticket);
      this.release();
      this.closeAdapter();
    }
  }

  tell(word: 'drain' | 'mail' | 'share'): void {
    this.host.link.tell(word, this.ticket);
  }

  interrupt(ending: Ending): void {
    this.host.link.tell('interrupt', this.ticket, ending);
  }

  get limiter() {
    const { settings, node } = this.call;
    return node.services.limiterFor(settings.model?.baseURL ?? modelNameOf(settings));
  }

  acquire(tokens: number): Promise<void> {
    this.#slot = this.limiter.acquire(tokens);
    return this.#slot.granted;
  }

  release(tokens?: number): void {
    this.#slot?.release(tokens);
    this.#slot = undefined;
  }

  throttle(how: number | 'crowded'): void {
    if (how === 'crowded') this.limiter.crowded(this.#slot);
    else this.limiter.pause(how);
  }

  openAdapter(request: ModelRequest): void {
    const { adapter } = this.call.settings;
    const abort = new AbortController();
    async function* parts() {
      if (adapter) yield* adapter.stream({ ...request, signal: abort.signal });
    }
    this.#adapter = { abort, parts: parts() };
  }

  async readAdapter(): ReturnType<MainApi['readAdapter']> {
    const adapter = this.#adapter;
    try {
      const next = await adapter?.parts.next();
      if (next && !next.done) return { part: structuredClone(next.value) };
    } catch (error) {
      return { fault: classify(error) };
    }
    // A stalled adapter may end long after its retry has begun.
    if (this.#adapter === adapter) this.#adapter = undefined;
    return undefined;
  }

  closeAdapter(): void {
    this.#adapter?.abort.abort();
    this.#adapter?.parts.return(undefined).catch(() => {});
    this.#adapter = undefined;
  }
}

/** What hosts may ask of the main thread. A host asks only about attempts that are still running on it. */
export function serveHosts(attempts: Map<number, Attempt>): MainApi {
  const attempt = (ticket: number) => attempts.get(ticket) as Attempt;
  return {
    report(batch) {
      for (let i = 0; i < batch.length; i += 2)
        attempts.get(batch[i] as number)?.call.narrator.hear(batch[i + 1] as Report);
    },
    acquire: (ticket, tokens) => attempt(ticket).acquire(tokens),
    release: (ticket, tokens) => attempt(ticket).release(tokens),
    throttle: (ticket, how) => attempt(ticket).throttle(how),
    clear: (ticket, reply, toolCall) => attempt(ticket).call.tools.clear(reply, toolCall),
    runTool: (ticket, step, toolCall) => attempt(ticket).call.tools.run(step, toolCall),
    screen: (ticket, text) => screenText(attempt(ticket).call, text),
    shouldStop: (ticket) => shouldStop(attempt(ticket).call),
    review: (ticket, at) => review(attempt(ticket).call, at),
    checkOutcome: (ticket, subject) => checkOutcome(attempt(ticket).call, subject),
    openAdapter: (ticket, request) => attempt(ticket).openAdapter(request),
    readAdapter: (ticket) => attempt(ticket).readAdapter(),
    closeAdapter: (ticket) => attempt(ticket).closeAdapter(),
  };
}
