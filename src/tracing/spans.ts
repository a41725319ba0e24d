// Spans are made on the main thread from what hosts report, so no context has to cross a port. Loaded only when asked for.
import {
  type Attributes,
  type Context,
  context,
  type Span,
  SpanKind,
  SpanStatusCode,
  type Tracer,
  trace,
} from '@opentelemetry/api';
import type { EngineEvent } from '../core/events.js';
import type { Message, ToolCall } from '../core/messages.js';
import { type ItemResult, isPause, type Result } from '../core/result.js';
import { argumentsOf, type Step } from '../core/steps.js';
import { endSpan, startSpan } from './contained.js';
import {
  messagesOf,
  noteOf,
  operationOf,
  providerOf,
  serverOf,
  settingsOf,
  textOf,
  textPart,
  usageOf,
} from './conventions.js';
import { agentAttributes, agentName, Placement } from './placement.js';
import type { CallTrace, TraceCall, TracedCall, TracedRequest, TracingOptions } from './types.js';

export function startTracing({ content = false }: TracingOptions): TraceCall {
  const tracer = trace.getTracer('rookery');
  const placement = new Placement(tracer);
  return (call) => new CallSpans(call, tracer, placement, content);
}

/** Every time given to a span is `Date.now()`, the clock that steps are timed by on other threads. */
class CallSpans implements CallTrace {
  /** The caller's context, and from `begin` that of this call's span. */
  #context = context.active();
  #span: Span | undefined;
  #concluded = false;
  /** The open tool spans, by call id. */
  readonly #tools = new Map<string, Span>();
  /** The context of each tool step, for the children that it starts. */
  readonly #steps = new Map<number, Context>();
  /** What has entered the conversation since the last reply. */
  #unanswered: Message[] = [];

  constructor(
    private readonly call: TracedCall,
    private readonly tracer: Tracer,
    private readonly placement: Placement,
    private readonly content: boolean,
  ) {}

