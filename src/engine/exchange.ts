import { abortable } from '../core/async.js';
import type { Metered, Reply, ReplyListener } from '../core/model.js';
import { msSince, type RequestTiming } from '../core/steps.js';
import { collectReply } from '../models/adapter.js';
import { sdkOriginOf } from '../models/ai-sdk/options.js';
import { errorOf, ModelError } from '../models/errors.js';
import type { WireRequest } from '../models/protocol.js';
import { refusesLimit } from '../models/providers/errors.js';
import { requestReply } from '../models/request.js';
import type { ClientRequest } from '../models/through-client.js';
import { USUAL_OUTPUT_TOKENS } from '../models/tokens.js';
import { ReplyStream, type ReplyStreamOptions } from '../output/reply-stream.js';
import type { Receipt } from '../task/bill.js';
import { ANSWERS } from '../task/limiter.js';
import type { Attempt } from './attempt.js';
import { StallWatch } from './stall-watch.js';

type Presentation = Omit<ReplyStreamOptions, 'guard' | 'onBlocked'>;

/** One request to the model and its reply: under the timeouts, through the guardrails, out to the listeners. */
export class Exchange implements ReplyListener {
  readonly receipt: Receipt = { characters: 0, partial: true };
  stream: ReplyStream;

  readonly #abort = new AbortController();
  readonly #watch: StallWatch;
  #blocked = false;
  #restarts = 0;
  #answered = false;
  readonly #sentAt = performance.now();

  constructor(
    private readonly attempt: Attempt,
    private readonly request: WireRequest,
    private readonly presentation: Presentation,
    /** The step's, to which the times of the reply are added. */
    private readonly timing: RequestTiming,
  ) {
    this.stream = this.#newStream(presentation.blockPrefix);
    this.#watch = new StallWatch(
      attempt.target.model,
      attempt.plan.timeouts,
      attempt.host.activity,
      request.streaming,
      (reason) => this.#abort.abort(reason),
    );
  }

  text(piece: string): void {
    this.progress(piece);
    this.stream.push(piece);
  }

  reasoning(text: string): void {
    this.progress(text);
    if (!this.attempt.plan.uses.screen) this.presentation.emit({ type: 'reasoning_delta', text });
  }

  progress(piece: string): void {
    if (piece) this.#countAnswer();
    this.receipt.characters += piece.length;
    this.#watch.wrote(piece);
  }

  alive(): void {
    this.#watch.alive();
  }

  queued(isQueued: boolean): void {
    if (isQueued) this.#watch.stop();
    else this.#watch.restart();
  }

  metered(usage: Metered): void {
    this.receipt.usage = usage;
  }

  restart(): void {
    this.stream.discard();
    if (this.stream.shown !== '') this.presentation.emit({ type: 'text_reset' });
    this.stream = this.#newStream(`${this.presentation.blockPrefix}r${++this.#restarts}`);
  }

  /** The reply with its text as the guardrails left it, or their label if they blocked it. */
  async run(onReceived: (reply: Reply) => void): Promise<Reply | { blocked: string }> {
    const { signal } = this.#abort;
    const interrupt = () => this.#abort.abort();
    this.attempt.signal.addEventListener('abort', interrupt);
    try {
      const received = await this.#send(signal);
      this.#countAnswer();
      this.timing.replyMs = msSince(this.#sentAt);
      this.#watch.streaming = false;
      this.receipt.partial = false;
      onReceived(received);
      const ending = this.stream.end();
      const screened = await (this.attempt.plan.uses.screen ? abortable(ending, signal) : ending);
      return 'blocked' in screened ? screened : { ...received, text: screened.text };
    } catch (error) {
      if (this.#blocked) return (await this.stream.end()) as { blocked: string };
      this.stream.discard();
      throw signal.aborted ? signal.reason : error;
    } finally {
      this.#watch.stop();
      this.attempt.signal.removeEventListener('abort', interrupt);
    }
  }

  /** At the first piece, so that a long reply does not keep others waiting for a server that is back. */
  #countAnswer(): void {
    if (this.#answered) return;
    this.#answered = true;
    this.timing.firstTokenMs = msSince(this.#sentAt);
    Atomics.add(this.attempt.target.limiter, ANSWERS, 1);
  }

  #newStream(blockPrefix: string): ReplyStream {
    const { attempt } = this;
    const { uses, guardrailWindow } = attempt.plan;
    return new ReplyStream({
      ...this.presentation,
      blockPrefix,
      guard: uses.screen ? { screen: (text) => attempt.ask('screen', text), window: guardrailWindow } : undefined,
      onBlocked: () => {
        this.#blocked = true;
        this.#abort.abort();
      },
    });
  }

  #send(signal: AbortSignal): Promise<Reply> {
    const { model } = this.attempt.target;
    if (model.api) return requestReply(model, this.request, this, signal, (request) => this.#parts(request, signal));
    const { maxOutputTokens = 0, limitIsBudgets } = this.request;
    return this.#collect(this.request.maxOutputTokens, signal).catch((error) => {
      // An adapter under a budget is promised a limit, so one that its provider refuses is replaced by one that every
      // model accepts.
      const refused = limitIsBudgets && error instanceof ModelError && !error.billed && refusesLimit(error.message);
      if (!refused || maxOutputTokens <= USUAL_OUTPUT_TOKENS) throw error;
      return this.#collect(USUAL_OUTPUT_TOKENS, signal);
    });
  }

  async #collect(maxOutputTokens: number | undefined, signal: AbortSignal): Promise<Reply> {
    const { name, provider } = this.attempt.target.model;
    const { messages, tools, streaming, toolChoice, output } = this.request;
    const request = { messages, tools, streaming, maxOutputTokens, ...(toolChoice && { toolChoice }) };
    if (provider === undefined) return collectReply(this.#parts(request, signal), this);
    const { collectSdkReply } = await import('../models/ai-sdk/decode.js');
    return collectSdkReply(this.#parts({ ...request, output }, signal), this, sdkOriginOf({ provider, name }));
  }

  /** A reply that the main thread gets, from the user's adapter or AI SDK model, or through the user's client. */
  async *#parts<Part>(request: WireRequest | ClientRequest, signal: AbortSignal): AsyncGenerator<Part> {
    const { attempt } = this;
    signal.throwIfAborted();
    attempt.notify('openReply', attempt.plan.models.indexOf(attempt.target), request);
    try {
      for (;;) {
        const { parts, ended, fault } = await abortable(attempt.request('readReply'), signal);
        for (const part of parts) {
          signal.throwIfAborted();
          yield part as Part;
        }
        if (fault) throw errorOf(fault);
        if (ended) return;
      }
    } finally {
      attempt.notify('closeReply');
    }
  }
}
