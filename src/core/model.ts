import type { Json, Message, ToolCall } from './messages.js';
import type { Tokens } from './usage.js';

export interface ModelOptions {
  name: string;
  /** Defaults to `OPENAI_BASE_URL`, or `ANTHROPIC_BASE_URL` for that API. */
  baseURL?: string;
  /** Defaults to `OPENAI_API_KEY`, or `ANTHROPIC_API_KEY` for that API. */
  apiKey?: string;
  api?: 'chat' | 'responses' | 'anthropic';
  maxOutputTokens?: number;
  /** With this set, the conversation is summarised before it overflows rather than after. */
  contextWindow?: number;
  headers?: Record<string, string>;
  /** Further fields for the request body, such as `temperature`. */
  params?: Record<string, unknown>;
}

/** Model options with the environment's defaults filled in. */
export type Model = ModelOptions & Required<Pick<ModelOptions, 'baseURL' | 'api'>>;

/** A tool as the model sees it. */
export interface ToolSpec {
  name: string;
  description: string;
  /** JSON Schema. */
  parameters: Record<string, unknown>;
}

export interface ModelRequest {
  /** The system prompt, if there is one, comes first. */
  messages: readonly Message[];
  tools: readonly ToolSpec[];
  /** Under a budget this is always set, and the budget holds only if the model obeys it. */
  maxOutputTokens?: number;
  streaming: boolean;
}

/** Tokens as a provider meters them. */
export interface Metered extends Tokens {
  /** The part of `inputTokens` that was written to a cache, which may cost more. */
  cacheWriteTokens?: number;
}

/** A whole reply. */
export interface Reply {
  /** A refusal's words are here too. */
  text: string;
  reasoning: string;
  /** Ids are as given, so perhaps empty or repeated. Empty arguments are left empty. */
  toolCalls: ToolCall[];
  /** In the provider's own spelling; null if none came. */
  stopReason: string | null;
  /** The provider flagged the reply as a refusal. */
  refused: boolean;
  usage?: Metered;
  providerData?: Json;
}

/** Hears a reply as it arrives. Its methods do not throw. */
export interface ReplyListener {
  text(piece: string): void;
  reasoning(piece: string): void;
  /** Anything else of substance, such as a piece of a call's arguments. Pings and empty chunks are not. */
  progress(characters: number): void;
}

export type AdapterPart =
  | { type: 'text'; text: string }
  | { type: 'reasoning'; text: string }
  | { type: 'tool-call'; id?: string; name: string; arguments?: string | Record<string, unknown> }
  | { type: 'usage'; inputTokens: number; outputTokens: number; cachedInputTokens?: number }
  | { type: 'finish'; reason?: string };

/** A model of the user's own. It runs on the main thread. An error with a `status` is treated as that HTTP status. */
export interface Adapter {
  /** Names the model in `pricingMap` and the ledger. Defaults to `'adapter'`. */
  name?: string;
  maxOutputTokens?: number;
  contextWindow?: number;
  stream(request: ModelRequest & { signal: AbortSignal }): AsyncIterable<AdapterPart>;
}
