// Runs on a host thread. A reply's text passes the guard, then the flush interval, and only then becomes events.
import type { EventBody } from '../core/events.js';
import { BlockParser } from './blocks.js';
import type { Screened } from './guard.js';
import { GuardWindow } from './guard-window.js';

export interface ReplyStreamOptions {
  flushMs: number;
  blocks: boolean;
  /** Starts every block's id, so it must be unique to the step. */
  blockPrefix: string;
  /** With no `window`, the reply is held until it is whole. */
  guard?: { screen(text: string): Promise<Screened>; window?: number };
  emit(event: EventBody): void;
  /** The reply was found unsafe before its end, so the request can be aborted. `end` returns the verdict. */
  onBlocked(): void;
}

/** One attempt at one reply. */
export class ReplyStream {
  readonly #options: ReplyStreamOptions;
  readonly #window: GuardWindow | undefined;
  #blocks: BlockParser | undefined;
  /** All that the model wrote, kept only under a guard. */
  #raw = '';
  /** Cleared to be shown, and waiting for the flush. */
  #batch = '';
  #shown = '';
  #timer: NodeJS.Timeout | undefined;
  #verdict: Screened | undefined;
  #discarded = false;

  constructor(options: ReplyStreamOptions) {
    this.#options = options;
    const { guard } = options;
    if (guard?.window === undefined) return;
    this.#window = new GuardWindow({
      size: guard.window,
      screen: (text) => guard.screen(text),
      release: (text) => this.#queue(text),
      block: (label) => {
        this.#verdict = { blocked: label };
        this.#halt();
        options.onBlocked();
      },
    });
  }

  /** The text emitted so far. */
  get shown(): string {
    return this.#shown;
  }

  push(piece: string): void {
    if (this.#discarded) return;
    if (this.#options.guard) {
      this.#raw += piece;
      this.#window?.push(piece);
    } else this.#queue(piece);
  }

  /**
   * The whole reply has come. Emits all that is left, and returns the text to store. A blocked reply emits nothing
   * more.
   */
  async end(): Promise<Screened> {
    const { guard } = this.#options;
    const rest = this.#halt();
    if (!guard || this.#raw === '') {
      this.#show(rest);
      this.#endBlocks();
      return { text: this.#shown };
    }
    const screened = this.#verdict ?? (await guard.screen(this.#raw));
    if (this.#discarded || 'blocked' in screened) return screened;
    const { text } = screened;
    if (!text.startsWith(this.#shown)) this.#retract();
    this.#show(text.slice(this.#shown.length));
    this.#endBlocks();
    return screened;
  }

  /** The attempt failed or was aborted. Text that was held is dropped, and the open block is ended. */
  discard(): void {
    this.#discarded = true;
    this.#halt();
    this.#endBlocks();
  }

  #queue(text: string): void {
    const { flushMs } = this.#options;
    if (flushMs === 0) this.#show(text);
    else {
      this.#batch += text;
      this.#timer ??= setTimeout(() => this.#show(this.#takeBatch()), flushMs);
    }
  }

  #takeBatch(): string {
    const batch = this.#batch;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#batch = '';
    return batch;
  }

  /** Stops all that could emit later, and returns the text that was waiting for the flush. */
  #halt(): string {
    this.#window?.close();
    return this.#takeBatch();
  }

  #show(text: string): void {
    if (text === '') return;
    this.#shown += text;
    const { blocks, blockPrefix, emit } = this.#options;
    emit({ type: 'text_delta', text });
    if (!blocks) return;
    this.#blocks ??= new BlockParser(blockPrefix, emit);
    this.#blocks.push(text);
  }

  #endBlocks(): void {
    this.#blocks?.end();
    this.#blocks = undefined;
  }

  #retract(): void {
    this.#shown = '';
    this.#blocks = undefined;
    this.#options.emit({ type: 'text_reset' });
  }
}
