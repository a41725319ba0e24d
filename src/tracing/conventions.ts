// Maps Rookery's data to the attributes of OpenTelemetry's GenAI conventions.
import type { Attributes } from '@opentelemetry/api';
import { isRecord } from '../core/check.js';
import type { EngineEvent } from '../core/events.js';
import type { Message } from '../core/messages.js';
import { argumentsOf } from '../core/steps.js';
import { clip } from '../core/text.js';
import type { Usage } from '../core/usage.js';
import type { TracedRequest } from './types.js';

/** Collectors refuse a whole batch that is too large, so one long text must not make it so. */
const MAX_TEXT_LENGTH = 16_000;

/** The conventions name the protocol's owner when the server behind it is unknown. */
export function providerOf(model: TracedRequest['model']): Attributes {
  // An AI SDK model's provider reads like `openai.responses`.
  if (!model?.api) return { 'gen_ai.provider.name': model?.provider?.split('.')[0] ?? 'adapter' };
  return { 'gen_ai.provider.name': model.api === 'anthropic' ? 'anthropic' : 'openai' };
}

export function serverOf(model: TracedRequest['model']): Attributes {
  if (!model?.baseURL) return {};
  const { hostname, port, protocol } = new URL(model.baseURL);
  return { 'server.address': hostname, 'server.port': Number(port || (protocol === 'https:' ? 443 : 80)) };
}

export function operationOf({ endpoint }: TracedRequest): string {
  return endpoint === 'embeddings' ? endpoint : endpoint === 'completions' ? 'text_completion' : 'chat';
}

/** Chat Completions, Responses and Anthropic's API each have their own place for the format. */
function outputTypeOf({ response_format, text, output_config, output_format }: TracedRequest['body']) {
  const nested = [text, output_config].map((parent) => isRecord(parent) && parent.format);
  const type = [response_format, output_format, ...nested].find(isRecord)?.type;
  if (type === 'text') return type;
  return type === 'json_object' || type === 'json_schema' ? 'json' : undefined;
}

/** `wantsJson` says that the prompt asks for it, as the option `output` does. */
export function settingsOf(body: TracedRequest['body'], wantsJson: boolean): Attributes {
  const number = (value: unknown) => (typeof value === 'number' ? value : undefined);
  const stops = [body.stop ?? body.stop_sequences ?? []].flat().filter((stop) => typeof stop === 'string');
  return {
    'gen_ai.output.type': wantsJson ? 'json' : outputTypeOf(body),
    'gen_ai.request.stream': body.stream === true || undefined,
    'gen_ai.request.seed': number(body.seed),
    'gen_ai.request.choice.count': body.n === 1 ? undefined : number(body.n),
    'gen_ai.request.temperature': number(body.temperature),
    'gen_ai.request.top_p': number(body.top_p),
    'gen_ai.request.top_k': number(body.top_k),
    'gen_ai.request.frequency_penalty': number(body.frequency_penalty),
    'gen_ai.request.presence_penalty': number(body.presence_penalty),
    'gen_ai.request.stop_sequences': stops.length > 0 ? stops : undefined,
  };
}

export function usageOf(usage: Usage): Attributes {
  return {
    'gen_ai.usage.input_tokens': usage.inputTokens,
    'gen_ai.usage.output_tokens': usage.outputTokens,
    'gen_ai.usage.cache_read.input_tokens': usage.cachedInputTokens,
    'rookery.usage.cost_usd': usage.costUsd,
    'rookery.usage.estimated': usage.estimated,
    'rookery.usage.unpriced': usage.unpriced,
  };
}

/** The attributes of a span event, for the events that explain a gap between spans. */
export function noteOf(event: EngineEvent): Attributes | undefined {
  switch (event.type) {
    case 'engine_restarted':
      return { 'rookery.attempt': event.attempt };
    case 'model_retry':
      return { 'error.type': event.error.code ?? '_OTHER', 'rookery.delay_ms': event.delayMs };
    case 'approval_requested':
      return { 'rookery.approval.id': event.approvalId, 'gen_ai.tool.name': event.name };
    case 'approval_decided':
      return { 'rookery.approval.id': event.approvalId, 'rookery.approval.approved': event.approved };
    default:
      return undefined;
  }
}

export function textOf(value: unknown): string {
  return clip(typeof value === 'string' ? value : (JSON.stringify(value) ?? ''), MAX_TEXT_LENGTH);
}

export function textPart(text: string): object {
  return { type: 'text', content: textOf(text) };
}

function partsOf(message: Message): object[] {
  if (message.role === 'tool')
    return [{ type: 'tool_call_response', id: message.callId, response: textOf(message.content) }];
  const calls = (message.role === 'assistant' && message.toolCalls) || [];
  return [
    ...(message.content ? [textPart(message.content)] : []),
    ...calls.map((call) => ({
      type: 'tool_call',
      id: call.id,
      name: call.name,
      arguments: call.arguments.length > MAX_TEXT_LENGTH ? textOf(call.arguments) : argumentsOf(call),
    })),
  ];
}

/** As JSON text, since an attribute cannot hold an object. Only output messages have a `finishReason`. */
export function messagesOf(messages: Message[], finishReason?: string): string {
  return JSON.stringify(
    messages.map((message) => ({ role: message.role, parts: partsOf(message), finish_reason: finishReason })),
  );
}
