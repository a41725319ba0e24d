// Ends a model request that takes too long, or whose stream has gone quiet.
import { hash } from 'node:crypto';
import { awakeNow } from '../core/awake.js';
import { RookeryError } from '../core/errors.js';
import type { ModelFacts } from '../models/backend.js';
import { ModelError } from '../models/errors.js';
import { memoize } from '../models/memo.js';
import { isLocal } from '../models/providers/models.js';
import type { CallPlan } from '../threads/protocol.js';

/** Hashes a local server to an activity counter. A collision only delays the detection of a stall. */
const serverNumber = memoize(({ baseURL }: ModelFacts) =>
  baseURL && isLocal(baseURL) ? Number.parseInt(hash('md5', new URL(baseURL).origin).slice(0, 4), 16) : undefined,
);

/**
 * One timer serves both timeouts, and is not reset for each chunk: when it fires it checks them, and reschedules
 * itself.
 */
export class StallWatch {
  #startedAt = awakeNow();
  #heardAt = this.#startedAt;
  /** How long the model has been writing only whitespace. Time that it spent thinking behind pings is left out. */
  #blankMs: number | undefined;
  #timer: NodeJS.Timeout | undefined;
  /** Where in `activity` all threads count what this request's server sends, if it is a local one. */
  readonly #counter: number | undefined;
  /** The counter's value at the last check. Unset once this request has received data of its own. */
  #othersCount: number | undefined;

  /** `streaming` is false while silence is to be expected. */
  constructor(
    model: ModelFacts,
    private readonly timeouts: CallPlan['timeouts'],
    private readonly activity: Int32Array,
    public streaming: boolean,
    private readonly abort: (reason: Error) => void,
  ) {
    const server = serverNumber(model);
    this.#counter = server === undefined ? undefined : server % activity.length;
    this.#othersCount = this.#count();
    this.#look();
  }

  alive(): void {
    this.#heardAt = awakeNow();
    this.#othersCount = undefined;
    if (this.#counter !== undefined) Atomics.add(this.activity, this.#counter, 1);
  }

  wrote(piece: string): void {
    const before = this.#heardAt;
    this.alive();
    if (/\S/.test(piece)) this.#blankMs = undefined;
    else this.#blankMs = this.#blankMs === undefined ? 0 : this.#blankMs + this.#heardAt - before;
    if ((this.#blankMs ?? 0) > this.timeouts.streamIdleMs) this.#stall('only whitespace');
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  /** The request is only now being sent. */
  restart(): void {
    this.#startedAt = awakeNow();
    this.#heardAt = this.#startedAt;
    this.#look();
  }

  #count(): number | undefined {
    return this.#counter === undefined ? undefined : Atomics.load(this.activity, this.#counter);
  }

  #stall(what: string): void {
    this.abort(new ModelError('stream_stalled', `The model sent ${what} for ${this.timeouts.streamIdleMs} ms.`));
  }

  #look(): void {
    const { stepMs, streamIdleMs } = this.timeouts;
    const now = awakeNow();
    // A local server that is answering others, and has not begun on this request, has it queued for a slot.
    if (this.#othersCount !== undefined && this.#othersCount !== this.#count()) {
      this.#othersCount = this.#count();
      this.#heardAt = now;
    }
    const stepLeft = this.#startedAt + stepMs - now;
    const idleLeft = this.streaming ? this.#heardAt + streamIdleMs - now : stepLeft;
    if (stepLeft <= 0)
      this.abort(new RookeryError('step_timeout', `The model call did not finish within ${stepMs} ms.`));
    else if (idleLeft <= 0) this.#stall('nothing');
    else this.#timer = setTimeout(() => this.#look(), Math.min(stepLeft, idleLeft));
  }
}
