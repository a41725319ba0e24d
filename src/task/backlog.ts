// Delivery to subscribers that may be slower than the engines.
import { type Deferred, deferred } from '../core/async.js';
import type { EngineEvent } from '../core/events.js';
import { harmless, type Logger } from '../core/logger.js';

/** Several batches from every host, so that a subscriber that merely pauses misses nothing. */
const MAX_BACKLOG = 10_000;

/** A queue with one reader. */
export class Channel<T> {
  #items: T[] = [];
  #head = 0;
  #closed = false;
  #error: unknown;
  #arrival: Deferred<void> | undefined;

  get size(): number {
    return this.#items.length - this.#head;
  }

  get newest(): T | undefined {
    return this.size > 0 ? this.#items.at(-1) : undefined;
  }

  push(item: T): void {
    if (this.#closed) return;
    this.#items.push(item);
    this.#wake();
  }

  shift(): T | undefined {
    if (this.size === 0) return undefined;
    const item = this.#items[this.#head++];
    if (this.#head >= this.size) {
      this.#items.splice(0, this.#head);
      this.#head = 0;
    }
    return item;
  }

  /** What is queued can still be read. After that the reader gets `error`, if there is one. */
  close(error?: unknown): void {
    this.#error ??= error;
    this.#closed = true;
    this.#wake();
  }

  /** `onLeave` is called if the reader leaves before the end. */
  iterator(onLeave: () => unknown): AsyncIterableIterator<T> {
    const iterator: AsyncIterableIterator<T> = {
      [Symbol.asyncIterator]: () => iterator,
      next: async () => {
        while (this.size === 0 && !this.#closed) {
          this.#arrival ??= deferred();
          await this.#arrival.promise;
        }
        if (this.size === 0 && this.#error) throw this.#error;
        return this.size > 0 ? { done: false, value: this.shift() as T } : { done: true, value: undefined };
      },
      return: async () => {
        this.close();
        this.#items = [];
        this.#head = 0;
        await onLeave();
        return { done: true, value: undefined };
      },
    };
    return iterator;
  }

  #wake(): void {
    this.#arrival?.resolve();
    this.#arrival = undefined;
  }
}

/** A channel of events that, when full, counts what it drops instead of growing. It never drops a result. */
export class Backlog extends Channel<EngineEvent> {
  override push(event: EngineEvent): void {
    if (this.size < MAX_BACKLOG || event.type === 'turn_complete' || event.type === 'item_complete') super.push(event);
    else if (this.newest?.type === 'events_dropped') this.newest.count++;
    else {
      // The notice takes the place, and so the `seq`, of the first event that it stands for.
      const { runId, engineId, parentId, attempt, at, seq } = event;
      super.push({ type: 'events_dropped', count: 1, runId, engineId, parentId, attempt, at, seq });
    }
  }
}

/** Feeds a user's callback one item at a time, waiting for each promise that it returns. */
export class Sink<T> {
  #busy: Promise<void> | undefined;

  constructor(
    private readonly callback: (item: T) => unknown,
    private readonly logger: Logger,
    private readonly name: string,
    private readonly queue = new Channel<T>(),
  ) {}

  push(item: T): void {
    this.queue.push(item);
    if (!this.#busy) this.#pump();
  }

  /** Resolves when the callback has caught up. Nothing if it already has. */
  idle(): Promise<void> | undefined {
    return this.#busy?.then(() => this.idle());
  }

  #pump(): void {
    this.#busy = undefined;
    while (!this.#busy && this.queue.size > 0) {
      const item = this.queue.shift() as T;
      this.#busy = harmless(this.logger, this.name, () => this.callback(item))?.then(() => this.#pump());
    }
  }
}
