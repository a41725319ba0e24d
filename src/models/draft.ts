import { isRecord } from '../core/check.js';
import { excessOf } from '../core/json.js';
import type { Json, ToolCall } from '../core/messages.js';
import type { Metered, Reply, ReplyListener } from '../core/model.js';
import { parseJson } from '../core/text.js';
import { ModelError } from './errors.js';
import { ThinkTags } from './think-tags.js';

/** Many times what any model writes in one reply. */
export const MAX_REPLY_CHARACTERS = 16 * 1024 * 1024;
const MAX_CALLS = 4096;

export function tooLarge(limit = `${MAX_REPLY_CHARACTERS} characters`): ModelError {
  return new ModelError('reply_too_large', `The model's reply went over the limit of ${limit}.`);
}

export function isWholeObject(json: string): boolean {
  return isRecord(parseJson(json));
}

const blankReply = (): Reply => ({ text: '', reasoning: '', toolCalls: [], stopReason: null, refused: false });

/** Arguments as JSON text, which some servers send already parsed. */
export function argumentsText(value: unknown): string {
  return typeof value === 'string' ? value : value == null ? '' : JSON.stringify(value);
}

/** A reply as it arrives, whatever the API. Pieces are taken as `unknown`, since a server may send anything. */
export class Draft {
  reply = blankReply();
  /** The provider has said that the reply is whole. Usage, or an error, may still follow. */
  whole = false;
  /** Nothing can follow. */
  closed = false;
  /** The reply has output that engines never ask for, such as audio or a hosted tool's call. */
  hasOtherOutput = false;
  readonly #listener: ReplyListener;
  #size = 0;
  #tags = this.#newTags();

  constructor(listener: ReplyListener) {
    this.#listener = listener;
  }

  text(piece: unknown): void {
    if (this.#admit(piece)) this.#tags.push(piece);
  }

  refusal(piece: unknown): void {
    if (piece) this.reply.refused = true;
    this.text(piece);
  }

  reasoning(piece: unknown): void {
    if (this.#admit(piece)) this.#add('reasoning', piece);
  }

  /**
   * Counts output that the caller stores, such as a call's arguments, and returns it. Returns '' for anything but a
   * string.
   */
  progress(piece: unknown): string {
    if (!this.#admit(piece)) return '';
    this.#listener.progress(piece);
    return piece;
  }

  /** Counts opaque data that the caller keeps. It shows that the stream is alive, but it is not output. */
  keep<Data>(data: Data): Data {
    this.#admit(JSON.stringify(data));
    this.#listener.alive();
    return data;
  }

  call(id: unknown, name: unknown, args?: unknown): ToolCall {
    const call = {
      id: this.#admit(id) ? id : '',
      name: this.progress(name),
      arguments: this.progress(argumentsText(args)),
    };
    if (this.reply.toolCalls.push(call) > MAX_CALLS) throw tooLarge(`${MAX_CALLS} tool calls`);
    return call;
  }

  /** Some servers send `{}` as a placeholder, before the real arguments or after them. */
  addArguments(call: ToolCall, piece: unknown): void {
    if (piece === '{}' && isWholeObject(call.arguments)) return;
    const more = this.progress(piece);
    call.arguments = call.arguments === '{}' && more.trim() ? more : call.arguments + more;
  }

  meter(usage: Metered | undefined): void {
    if (!usage) return;
    this.reply.usage = usage;
    this.#listener.metered(usage);
  }

  /** Stores data that must be sent back to the provider with this reply. */
  attach(providerData: Json): void {
    const excess = excessOf(JSON.stringify(providerData));
    if (excess) throw new ModelError('reply_too_large', `The provider's data in the reply is ${excess}.`);
    this.reply.providerData = providerData;
  }

  restart(): void {
    this.reply = blankReply();
    this.whole = false;
    this.#tags = this.#newTags();
    this.#listener.restart();
  }

  /** The reply, once nothing more will come. */
  end(): Reply {
    this.#tags.end();
    return this.reply;
  }

  finish(reason: unknown): void {
    this.whole = true;
    if (typeof reason === 'string' && reason) this.reply.stopReason = reason;
    if (reason === 'refusal') this.reply.refused = true;
  }

  close(): void {
    this.whole = true;
    this.closed = true;
  }

  #newTags(): ThinkTags {
    return new ThinkTags({
      text: (piece) => this.#add('text', piece),
      reasoning: (piece) => this.#add('reasoning', piece),
    });
  }

  #add(part: 'text' | 'reasoning', piece: string): void {
    this.reply[part] += piece;
    this.#listener[part](piece);
  }

  #admit(piece: unknown): piece is string {
    if (typeof piece !== 'string' || piece === '') return false;
    this.#size += piece.length;
    if (this.#size > MAX_REPLY_CHARACTERS) throw tooLarge();
    return true;
  }
}