  begin(): void {
    const { engine, request, origin, models } = this.call;
    const [model] = models?.() ?? [];
    const { parent, links } =
      origin?.trace instanceof CallSpans
        ? { parent: origin.trace.#steps.get(origin.step) ?? origin.trace.#context, links: undefined }
        : this.placement.parentOf(engine, this.#context);
    const operation = request.prompt ? 'invoke_agent' : 'invoke_workflow';
    const attributes: Attributes = {
      ...agentAttributes(engine),
      ...(model && providerOf(model)),
      ...settingsOf({ ...engine.settings.model?.params }, Boolean(request.output)),
      'gen_ai.operation.name': operation,
      'gen_ai.request.model': model?.name,
      'rookery.task.id': request.taskId,
      'rookery.task.name': request.taskName,
    };
    if (this.content && request.prompt) {
      const { systemPrompt } = engine.settings;
      attributes['gen_ai.input.messages'] = messagesOf([request.prompt]);
      if (systemPrompt) attributes['gen_ai.system_instructions'] = JSON.stringify([textPart(systemPrompt)]);
    }
    const options = { attributes, links, startTime: Date.now() };
    this.#span = startSpan(this.tracer, `${operation} ${agentName(engine)}`, options, parent);
    this.#context = trace.setSpan(parent, this.#span);
    this.placement.started(engine, this.#span, parent);
  }

  hear(event: EngineEvent): void {
    if (event.type === 'tool_start') this.#toolSpan(event.callId, event.name, event.args);
    if (event.type === 'turn_complete' || event.type === 'item_complete') this.#conclude(event.result);
    const attributes = noteOf(event);
    if (attributes) this.#span?.addEvent(`rookery.${event.type}`, attributes, event.at);
  }

  record(step: Step, request?: TracedRequest): void {
    if (step.kind === 'model' || step.kind === 'summary') this.#chat(step, request ?? this.#ownRequest(step.label));
    else if (this.content && step.message) this.#unanswered.push(step.message);
    if (step.kind === 'tool') this.#endTool(step);
    if (step.kind === 'code') this.#itemStep(step);
  }

  within<T>(work: () => T): T {
    return context.with(this.#context, work);
  }

  inTool<T>(step: number, toolCall: ToolCall, work: () => T): T {
    const span = this.#toolSpan(toolCall.id, toolCall.name, this.content && argumentsOf(toolCall));
    const inside = span ? trace.setSpan(this.#context, span) : this.#context;
    this.#steps.set(step, inside);
    return context.with(inside, work);
  }

  end(): void {
    const now = Date.now();
    for (const span of this.#tools.values()) endSpan(span.setAttribute('rookery.unfinished', true), now);
    this.#tools.clear();
    // Without a result the call was refused, as when a known task is given another prompt.
    if (this.#span && !this.#concluded) this.#fail(this.#span, 'refused');
    if (this.#span) endSpan(this.#span, now);
    this.#span = undefined;
  }

  #conclude({
    status,
    outcome,
    usage,
    rounds,
    text,
    reason,
    error,
  }: Omit<ItemResult, 'id' | 'runId' | 'status'> & { status: string } & Partial<
      Pick<Result, 'rounds' | 'text'>
    >): void {
    const span = this.#span;
    if (!span) return;
    this.#concluded = true;
    span.setAttributes({
      ...usageOf(usage),
      'rookery.status': status,
      'rookery.outcome': outcome.status,
      'rookery.rounds': rounds,
    });
    if (this.content && text)
      span.setAttribute('gen_ai.output.messages', messagesOf([{ role: 'assistant', content: text }], status));
    if (status !== 'completed' && status !== 'cancelled' && !isPause(status))
      this.#fail(span, error?.code ?? status, reason);
  }

  /** An engine's requests stream unless it is told otherwise. Of an item's `llm` step, nothing is known. */
  #ownRequest(modelName: string): TracedRequest {
    const model = this.call.models?.().find(({ name }) => name === modelName);
    const { prompt, streaming = true } = this.call.request;
    return { model, body: { ...(model?.api && model.params), stream: Boolean(prompt) && streaming } };
  }

  #chat({ kind, label, status, usage, data, message, attempt, beganAt, endedAt }: Step, request: TracedRequest): void {
    if (!this.#span) return;
    const operation = operationOf(request);
    const attributes: Attributes = {
      ...providerOf(request.model),
      ...serverOf(request.model),
      ...settingsOf(request.body, kind === 'model' && Boolean(this.call.request.output)),
      ...(usage && usageOf(usage)),
      'gen_ai.operation.name': operation,
      'gen_ai.request.model': label,
      'gen_ai.conversation.id': this.call.engine.conversation,
      'gen_ai.response.finish_reasons': data?.stopReason ? [data.stopReason] : undefined,
      'rookery.attempt': attempt,
      'rookery.summary': kind === 'summary' || undefined,
    };
    if (this.content && kind === 'model') attributes['gen_ai.input.messages'] = messagesOf(this.#unanswered);
    if (this.content && message)
      attributes['gen_ai.output.messages'] = messagesOf([message], data?.stopReason ?? 'stop');
    if (kind === 'model' && status === 'done') this.#unanswered = [];

    const options = { kind: SpanKind.CLIENT, attributes, startTime: beganAt };
    const span = startSpan(this.tracer, `${operation} ${label}`, options, this.#context);
    if (status !== 'done') this.#fail(span, data?.failure ?? status, data?.error?.message);
    endSpan(span, endedAt ?? beganAt);
  }

  #itemStep({ label, status, data, attempt, beganAt, endedAt = beganAt }: Step): void {
    const options = { attributes: { 'rookery.attempt': attempt }, startTime: beganAt };
    const span = startSpan(this.tracer, `step ${label}`, options, this.#context);
    if (status !== 'done') this.#fail(span, data?.failure ?? data?.error?.code ?? status, data?.error?.message);
    endSpan(span, endedAt);
  }

  /** A call's event and its run reach this thread separately, and whichever comes first opens the span. */
  #toolSpan(callId: string, name: string, args: unknown): Span | undefined {
    if (!this.#span || this.#tools.has(callId)) return this.#tools.get(callId);
    const attributes: Attributes = {
      'gen_ai.operation.name': 'execute_tool',
      'gen_ai.conversation.id': this.call.engine.conversation,
      'gen_ai.tool.name': name,
      'gen_ai.tool.type': 'function',
      'gen_ai.tool.call.id': callId,
      'gen_ai.tool.call.arguments': this.content ? textOf(args) : undefined,
    };
    const span = startSpan(this.tracer, `execute_tool ${name}`, { attributes, startTime: Date.now() }, this.#context);
    this.#tools.set(callId, span);
    return span;
  }

  #endTool({ data, message }: Step): void {
    const span = this.#tools.get(data?.callId ?? '');
    if (!span) return;
    this.#tools.delete(data?.callId ?? '');
    if (data?.failure) this.#fail(span, data.failure, message?.content);
    else if (this.content) span.setAttribute('gen_ai.tool.call.result', textOf(message?.content));
    endSpan(span, Date.now());
  }

  /** A message counts as content, since providers and tools quote their input in errors. */
  #fail(span: Span, type: string, message?: string): void {
    span.setAttribute('error.type', type);
    span.setStatus({ code: SpanStatusCode.ERROR, message: this.content && message ? textOf(message) : undefined });
  }
}
