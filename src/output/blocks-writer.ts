import type { BlockKind, EventBody } from '../core/events.js';

type Start = Omit<Extract<EventBody, { type: 'block_start' }>, 'type' | 'id'>;

/** The text without those of `chars` at its end. A pattern that ends in `$` would take quadratic time. */
export function trimEnd(text: string, chars: string): string {
  let end = text.length;
  while (end > 0 && chars.includes(text.charAt(end - 1))) end--;
  return text.slice(0, end);
}

/** Makes the events of one block after another. */
export class BlockWriter {
  readonly #prefix: string;
  readonly #emit: (event: EventBody) => void;
  #count = 0;
  #open: { id: string; kind: BlockKind } | undefined;
  /** Text for the next `block_delta`. */
  #ready = '';
  /** Text that belongs to the block only if more follows, such as a line's end. */
  #held = '';

  constructor(prefix: string, emit: (event: EventBody) => void) {
    this.#prefix = prefix;
    this.#emit = emit;
  }

  /** The kind of the open block. */
  get kind(): BlockKind | undefined {
    return this.#open?.kind;
  }

  start(start: Start): void {
    this.end();
    this.#open = { id: `${this.#prefix}.${++this.#count}`, kind: start.kind };
    this.#emit({ type: 'block_start', id: this.#open.id, ...start });
  }

  /** Adds what was held, and then `text`. */
  write(text: string): void {
    this.#ready += this.takeHeld() + text;
  }

  /** Like `write`, but holds any of `chars` at the end. */
  writeTrimmed(text: string, chars: string): void {
    const body = trimEnd(text, chars);
    if (body !== '') this.write(body);
    this.hold(text.slice(body.length));
  }

  hold(text: string): void {
    this.#held += text;
  }

  takeHeld(): string {
    const held = this.#held;
    this.#held = '';
    return held;
  }

  flush(): void {
    if (this.#open && this.#ready !== '') this.#emit({ type: 'block_delta', id: this.#open.id, text: this.#ready });
    this.#ready = '';
  }

  /** `kind` is what the block has turned out to be, if not what it began as. */
  end(kind?: BlockKind): void {
    this.flush();
    if (this.#open) this.#emit({ type: 'block_end', id: this.#open.id, ...(kind && { kind }) });
    this.#open = undefined;
    this.#held = '';
  }
}
