import type { Json, ToolCall } from '../../core/messages.js';
import { argumentsText, type Draft, isWholeObject } from '../draft.js';
import type { Decoder } from '../protocol.js';
import { stopKindOf } from '../providers/stop-reasons.js';
import { readUsage } from '../usage.js';

type Detail = Record<string, Json>;

export type ChatData = {
  /** The model sent `reasoning_content`, so it wants that back. */
  echo?: true;
  /** OpenRouter's. */
  reasoningDetails?: Detail[];
  /** The `extra_content` of the message and of each call, which holds Gemini's thought signature. */
  extra?: Json;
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
  function_call?: unknown;
  audio?: unknown;
  extra_content?: Json;
}

interface Chunk {
  choices?: { delta?: Delta; message?: Delta; finish_reason?: string; usage?: unknown; error?: unknown }[];
  usage?: unknown;
  x_groq?: { usage?: unknown; error?: unknown };
  error?: unknown;
  object?: string;
  service_tier?: string;
}

export class ChatDecoder implements Decoder<Chunk, Chunk> {
  readonly #draft: Draft;
  readonly #byIndex = new Map<number, ToolCall>();
  #data: ChatData | undefined;
  #serviceTier: string | undefined;

  constructor(draft: Draft) {
    this.#draft = draft;
  }

  event(chunk: Chunk): unknown {
    const choice = chunk.choices?.[0];
    const usage = chunk.usage ?? choice?.usage ?? chunk.x_groq?.usage;
    this.#serviceTier = chunk.service_tier ?? this.#serviceTier;
    if (usage) this.#draft.meter(readUsage(usage, this.#serviceTier));
    const error = chunk.error || choice?.error || chunk.x_groq?.error || (chunk.object === 'error' && chunk);
    if (error) return error;
    const delta = choice?.delta ?? choice?.message;
    if (delta) this.#delta(delta);
    const reason = choice?.finish_reason;
    if (!reason) return;
    // A second finish must not hide that the first was a cut or a filter.
    if ((stopKindOf(this.#draft.reply.stopReason) ?? 'calls') === 'calls') this.#draft.finish(reason);
    if (stopKindOf(reason) === 'broken') return { message: `the reply ended with the finish reason ${reason}` };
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

  #delta(delta: Delta): void {
    const draft = this.#draft;
    if (typeof delta.reasoning_content === 'string') this.#kept().echo = true;
    draft.reasoning(delta.reasoning_content || delta.reasoning);
    if (delta.reasoning_details) for (const detail of delta.reasoning_details) this.#detail(detail);
    if (Array.isArray(delta.content)) for (const part of delta.content) this.#part(part);
    else draft.text(delta.content);
    draft.refusal(delta.refusal);
    if (delta.function_call || delta.audio) draft.hasOtherOutput = true;
    if (delta.extra_content) this.#kept().extra = draft.keep(delta.extra_content);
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
      if (args !== call.arguments || !isWholeObject(args)) draft.addArguments(call, args);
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

/** Whether a fragment with a name starts a call, though its index, or its lack of one, points to `call`. */
function isAnother(call: ToolCall, id: string | undefined, name: string, args: string): boolean {
  if (id && call.id && id !== call.id) return true;
  if (call.name && name !== call.name) return true;
  const repeatsOrFills = id && (args === call.arguments || args === '{}' || call.arguments === '{}');
  return args.trimStart().startsWith('{') && isWholeObject(call.arguments) && !repeatsOrFills;
}
