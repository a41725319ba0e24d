// Starting or ending a span runs the user's sampler and processors. What they throw costs that span, never the call.
import {
  type Context,
  diag,
  INVALID_SPAN_CONTEXT,
  type Span,
  type SpanOptions,
  type Tracer,
  trace,
} from '@opentelemetry/api';

/** If the span cannot be started, a non-recording span is returned, and its children go under its parent. */
export function startSpan(tracer: Tracer, name: string, options: SpanOptions, parent: Context): Span {
  try {
    return tracer.startSpan(name, options, parent);
  } catch (error) {
    diag.error(`Rookery could not start the span ${name}`, error);
    return trace.wrapSpanContext(trace.getSpanContext(parent) ?? INVALID_SPAN_CONTEXT);
  }
}

export function endSpan(span: Span, time: number): void {
  try {
    span.end(time);
  } catch (error) {
    diag.error('Rookery could not end a span', error);
  }
}
