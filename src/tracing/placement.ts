// Which span a call's span hangs under, so that a tree makes one trace.
import { type Context, type Link, type Span, type Tracer, trace } from '@opentelemetry/api';
import { endSpan, startSpan } from './contained.js';
import { providerOf } from './conventions.js';
import type { TracedEngine } from './types.js';

export function agentName({ settings, parent }: TracedEngine): string {
  return settings.purpose ?? (parent ? 'child' : 'root');
}

export function agentAttributes(engine: TracedEngine) {
  return {
    ...providerOf(engine.settings.model),
    'gen_ai.agent.id': engine.id,
    'gen_ai.agent.name': agentName(engine),
    'gen_ai.conversation.id': engine.conversation,
    'rookery.run.id': engine.runId,
  };
}

export class Placement {
  /** The span of each engine's present or latest call, or its `create_agent` span if it has had no call. */
  readonly #latest = new WeakMap<TracedEngine, Span>();
  /** The span that began each root's trace, when no caller's span did. */
  readonly #first = new WeakMap<TracedEngine, Span>();

  constructor(private readonly tracer: Tracer) {}

  /** `caller` is the context in which the run method was called. Its baggage is kept whichever span is chosen. */
  parentOf(engine: TracedEngine, caller: Context): { parent: Context; links?: Link[] } {
    const active = trace.getSpan(caller);
    const home = engine.parent ? this.#homeOf(engine.parent, caller) : (active ?? this.#first.get(engine));
    if (!home || active?.spanContext().traceId === home.spanContext().traceId) return { parent: caller };
    return { parent: trace.setSpan(caller, home), links: active && [{ context: active.spanContext() }] };
  }

  started(engine: TracedEngine, span: Span, parent: Context): void {
    this.#latest.set(engine, span);
    if (!trace.getSpan(parent)) this.#first.set(engine, span);
  }

  /** An engine that has never been called has no span to gather its children under, so it is given one. */
  #homeOf(engine: TracedEngine, caller: Context): Span {
    const known = this.#latest.get(engine);
    if (known) return known;
    const { parent } = this.parentOf(engine, caller);
    const attributes = { ...agentAttributes(engine), 'gen_ai.operation.name': 'create_agent' };
    const startTime = Date.now();
    const span = startSpan(this.tracer, `create_agent ${agentName(engine)}`, { attributes, startTime }, parent);
    endSpan(span, startTime);
    this.started(engine, span, parent);
    return span;
  }
}
