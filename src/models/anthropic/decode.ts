import type * as Api from '@anthropic-ai/sdk/resources/messages';
import type { ToolCall } from '../../core/messages.js';
import type { Draft } from '../draft.js';
import type { Decoder } from '../protocol.js';
import { readUsage } from '../usage.js';
import type { Layout } from '../wire.js';

type Event = Api.RawMessageStreamEvent | { type: 'error' | 'ping' };
type Thought = { type: 'thinking'; thinking: string; signature: string } | { type: 'redacted_thinking'; data: string };

/** What is kept of a content block. */
interface Block {
  thought?: Thought;
  call?: ToolCall;
  hasText?: boolean;
}

export class AnthropicDecoder implements Decoder<Event, Api.Message> {
  readonly #draft: Draft;
  readonly #blocks = new Map<number, Block>();
  #usage: Record<string, unknown> = {};

  constructor(draft: Draft) {
    this.#draft = draft;
  }

  event(event: Event): unknown {
    switch (event.type) {
      case 'message_start':
        if (this.#blocks.size > 0) this.#restart();
        return this.#meter(event.message.usage);
      case 'content_block_start':
        return this.#start(event.index, event.content_block);
      case 'content_block_delta':
        return this.#delta(this.#blockAt(event), event.delta);
      case 'message_delta':
        if (event.delta.stop_reason) this.#draft.finish(event.delta.stop_reason);
        return this.#meter(event.usage);
      case 'message_stop':
        return this.#draft.close();
      default:
        return (event as { error?: unknown }).error;
    }
  }

  body(message: Api.Message): unknown {
    if (!Array.isArray(message.content)) return message;
    for (const [index, block] of message.content.entries()) this.#start(index, block);
    this.#meter(message.usage);
    this.#draft.finish(message.stop_reason);
    this.#draft.close();
  }

  providerData(): { layout: Layout } | undefined {
    const layout = [...this.#blocks.values()].flatMap(({ thought, call, hasText }): Layout => {
      // Thinking that was cut before its signature cannot go back.
      if (thought) return thought.type === 'thinking' && !thought.signature ? [] : [{ reasoning: thought }];
      return call ? [{ slot: 'call' }] : hasText ? [{ slot: 'text' }] : [];
    });
    return layout.some((entry) => 'reasoning' in entry) ? { layout } : undefined;
  }

  #restart(): void {
    this.#blocks.clear();
    this.#usage = {};
    this.#draft.restart();
  }

  /** Text needs no start, but arguments without one are part of a call that was lost. */
  #blockAt({ index, delta }: Api.RawContentBlockDeltaEvent): Block {
    const block = this.#blocks.get(index);
    if (!block && delta.type === 'input_json_delta') throw new Error('Arguments came for no tool call.');
    return block ?? {};
  }

  #start(index: number, content: Api.ContentBlock): void {
    const block: Block = {};
    this.#blocks.set(index, block);
    if (content.type === 'text') this.#delta(block, { type: 'text_delta', text: content.text });
    else if (content.type === 'redacted_thinking')
      block.thought = this.#draft.keep({ type: content.type, data: content.data });
    else if (content.type === 'thinking') {
      block.thought = { type: 'thinking', thinking: '', signature: content.signature ?? '' };
      this.#delta(block, { type: 'thinking_delta', thinking: content.thinking ?? '' } as Api.ThinkingDelta);
    } else if (content.type === 'tool_use') {
      // In a stream the input starts as an empty object, and its real text follows.
      const given = Object.keys(content.input ?? {}).length > 0;
      block.call = this.#draft.call(content.id, content.name, given ? content.input : '');
    } else this.#draft.hasOtherOutput ||= /tool_use$/.test(content.type);
  }

  #delta(block: Block, delta: Api.RawContentBlockDelta): void {
    const draft = this.#draft;
    const thought = block.thought?.type === 'thinking' ? block.thought : undefined;
    if (delta.type === 'text_delta') {
      block.hasText ||= /\S/.test(delta.text ?? '');
      draft.text(delta.text);
    } else if (delta.type === 'thinking_delta') {
      if (thought) thought.thinking += delta.thinking;
      draft.reasoning(delta.thinking);
    } else if (delta.type === 'signature_delta' && thought) thought.signature += draft.keep(delta.signature);
    else if (delta.type === 'input_json_delta' && block.call) draft.addArguments(block.call, delta.partial_json);
  }

  /** Counts are running totals, and a later report may leave some out. */
  #meter(usage: Api.Usage | Api.MessageDeltaUsage | undefined): void {
    for (const [name, value] of Object.entries(usage ?? {})) if (value) this.#usage[name] = value;
    this.#draft.meter(readUsage(this.#usage));
  }
}
