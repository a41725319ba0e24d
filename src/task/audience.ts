import { EventEmitter } from 'eventemitter3';
import { settlesWithin } from '../core/async.js';
import { type EngineEvent, EVENT_TYPES, type EventBody } from '../core/events.js';
import { parentIdOf, runIdOf } from '../core/ids.js';
import { harmless, type Logger } from '../core/logger.js';
import { type Step, timingOf } from '../core/steps.js';
import { Backlog, Sink } from './backlog.js';

type Listener = (event: EngineEvent) => unknown;

/** How long the end of a call or an engine waits for a sink to catch up. A stalled one must not hold it for ever. */
export const SINK_GRACE_MS = 1_000;

/** Each listener is registered as the context of this function, so that one that throws does not skip the later ones. */
function callListener(this: Listener, event: EngineEvent, logger: Logger, what: string): void {
  harmless(logger, what, this, event);
}

const LISTENERS = Object.fromEntries(
  ['event', ...Object.keys(EVENT_TYPES)].map((type) => [type, `A listener for ${type}`]),
);

/** All subscribers to one engine or item: its listeners, its `events()` iterators, its `broadcast`, and those above it. */
export class Audience {
  /** The number of the latest event. */
  seq = 0;
  readonly #runId: string;
  readonly #parentId: string | null;
  readonly #emitter = new EventEmitter();
  #iterators: Backlog[] = [];
  #broadcast: Sink<EngineEvent> | undefined;
  #closed = false;

  constructor(
    private readonly id: string,
    private readonly logger: Logger,
    private readonly above?: Audience,
  ) {
    this.#runId = runIdOf(id);
    this.#parentId = parentIdOf(id);
  }

  on(type: string, listener: Listener): void {
    this.#emitter.on(type, callListener, listener);
  }

  off(type: string, listener: Listener): void {
    if (listener) this.#emitter.off(type, callListener, listener);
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

  /** Makes the body an event of this engine or item. */
  stamp(body: EventBody, attempt = 1): EngineEvent {
    const event = body as EngineEvent;
    event.runId = this.#runId;
    event.engineId = this.id;
    event.parentId = this.#parentId;
    event.attempt = attempt;
    event.at = Date.now();
    event.seq = ++this.seq;
    return event;
  }

  deliver(event: EngineEvent): void {
    this.#emitter.emit(event.type, event, this.logger, LISTENERS[event.type]);
    this.#emitter.emit('event', event, this.logger, LISTENERS.event);
    for (const backlog of this.#iterators) backlog.push(event);
    this.#broadcast?.push(event);
    this.above?.deliver(event);
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const backlog of this.#iterators) backlog.close();
    const behind = this.#broadcast?.idle();
    if (behind) await settlesWithin(behind, SINK_GRACE_MS);
  }
}

/** The events that follow from a finished step: its usage, a handoff, and a degraded outcome. */
export function eventsOf({
  kind,
  label,
  status,
  usage,
  data,
  degraded,
  beganAt,
  endedAt = beganAt,
}: Step): EventBody[] {
  const events: EventBody[] = [];
  if (usage) {
    const error = status === 'done' ? undefined : (data?.failure ?? status);
    const stopReason = data?.stopReason;
    const durationMs = endedAt - beganAt;
    events.push({
      type: 'usage',
      usage,
      model: label,
      durationMs,
      ...timingOf(data),
      ...(stopReason && { stopReason }),
      ...(error && { error }),
    });
  }
  if (kind === 'handoff' && data?.handoff) events.push({ type: 'handed_off', from: data.handoff.from, to: label });
  if (degraded) events.push({ type: 'outcome_degraded', reason: degraded });
  return events;
}
