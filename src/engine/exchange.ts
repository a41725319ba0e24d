import { abortable } from '../core/async.js';
import { describeError, RookeryError } from '../core/errors.js';
import type { AdapterPart, ModelRequest, Reply, ReplyListener } from '../core/model.js';
import { collectReply } from '../models/adapter.js';
import { classify, ModelError } from '../models/errors.js';
import { requestReply } from '../models/request.js';
import { ReplyStream, type ReplyStreamOptions } from '../output/reply-stream.js';
import type { Call } from './call.js';

type Presentation = Omit<ReplyStreamOptions, 'guard' | 'onBlocked'>;

/** One request to the model and its reply: under the timeouts, through the guardrails, out to the listeners. */
export class Exchange implements ReplyListener {
  /** How much has come, for an estimate should the provider not say. */
  characters = 0;
  /** The reply as it came, once it is whole. */
  received: Reply | undefined;
  readonly stream: ReplyStream;

  readonly #abort = new AbortController();
  readonly #startedAt = Date.now();
  #heardAt = this.#startedAt;
  #timer: NodeJS.Timeout | undefined;
  #blocked = false;

  constructor(
    private readonly call: Call,
    private readonly request: ModelRequest,
    private readonly presentation: Presentation,
  ) {
    const { uses, guardrailWindow } = call.plan;
    this.stream = new ReplyStream({
      ...presentation,
      guard: uses.screen ? { screen: (text) => call.request('screen', text), window: guardrailWindow } : undefined,
      onBlocked: () => {
        this.#blocked = true;
        this.#abort.abort();
      },
    });
  }

  text(piece: string): void {
    this.progress(piece.length);
    this.stream.push(piece);
  }

  reasoning(text: string): void {
    this.progress(text.length);
    if (!this.call.plan.uses.screen) this.presentation.emit({ type: 'reasoning_delta', text });
  }

  progress(characters: number): void {
    this.characters += characters;
    this.#heardAt = Date.now();
  }

  /** The reply with its text as the guardrails left it, or their label if they blocked it. */
  async run(onReceived: (reply: Reply) => void): Promise<Reply | { blocked: string }> {
    const { signal } = this.#abort;
    const interrupt = () => this.#abort.abort();
    this.call.signal.addEventListener('abort', interrupt);
    this.#watch();
    try {
      this.received = await this.#send(signal);
      onReceived(this.received);
      const ending = this.stream.end();
      const screened = await (this.call.plan.uses.screen ? abortable(ending, signal) : ending);
      return 'blocked' in screened ? screened : { ...this.received, text: screened.text };
    } catch (error) {
      if (this.#blocked) return (await this.stream.end()) as { blocked: string };
      this.stream.discard();
      throw signal.aborted ? signal.reason : error;
    } finally {
      clearTimeout(this.#timer);
      this.call.signal.removeEventListener('abort', interrupt);
    }
  }

  #send(signal: AbortSignal): Promise<Reply> {
    const { model } = this.call.plan;
    return model.api ? requestReply(model, this.request, this, signal) : collectReply(this.#adapterParts(signal), this);
  }

  async *#adapterParts(signal: AbortSignal): AsyncGenerator<AdapterPart> {
    this.call.notify('openAdapter', this.request);
    try {
      for (;;) {
        const part = await abortable(this.call.request('readAdapter'), signal);
        if (part.done) return;
        yield part.value;
      }
    } catch (error) {
      throw classify(describeError(error));
    } finally {
      this.call.notify('closeAdapter');
    }
  }

  /** One timer serves both timeouts, and is not touched as pieces come: when it fires it looks, and sets itself again. */
  #watch(): void {
    const { stepMs, streamIdleMs } = this.call.plan.timeouts;
    const now = Date.now();
    const stepLeft = this.#startedAt + stepMs - now;
    const idleLeft = this.request.streaming && !this.received ? this.#heardAt + streamIdleMs - now : stepLeft;
    if (stepLeft <= 0) {
      this.#abort.abort(new RookeryError('step_timeout', `The model call did not finish within ${stepMs} ms.`));
    } else if (idleLeft <= 0) {
      this.#abort.abort(
        new ModelError('stream_stalled', `The model sent nothing for ${streamIdleMs} ms.`, { billed: true }),
      );
    } else {
      this.#timer = setTimeout(() => this.#watch(), Math.min(stepLeft, idleLeft));
    }
  }
}
