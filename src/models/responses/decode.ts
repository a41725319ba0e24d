import type { Response, ResponseOutputItem, ResponseStreamEvent } from 'openai/resources/responses/responses';
import type { Json, ToolCall } from '../../core/messages.js';
import { argumentsText, count, type Draft } from '../draft.js';
import type { Decoder } from '../protocol.js';
import type { Layout } from '../wire.js';

export class ResponsesDecoder implements Decoder<ResponseStreamEvent, Response> {
  readonly #draft: Draft;
  // All by output index.
  readonly #calls = new Map<number, ToolCall>();
  readonly #streamed = new Set<number>();
  readonly #done = new Map<number, ResponseOutputItem>();

  constructor(draft: Draft) {
    this.#draft = draft;
  }

  event(event: ResponseStreamEvent): unknown {
    const draft = this.#draft;
    if ('delta' in event && 'output_index' in event && event.delta) this.#streamed.add(event.output_index);
    switch (event.type) {
      case 'response.output_text.delta':
        return draft.text(event.delta);
      case 'response.refusal.delta':
        return draft.refusal(event.delta);
      case 'response.reasoning_text.delta':
      case 'response.reasoning_summary_text.delta':
        return draft.reasoning(event.delta);
      case 'response.reasoning_summary_part.added':
        return draft.reasoning(event.summary_index > 0 && '\n\n');
      case 'response.output_item.added':
        return this.#updateCall(event.output_index, event.item);
      case 'response.function_call_arguments.delta': {
        const call = this.#calls.get(event.output_index);
        if (call) call.arguments += draft.progress(event.delta);
        return;
      }
      case 'response.function_call_arguments.done': {
        const call = this.#calls.get(event.output_index);
        if (call) call.arguments ||= draft.progress(event.arguments);
        return;
      }
      case 'response.output_item.done':
        return this.#item(event.output_index, event.item);
      case 'response.completed':
      case 'response.incomplete':
      case 'response.failed':
        return this.body({ status: event.type.slice('response.'.length) as Response['status'], ...event.response });
      case 'error':
        return event;
      default:
        return (event as { error?: unknown }).error;
    }
  }

  body(response: Response): unknown {
    const { usage, status, output } = response;
    this.#draft.meter({
      inputTokens: count(usage?.input_tokens),
      outputTokens: Math.max(count(usage?.output_tokens), count(usage?.total_tokens) - count(usage?.input_tokens)),
      cachedInputTokens: count(usage?.input_tokens_details?.cached_tokens),
      cacheWriteTokens: count(usage?.input_tokens_details?.cache_write_tokens),
    });
    if (response.error) return response.error;
    if (status !== 'completed' && status !== 'incomplete')
      return status ? { message: `the response is ${status}` } : response;
    for (const [index, item] of (output ?? []).entries()) this.#item(index, item);
    this.#draft.finish(response.incomplete_details?.reason ?? status);
    this.#draft.close();
  }

  providerData(): { layout: Layout } | undefined {
    const items = [...this.#done.values()];
    const reasoning = items.filter((item) => item.type === 'reasoning');
    // Nothing is stored, so an id means something only beside reasoning that carries its own content.
    const replayable =
      reasoning.length > 0 && reasoning.every((item) => item.encrypted_content || item.content?.length);
    const layout = items.flatMap((item): Layout => {
      const fields: Record<string, Json> = replayable && item.id ? { id: item.id } : {};
      if (item.type === 'reasoning') return replayable ? [{ reasoning: item as unknown as Json }] : [];
      if (item.type === 'function_call') return [{ slot: 'call', fields }];
      if (item.type !== 'message') return [];
      return [{ slot: 'text', fields: item.phase ? { ...fields, phase: item.phase } : fields }];
    });
    return replayable || items.some((item) => item.type === 'message' && item.phase) ? { layout } : undefined;
  }

  #updateCall(index: number, item: ResponseOutputItem): void {
    if (item.type !== 'function_call') return;
    const call = this.#calls.get(index);
    const args = argumentsText(item.arguments);
    if (!call) this.#calls.set(index, this.#draft.call(item.call_id, item.name, args));
    else if (args && args !== call.arguments) call.arguments = this.#draft.progress(args);
  }

  /** A finished item. Its content is read only if it did not come in deltas. */
  #item(index: number, item: ResponseOutputItem): void {
    if (this.#done.has(index)) return;
    const draft = this.#draft;
    this.#done.set(index, item.type === 'reasoning' ? draft.keep(item) : item);
    this.#updateCall(index, item);
    if (this.#streamed.has(index)) return;
    if (item.type === 'reasoning') {
      draft.reasoning([...(item.summary ?? []), ...(item.content ?? [])].map(({ text }) => text).join('\n\n'));
    } else if (item.type === 'message') {
      for (const part of item.content ?? []) {
        if (part.type === 'refusal') draft.refusal(part.refusal);
        else draft.text(part.text);
      }
    }
  }
}
