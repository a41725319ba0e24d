// Delivery to subscribers that may be slower than the engines.
import { AsyncResource } from 'node:async_hooks';
import { type Deferred, deferred } from '../core/async.js';
import type { EngineEvent } from '../core/events.js';
import { harmless, type Logger } from '../core/logger.js';

/** Several batches from every host, so that a subscriber that merely pauses misses nothing. */
const MAX_BACKLOG = 10_000;
const MAX_BYTES = 16 * 2 ** 20;
/** Results matter most, so there is room for them when there is none for other events. */
const MAX_BYTES_WITH_RESULTS = 64 * 2 ** 20;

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

/** Roughly the memory that an event keeps alive. A result's output is the user's own value, and may be circular. */
function bytesOf(event: EngineEvent): number {
  let bytes = 0;
  const objects = new Set<object>([event]);
  for (const object of objects) {
    for (const value of Object.values(object)) {
      bytes += 16;
      if (typeof value === 'string') bytes += value.length;
      else if (ArrayBuffer.isView(value)) bytes += value.byteLength;
      else if (typeof value === 'object' && value !== null) objects.add(value);
    }
  }
  return bytes;
}

/** A channel of events that, when full, counts what it drops instead of growing. */
export class Backlog extends Channel<EngineEvent> {
  #bytes = 0;
  readonly #sizes = new Channel<number>();

  /** A backlog that serves one task ends with the result of the engine or item `endsWith`, which is never dropped. */
  constructor(private readonly endsWith?: string) {
    super();
  }

  override shift(): EngineEvent | undefined {
    this.#bytes -= this.#sizes.shift() ?? 0;
    return super.shift();
  }

  #hasRoom({ type, engineId }: EngineEvent): boolean {
    if (type !== 'turn_complete' && type !== 'item_complete') return this.size < MAX_BACKLOG && this.#bytes < MAX_BYTES;
    return engineId === this.endsWith || this.#bytes < MAX_BYTES_WITH_RESULTS;
  }

  #keep(event: EngineEvent): void {
    // The first is not measured, so a subscriber that keeps up pays nothing for the limit.
    const bytes = this.size === 0 ? 0 : bytesOf(event);
    this.#bytes += bytes;
    this.#sizes.push(bytes);
    super.push(event);
  }

  override push(event: EngineEvent): void {
    if (this.#hasRoom(event)) this.#keep(event);
    else if (this.newest?.type === 'events_dropped') this.newest.count++;
    else {
      // The notice takes the place, and so the `seq`, of the first event that was dropped.
      const { runId, engineId, parentId, attempt, at, seq } = event;
      this.#keep({ type: 'events_dropped', count: 1, runId, engineId, parentId, attempt, at, seq });
    }
  }
}

/** Feeds a user's callback one item at a time, waiting for each promise that it returns. */
export class Sink<T> {
  #busy: Promise<void> | undefined;
  /** For each waiting item, the async context that it came from, since one callback may serve many callers. */
  readonly #contexts = new Channel<AsyncResource>();

  constructor(
    private readonly callback: (item: T) => unknown,
    private readonly logger: Logger,
    private readonly name: string,
    private readonly queue = new Channel<T>(),
  ) {}

  push(item: T): void {
    this.queue.push(item);
    const waits = this.#busy || this.queue.size > 1;
    if (waits && this.queue.size > this.#contexts.size) this.#contexts.push(new AsyncResource('RookerySink'));
    if (!this.#busy) this.#pump();
  }

  /** Resolves when the callback has caught up. Returns `undefined` if it already has. */
  idle(): Promise<void> | undefined {
    return this.#busy?.then(() => this.idle());
  }

  #pump(): void {
    this.#busy = undefined;
    while (!this.#busy && this.queue.size > 0) {
      const item = this.queue.shift() as T;
      const context = this.#contexts.shift();
      const deliver = () => (context ? context.runInAsyncScope(this.callback, undefined, item) : this.callback(item));
      this.#busy = harmless(this.logger, this.name, deliver)?.then(() => this.#pump());
    }
  }
}
