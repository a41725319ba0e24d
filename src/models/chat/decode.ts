import { isRecord } from '../../core/check.js';
import type { Json, ToolCall } from '../../core/messages.js';
import { parseJson } from '../../core/text.js';
import { argumentsText, count, type Draft } from '../draft.js';
import type { Decoder } from '../protocol.js';

type Detail = Record<string, Json>;

export type ChatData = {
  /** The model sent `reasoning_content`, so it wants that back. */
  echo?: true;
  /** OpenRouter's. */
  reasoningDetails?: Detail[];
  /** Each call's `extra_content`, which holds Gemini's thought signature. */
  callExtras?: Json[];
};

// What compatible servers send, which is looser than the types in the openai package.
interface Part {
  type?: string;
  text?: string;
  thinking?: Part[] | string;
}

interface Fragment {
  index?: number;
  id?: string;
  function?: { name?: string; arguments?: unknown };
  extra_content?: Json;
}

interface Delta {
  content?: string | Part[];
  refusal?: string;
  reasoning?: string;
  reasoning_content?: string;
  reasoning_details?: Detail[];
  tool_calls?: Fragment[];
}

interface Usage {
  prompt_tokens?: number;
  completion_tokens?: number;
  total_tokens?: number;
  cached_tokens?: number;
  prompt_cache_hit_tokens?: number;
  prompt_tokens_details?: { cached_tokens?: number; cache_write_tokens?: number };
}

interface Chunk {
  choices?: { delta?: Delta; message?: Delta; finish_reason?: string; usage?: Usage; error?: unknown }[];
  usage?: Usage;
  x_groq?: { usage?: Usage; error?: unknown };
  error?: unknown;
  object?: string;
}

const FAILED_FINISHES = ['error', 'insufficient_system_resource', 'network_error', 'abort'];

export class ChatDecoder implements Decoder<Chunk, Chunk> {
  readonly #draft: Draft;
  readonly #byIndex = new Map<number, ToolCall>();
  #data: ChatData | undefined;

  constructor(draft: Draft) {
    this.#draft = draft;
  }

  event(chunk: Chunk): unknown {
    const choice = chunk.choices?.[0];
    const usage = chunk.usage ?? choice?.usage ?? chunk.x_groq?.usage;
    if (usage) this.#meter(usage);
    const error = chunk.error || choice?.error || chunk.x_groq?.error || (chunk.object === 'error' && chunk);
    if (error) return error;
    const delta = choice?.delta ?? choice?.message;
    if (delta) this.#delta(delta);
    const reason = choice?.finish_reason;
    if (!reason) return;
    if (FAILED_FINISHES.includes(reason)) return { message: `the reply ended with the finish reason ${reason}` };
    // A second finish must not hide that the first was a cut.
    if (this.#draft.reply.stopReason !== 'length') this.#draft.finish(reason);
  }

  body(body: Chunk): unknown {
    const message = body.choices?.[0]?.message;
    for (const [index, call] of (message?.tool_calls ?? []).entries()) call.index = index;
    const error = this.event(body);
    if (error || !message) return error || body;
    this.#draft.close();
  }

  providerData(): ChatData | undefined {
    return this.#data;
  }

  #meter(usage: Usage): void {
    const inputTokens = count(usage.prompt_tokens);
    const details = usage.prompt_tokens_details;
    this.#draft.meter({
      inputTokens,
      // xAI and Gemini bill reasoning, but count it only in the total.
      outputTokens: Math.max(count(usage.completion_tokens), count(usage.total_tokens) - inputTokens),
      cachedInputTokens: count(details?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? usage.cached_tokens),
      cacheWriteTokens: count(details?.cache_write_tokens),
    });
  }

  #delta(delta: Delta): void {
    const draft = this.#draft;
    if (typeof delta.reasoning_content === 'string') this.#kept().echo = true;
    draft.reasoning(delta.reasoning_content || delta.reasoning);
    if (delta.reasoning_details) for (const detail of delta.reasoning_details) this.#detail(detail);
    if (Array.isArray(delta.content)) for (const part of delta.content) this.#part(part);
    else draft.text(delta.content);
    draft.refusal(delta.refusal);
    delta.tool_calls?.forEach(this.#fragment, this);
  }

  #part({ text, thinking }: Part): void {
    this.#draft.reasoning(Array.isArray(thinking) ? thinking.map((part) => part.text ?? '').join('') : thinking);
    this.#draft.text(text);
  }

  /** Fragments of a text or a summary join into one detail, which its signature ends. */
  #detail(fragment: Detail): void {
    const data = this.#kept();
    data.reasoningDetails ??= [];
    const last = data.reasoningDetails.at(-1);
    const field = fragment.type === 'reasoning.summary' ? 'summary' : 'text';
    const continues = last && last.type === fragment.type && last.index === fragment.index && !last.signature;
    this.#draft.keep(continues ? [fragment[field], fragment.signature, fragment.data] : fragment);
    if (!continues || fragment.data) data.reasoningDetails.push(fragment);
    else Object.assign(last, fragment, { [field]: `${last[field] ?? ''}${fragment[field] ?? ''}` });
  }

  #fragment(fragment: Fragment, position: number): void {
    const draft = this.#draft;
    const { index, id } = fragment;
    const name = fragment.function?.name;
    const args = argumentsText(fragment.function?.arguments);
    const calls = draft.reply.toolCalls;
    const latest =
      typeof index === 'number' ? this.#byIndex.get(index) : position > 0 && name ? undefined : calls.at(-1);
    let call = latest && id && latest.id !== id ? (calls.findLast((other) => other.id === id) ?? latest) : latest;

    if (!call || (name && isAnother(call, id, name, args))) {
      if (!id && !name && !args) return;
      call = draft.call(id, name, args);
    } else {
      if (typeof id === 'string') call.id ||= id;
      call.name ||= draft.progress(name);
      // Some servers close a call by sending all of it again.
      if (args !== call.arguments || !isWhole(args)) call.arguments += draft.progress(args);
    }
    if (typeof index === 'number') this.#byIndex.set(index, call);
    if (fragment.extra_content) {
      const data = this.#kept();
      const extra = draft.keep(fragment.extra_content);
      data.callExtras = calls.map((other, at) => (other === call ? extra : (data.callExtras?.[at] ?? null)));
    }
  }

  #kept(): ChatData {
    this.#data ??= {};
    return this.#data;
  }
}

function isWhole(args: string): boolean {
  return isRecord(parseJson(args));
}

/** Whether a fragment with a name starts a call, though its index, or its lack of one, points to `call`. */
function isAnother(call: ToolCall, id: string | undefined, name: string, args: string): boolean {
  if (id && call.id && id !== call.id) return true;
  if (call.name && name !== call.name) return true;
  return args.trimStart().startsWith('{') && isWhole(call.arguments) && !(id && args === call.arguments);
}
