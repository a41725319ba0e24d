import { EventEmitter } from 'eventemitter3';
import { settlesWithin } from '../core/async.js';
import type { EngineEvent } from '../core/events.js';
import { harmless, type Logger } from '../core/logger.js';
import { Backlog, Sink } from './backlog.js';

type Listener = (event: EngineEvent) => unknown;

/** How long the end of a call or an engine waits for a sink to catch up. A stalled one must not hold it for ever. */
export const SINK_GRACE_MS = 1_000;

/** Everyone who hears one engine: its listeners, its `events()` iterators and its `broadcast`. */
export class Audience {
  readonly #emitter = new EventEmitter<Record<string, Listener>>();
  #iterators: Backlog[] = [];
  #broadcast: Sink<EngineEvent> | undefined;
  #closed = false;

  constructor(private readonly logger: Logger) {}

  on(type: string, listener: Listener): void {
    this.#emitter.on(type, listener);
  }

  off(type: string, listener: Listener): void {
    this.#emitter.off(type, listener);
  }

  broadcastTo(sink: Listener | undefined): void {
    this.#broadcast = sink && new Sink(sink, this.logger, 'An event sink', new Backlog());
  }

  iterate(): AsyncIterableIterator<EngineEvent> {
    const backlog = new Backlog();
    if (this.#closed) backlog.close();
    else this.#iterators.push(backlog);
    return backlog.iterator(() => {
      this.#iterators = this.#iterators.filter((other) => other !== backlog);
    });
  }

  deliver(event: EngineEvent): void {
    this.#notify(event.type, event);
    this.#notify('event', event);
    for (const backlog of this.#iterators) backlog.push(event);
    this.#broadcast?.push(event);
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const backlog of this.#iterators) backlog.close();
    const behind = this.#broadcast?.idle();
    if (behind) await settlesWithin(behind, SINK_GRACE_MS);
  }

  /** Not `emit`, where one listener's error would rob those after it. */
  #notify(type: string, event: EngineEvent): void {
    if (this.#emitter.listenerCount(type) === 0) return;
    for (const listener of this.#emitter.listeners(type))
      harmless(this.logger, `A listener for ${type}`, () => listener(event));
  }
}
