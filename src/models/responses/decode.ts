import type { Response, ResponseOutputItem, ResponseStreamEvent } from 'openai/resources/responses/responses';
import type { Json, ToolCall } from '../../core/messages.js';
import { argumentsText, type Draft } from '../draft.js';
import type { Decoder } from '../protocol.js';
import { readUsage } from '../usage.js';
import type { Layout } from '../wire.js';

type ItemType = ResponseOutputItem['type'];

/** What has come of one output item. */
interface Entry {
  type: ItemType;
  /** Its id and its `call_id`. */
  ids: Set<unknown>;
  index?: number;
  call?: ToolCall;
  /** The text of a `commentary` message, held until it is known whether an answer follows. */
  commentary?: string;
  /** An answer did follow, so the commentary counts as reasoning. */
  superseded?: true;
  streamed?: true;
  done?: ResponseOutputItem;
}

const idsOf = (item: ResponseOutputItem): unknown[] => [item.id, 'call_id' in item && item.call_id].filter(Boolean);

export class ResponsesDecoder implements Decoder<ResponseStreamEvent, Response> {
  readonly #draft: Draft;
  readonly #entries: Entry[] = [];

  constructor(draft: Draft) {
    this.#draft = draft;
  }

  event(event: ResponseStreamEvent): unknown {
    const draft = this.#draft;
    switch (event.type) {
      case 'response.output_text.delta':
        return this.#text(this.#streaming('message', event), event.delta);
      case 'response.refusal.delta':
        this.#streaming('message', event);
        return draft.refusal(event.delta);
      case 'response.reasoning_text.delta':
      case 'response.reasoning_summary_text.delta':
        this.#streaming('reasoning', event);
        return draft.reasoning(event.delta);
      case 'response.reasoning_summary_part.added':
        return draft.reasoning(event.summary_index > 0 && '\n\n');
      case 'response.output_item.added':
        return this.#describe(this.#add(event.item.type, event.output_index), event.item);
      case 'response.function_call_arguments.delta': {
        const call = this.#find('function_call', [event.item_id], event.output_index)?.call;
        return call && draft.addArguments(call, event.delta);
      }
      case 'response.function_call_arguments.done': {
        const call = this.#find('function_call', [event.item_id], event.output_index)?.call;
        return call && this.#setArguments(call, event.arguments);
      }
      case 'response.output_item.done': {
        const { item, output_index: index } = event;
        return this.#finish(this.#find(item.type, idsOf(item), index) ?? this.#add(item.type, index), item);
      }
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
    this.#draft.meter(readUsage(usage, response.service_tier));
    this.#draft.finish(response.incomplete_details?.reason ?? status);
    if (response.error) return response.error;
    if (status !== 'completed' && status !== 'incomplete')
      return status ? { message: `the response is ${status}` } : response;

    // Some servers give an item a new id here. It is then the next of its type that no other item claims.
    const listed = new Set((output ?? []).flatMap(idsOf));
    const unmatched = new Set(this.#entries);
    for (const item of output ?? []) {
      const ids = idsOf(item);
      const candidates = [...unmatched].filter(({ type }) => type === item.type);
      const entry =
        candidates.find((other) => ids.some((id) => other.ids.has(id))) ??
        candidates.find((other) => ![...other.ids].some((id) => listed.has(id))) ??
        this.#add(item.type);
      unmatched.delete(entry);
      this.#finish(entry, item);
    }
    const remarks = this.#entries.filter(({ commentary, superseded }) => commentary && !superseded);
    const parted = remarks.length > 0 && this.#draft.reply.text ? '\n\n' : '';
    this.#draft.text(parted + remarks.map(({ commentary }) => commentary).join('\n\n'));
    this.#draft.close();
  }

  providerData(): { layout: Layout } | undefined {
    const items = this.#entries.flatMap(({ done }) => done ?? []);
    const reasoning = items.filter((item) => item.type === 'reasoning');
    // Nothing is stored, so an id means something only beside reasoning that carries its own content.
    const replayable =
      reasoning.length > 0 && reasoning.every((item) => item.encrypted_content || item.content?.length);
    const layout = this.#entries.flatMap(({ done: item, commentary = '', superseded }): Layout => {
      const fields: Record<string, Json> = replayable && item?.id ? { id: item.id } : {};
      if (item?.type === 'reasoning') return replayable ? [{ reasoning: item as unknown as Json }] : [];
      if (item?.type === 'function_call') return [{ slot: 'call', fields }];
      if (item?.type !== 'message') return [];
      if (item.phase) fields.phase = item.phase;
      return [superseded ? { remark: commentary, fields } : { slot: 'text', fields }];
    });
    return replayable || items.some((item) => item.type === 'message' && item.phase) ? { layout } : undefined;
  }

  /** Ids come first, since llama.cpp gives no `output_index` and Ollama gives every item the same. */
  #find(type: ItemType, ids: unknown[], index: number | undefined): Entry | undefined {
    const entries = this.#entries;
    return (
      entries.findLast((entry) => entry.type === type && ids.some((id) => entry.ids.has(id))) ??
      entries.findLast((entry) => entry.type === type && !entry.done && (entry.index ?? index) === index)
    );
  }

  #add(type: ItemType, index?: number): Entry {
    const entry: Entry = { type, index, ids: new Set() };
    this.#draft.keep(type);
    this.#entries.push(entry);
    return entry;
  }

  #streaming(type: ItemType, event: { item_id: string; output_index: number; delta: string }): Entry {
    const entry = this.#find(type, [event.item_id], event.output_index) ?? this.#add(type, event.output_index);
    if (event.item_id) entry.ids.add(event.item_id);
    if (event.delta) entry.streamed = true;
    return entry;
  }

  #describe(entry: Entry, item: ResponseOutputItem): void {
    for (const id of idsOf(item)) entry.ids.add(id);
    if (item.type === 'message' && item.phase === 'commentary' && !entry.streamed) entry.commentary ??= '';
    if (item.type !== 'function_call') {
      this.#draft.hasOtherOutput ||= /_call$/.test(item.type);
      return;
    }
    entry.call ??= this.#draft.call(item.call_id, item.name);
    this.#setArguments(entry.call, item.arguments);
  }

  #setArguments(call: ToolCall, given: unknown): void {
    const args = argumentsText(given);
    if (args && args !== call.arguments) call.arguments = this.#draft.progress(args);
  }

  #text(entry: Entry, piece: string): void {
    if (entry.commentary !== undefined) {
      entry.commentary += this.#draft.progress(piece);
      return;
    }
    for (const earlier of this.#entries) {
      if (!earlier.commentary || earlier.superseded || !piece) continue;
      earlier.superseded = true;
      this.#draft.reasoning((this.#draft.reply.reasoning && '\n\n') + earlier.commentary);
    }
    this.#draft.text(piece);
  }

  /** A finished item's content is read only if it did not come in deltas. */
  #finish(entry: Entry, item: ResponseOutputItem): void {
    if (entry.done) return;
    const draft = this.#draft;
    entry.done = item.type === 'reasoning' ? draft.keep(item) : item;
    this.#describe(entry, item);
    if (entry.streamed) return;
    if (item.type === 'reasoning') {
      draft.reasoning([...(item.summary ?? []), ...(item.content ?? [])].map(({ text }) => text).join('\n\n'));
    } else if (item.type === 'message') {
      for (const part of item.content ?? []) {
        if (part.type === 'refusal') draft.refusal(part.refusal);
        else this.#text(entry, part.text);
      }
    }
  }
}
