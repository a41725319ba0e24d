import { describeError } from '../../core/errors.js';
import { type Ending, failure } from '../../core/result.js';
import type { Backend } from '../../models/backend.js';
import type { Setback } from '../../models/errors.js';
import type { WireRequest } from '../../models/protocol.js';
import type { ClientRequest } from '../../models/through-client.js';
import type { Slot } from '../../task/limiter.js';
import type { Tries } from '../../task/outage.js';
import type { CallApi, CallPlan, PartBatch, Report, Try } from '../../threads/protocol.js';
import { sdkFieldsOf } from '../../tools/ai-sdk.js';
import type { Host } from '../hosts/host.js';
import { backendsOf } from '../options/settings.js';
import type { Narrator } from './narrator.js';
import { limiterOf } from './plan.js';
import { type JudgedCall, POLICIES } from './policies.js';
import { ReplySource } from './reply-source.js';
import { summaryTurn } from './summary-turns.js';

let lastTicket = 0;
/** The attempts that are on a host, by ticket. */
const attempts = new Map<number, RemoteAttempt>();

/** The main thread's end of an attempt, with what the host borrows from the main thread for it. */
export class RemoteAttempt {
  readonly ticket = ++lastTicket;
  /** The tool calls that the host last reported as its only remaining work. */
  awaited: string[] | undefined;
  #slot: Slot | undefined;
  #summaryTurn: { end(): void } | undefined;
  /** The request's tries at each of the engine's models. */
  #tries: Tries[] = [];
  #reply: ReplySource | undefined;

  constructor(
    readonly call: JudgedCall & { narrator: Narrator },
    readonly host: Host,
  ) {}

  /** How the attempt ended, or `undefined` if its host died first. */
  async run(plan: CallPlan): Promise<Ending | undefined> {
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
      this.endSummaryTurn();
      this.closeReply();
    }
  }

  tell(word: 'drain' | 'mail' | 'share'): void {
    this.host.link.tell(word, this.ticket);
  }

  interrupt(ending: Ending): void {
    this.host.link.tell('interrupt', this.ticket, ending);
  }

  #backend(index: number): Backend {
    return backendsOf(this.call.settings)[index] as Backend;
  }

  #triesOf({ model, isRetry }: Try): Tries {
    const { attempts, patienceMs } = this.call.settings.retry;
    if (!isRetry) this.#tries = [];
    this.#tries[model] ??= { patienceMs: attempts === undefined ? patienceMs : 0 };
    return this.#tries[model];
  }

  acquire(tokens: number, which: Try): Promise<void> {
    const tries = this.#triesOf(which);
    // A request that has other models to go to does not wait in line for one that is down.
    const waiting = this.call.settings.standbys.length > 0 ? { patienceMs: 0 } : tries;
    this.#slot = limiterOf(this.call, this.#backend(which.model)).acquire(tokens, waiting);
    return this.#slot.granted;
  }

  isPaused(model: number): boolean {
    return limiterOf(this.call, this.#backend(model)).isPaused;
  }

  release(tokens?: number): void {
    this.#slot?.release(tokens);
    this.#slot = undefined;
  }

  failed(setback: Setback | undefined, which: Try): boolean {
    const tries = this.#triesOf(which);
    return setback !== undefined && limiterOf(this.call, this.#backend(which.model)).failed(setback, tries, this.#slot);
  }

  async awaitSummaryTurn(conversation: string): Promise<void> {
    const turn = summaryTurn(this.call.node.tree, conversation);
    this.#summaryTurn = turn;
    await turn.granted;
  }

  endSummaryTurn(): void {
    this.#summaryTurn?.end();
  }

  openReply(model: number, request: WireRequest | ClientRequest): void {
    this.#reply = new ReplySource(this.#backend(model), request, (name) =>
      sdkFieldsOf(this.call.tools.byName.get(name)),
    );
  }

  async readReply(): Promise<PartBatch> {
    const reply = this.#reply;
    const batch = (await reply?.read()) ?? { parts: [], ended: true };
    // A stalled reply may end long after its retry has begun.
    if (batch.ended && this.#reply === reply) this.#reply = undefined;
    return batch;
  }

  closeReply(): void {
    this.#reply?.close();
    this.#reply = undefined;
  }
}

const attempt = (ticket: number) => attempts.get(ticket) as RemoteAttempt;

/** One port serves all callers, so this restores the right caller's async context before user code runs. */
function forCaller<T>(ticket: number, fn: (attempt: RemoteAttempt) => T): T {
  const found = attempt(ticket);
  return found.call.caller.runInAsyncScope(fn, undefined, found);
}

/** What hosts may ask of the main thread. A host asks only about attempts that are still running on it. */
export const mainApi: CallApi = {
  report(batch) {
    for (let i = 0; i < batch.length; i += 2) {
      const call = attempts.get(batch[i] as number)?.call;
      try {
        call?.caller.runInAsyncScope(call.narrator.hear, call.narrator, batch[i + 1] as Report);
      } catch (error) {
        // Fails only this call, since the batch also holds other calls' reports.
        call?.interrupt(failure(describeError(error)));
      }
    }
  },
  acquire: (ticket, tokens, which) => attempt(ticket).acquire(tokens, which),
  isPaused: (ticket, model) => attempt(ticket).isPaused(model),
  release: (ticket, tokens) => attempt(ticket).release(tokens),
  awaitSummaryTurn: (ticket, conversation) => attempt(ticket).awaitSummaryTurn(conversation),
  endSummaryTurn: (ticket) => attempt(ticket).endSummaryTurn(),
  awaiting(ticket, callIds) {
    const found = attempt(ticket);
    found.awaited = callIds;
    found.call.node.tree.parking?.look();
  },
  failed: (ticket, setback, which) => attempt(ticket).failed(setback, which),
  clear: (ticket, reply, toolCall) => forCaller(ticket, ({ call }) => call.tools.clear(reply, toolCall)),
  runTool: (ticket, step, toolCall) => forCaller(ticket, ({ call }) => call.tools.run(step, toolCall)),
  policy: (ticket, name, argument) => forCaller(ticket, ({ call }) => POLICIES[name](call, argument as never)),
  openReply: (ticket, model, request) => attempt(ticket).openReply(model, request),
  readReply: (ticket) => forCaller(ticket, (found) => found.readReply()),
  closeReply: (ticket) => forCaller(ticket, (found) => found.closeReply()),
};
