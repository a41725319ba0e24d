import { describeError } from '../../core/errors.js';
import type { AdapterPart, ModelRequest } from '../../core/model.js';
import { type Ending, failure } from '../../core/result.js';
import { classify, type Setback } from '../../models/errors.js';
import { type ClientPart, type ClientRequest, sendThrough } from '../../models/through-client.js';
import type { Slot } from '../../task/limiter.js';
import type { Tries } from '../../task/outage.js';
import type { CallApi, CallPlan, MainApi, Report } from '../../threads/protocol.js';
import type { Host } from '../hosts/host.js';
import type { Narrator } from './narrator.js';
import { limiterOf } from './plan.js';
import { type JudgedCall, POLICIES } from './policies.js';
import { summaryTurn } from './summary-turns.js';

let lastTicket = 0;
/** The attempts that are on a host, by ticket. */
const attempts = new Map<number, RemoteAttempt>();

/** The main thread's end of an attempt, with what the host borrows from the main thread for it. */
export class RemoteAttempt {
  readonly ticket = ++lastTicket;
  /** The tool calls that the host last said were all that it had in hand. */
  awaited: string[] | undefined;
  #slot: Slot | undefined;
  #summaryTurn: { end(): void } | undefined;
  #tries: Tries | undefined;
  #reply: { abort: AbortController; parts: AsyncGenerator<AdapterPart | ClientPart> } | undefined;

  constructor(
    readonly call: JudgedCall & { narrator: Narrator },
    readonly host: Host,
  ) {}

  /** How the attempt ended, or nothing if its host died under it. */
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

  #triesOf(isRetry: boolean): Tries {
    const { attempts, patienceMs } = this.call.settings.retry;
    if (!isRetry || !this.#tries) this.#tries = { patienceMs: attempts === undefined ? patienceMs : 0 };
    return this.#tries;
  }

  acquire(tokens: number, isRetry: boolean): Promise<void> {
    this.#slot = limiterOf(this.call).acquire(tokens, this.#triesOf(isRetry));
    return this.#slot.granted;
  }

  release(tokens?: number): void {
    this.#slot?.release(tokens);
    this.#slot = undefined;
  }

  failed(setback: Setback | undefined, isRetry: boolean): boolean {
    const tries = this.#triesOf(isRetry);
    return setback !== undefined && limiterOf(this.call).failed(setback, tries, this.#slot);
  }

  async awaitSummaryTurn(conversation: string): Promise<void> {
    const turn = summaryTurn(this.call.node.tree, conversation);
    this.#summaryTurn = turn;
    await turn.granted;
  }

  endSummaryTurn(): void {
    this.#summaryTurn?.end();
  }

  openReply(request: ModelRequest | ClientRequest): void {
    const { adapter, model } = this.call.settings;
    const abort = new AbortController();
    async function* parts() {
      if (adapter) yield* adapter.stream({ ...(request as ModelRequest), signal: abort.signal });
      else if (model) yield* sendThrough(model, request as ClientRequest, abort.signal);
    }
    this.#reply = { abort, parts: parts() };
  }

  async readReply(): ReturnType<MainApi['readReply']> {
    const reply = this.#reply;
    try {
      const next = await reply?.parts.next();
      if (next && !next.done) return { part: structuredClone(next.value) };
    } catch (error) {
      return { fault: classify(error) };
    }
    // A stalled reply may end long after its retry has begun.
    if (this.#reply === reply) this.#reply = undefined;
    return undefined;
  }

  closeReply(): void {
    this.#reply?.abort.abort();
    this.#reply?.parts.return(undefined).catch(() => {});
    this.#reply = undefined;
  }
}

const attempt = (ticket: number) => attempts.get(ticket) as RemoteAttempt;

/** A host's port serves every caller, so what may reach the user's code goes back into the context of its own. */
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
        // The rest of the batch is other calls' too.
        call?.interrupt(failure(describeError(error)));
      }
    }
  },
  acquire: (ticket, tokens, isRetry) => attempt(ticket).acquire(tokens, isRetry),
  release: (ticket, tokens) => attempt(ticket).release(tokens),
  awaitSummaryTurn: (ticket, conversation) => attempt(ticket).awaitSummaryTurn(conversation),
  endSummaryTurn: (ticket) => attempt(ticket).endSummaryTurn(),
  awaiting(ticket, callIds) {
    const found = attempt(ticket);
    found.awaited = callIds;
    found.call.node.tree.parking?.look();
  },
  failed: (ticket, setback, isRetry) => attempt(ticket).failed(setback, isRetry),
  clear: (ticket, reply, toolCall) => forCaller(ticket, ({ call }) => call.tools.clear(reply, toolCall)),
  runTool: (ticket, step, toolCall) => forCaller(ticket, ({ call }) => call.tools.run(step, toolCall)),
  policy: (ticket, name, argument) => forCaller(ticket, ({ call }) => POLICIES[name](call, argument as never)),
  openReply: (ticket, request) => attempt(ticket).openReply(request),
  readReply: (ticket) => forCaller(ticket, (found) => found.readReply()),
  closeReply: (ticket) => forCaller(ticket, (found) => found.closeReply()),
};
