import type { ToolCall } from '../core/messages.js';
import type { Metered, Reply, ReplyListener } from '../core/model.js';
import { tokensOf } from '../core/usage.js';
import { ModelError } from './errors.js';

/** Many times what any model writes in one reply. */
export const MAX_REPLY_CHARACTERS = 16 * 1024 * 1024;
const MAX_CALLS = 4096;

export function tooLarge(limit = `${MAX_REPLY_CHARACTERS} characters`): ModelError {
  return new ModelError('reply_too_large', `The model's reply went over the limit of ${limit}.`);
}

/** A count from a server, or 0 if it is missing or senseless. */
export function count(value: unknown): number {
  return typeof value === 'number' && value > 0 && value <= Number.MAX_SAFE_INTEGER ? Math.ceil(value) : 0;
}

/** Arguments as JSON text, which some servers send already parsed. */
export function argumentsText(value: unknown): string {
  return typeof value === 'string' ? value : value == null ? '' : JSON.stringify(value);
}

/** A reply as it arrives, whatever the API. Pieces are taken as `unknown`, since a server may send anything. */
export class Draft {
  readonly reply: Reply = { text: '', reasoning: '', toolCalls: [], stopReason: null, refused: false };
  /** The provider has said that the reply is whole. Usage, or an error, may still follow. */
  whole = false;
  /** Nothing can follow. */
  closed = false;
  readonly #listener: ReplyListener;
  #size = 0;

  constructor(listener: ReplyListener) {
    this.#listener = listener;
  }

  text(piece: unknown): void {
    if (!this.#admit(piece)) return;
    this.reply.text += piece;
    this.#listener.text(piece);
  }

  refusal(piece: unknown): void {
    if (piece) this.reply.refused = true;
    this.text(piece);
  }

  reasoning(piece: unknown): void {
    if (!this.#admit(piece)) return;
    this.reply.reasoning += piece;
    this.#listener.reasoning(piece);
  }

  /** Counts something of substance that the caller keeps, and gives it back as text. */
  progress(piece: unknown): string {
    if (!this.#admit(piece)) return '';
    this.#listener.progress(piece.length);
    return piece;
  }

  /** Counts opaque data that the caller keeps. It shows that the stream is alive, but it is not output. */
  keep<Data>(data: Data): Data {
    this.#admit(JSON.stringify(data));
    this.#listener.progress(0);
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

  /** No real call uses no tokens, so a report of none is a server's placeholder. */
  meter({ cacheWriteTokens, ...usage }: Metered): void {
    if (tokensOf(usage) === 0) return;
    usage.cachedInputTokens = Math.min(usage.cachedInputTokens, usage.inputTokens);
    const written = Math.min(cacheWriteTokens ?? 0, usage.inputTokens - usage.cachedInputTokens);
    this.reply.usage = written > 0 ? { ...usage, cacheWriteTokens: written } : usage;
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

  #admit(piece: unknown): piece is string {
    if (typeof piece !== 'string' || piece === '') return false;
    this.#size += piece.length;
    if (this.#size > MAX_REPLY_CHARACTERS) throw tooLarge();
    return true;
  }
}
