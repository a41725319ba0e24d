import type { Json, Message, ToolCall } from './messages.js';
import type { Tokens } from './usage.js';

/** A client from the openai package or from Anthropic's, such as an `AzureOpenAI`. */
export interface ModelClient {
  baseURL: string;
  post(path: string): unknown;
}

export interface ModelOptions {
  name: string;
  /** Sends the requests, in place of `baseURL`, `apiKey` and `headers`. Its own retries are not used. */
  client?: ModelClient;
  /** Defaults to `OPENAI_BASE_URL`, or `ANTHROPIC_BASE_URL` for that API. */
  baseURL?: string;
  /**
   * Defaults to `OPENAI_API_KEY`, or `ANTHROPIC_API_KEY` for that API, but only for the server that the default
   * `baseURL` points to.
   */
  apiKey?: string;
  /** Defaults to `'chat'`, except for the models at OpenAI's own URL that need `'responses'`. */
  api?: 'chat' | 'responses' | 'anthropic';
  maxOutputTokens?: number;
  /**
   * In tokens. If it is known, the conversation is summarised before it overflows. If omitted, a local server is asked
   * for it.
   */
  contextWindow?: number;
  headers?: Record<string, string>;
  /** Further fields for the request body, such as `temperature`. */
  params?: Record<string, unknown>;
}

/** A language model of the AI SDK, such as `anthropic('claude-sonnet-5')`. */
export interface LanguageModel {
  readonly specificationVersion: 'v3' | 'v4';
  readonly provider: string;
  readonly modelId: string;
  doStream(options: never): PromiseLike<unknown>;
  doGenerate(options: never): PromiseLike<unknown>;
}

/** An AI SDK model with settings. */
export interface LanguageModelOptions extends Pick<ModelOptions, 'maxOutputTokens' | 'contextWindow'> {
  languageModel: LanguageModel;
  /** Names the model in `pricingMap` and the ledger. Defaults to its `modelId`. */
  name?: string;
  /** The AI SDK's call settings, such as `temperature` and `providerOptions`. */
  params?: Record<string, unknown>;
}

/** A name is short for `{ name }`. The `never` keeps out an AI SDK provider, which as a function has a `name`. */
export type ModelChoice = string | (ModelOptions & { languageModel?: never }) | LanguageModel | LanguageModelOptions;

/** Whether the model must call a tool, and which. */
export type ToolChoice = 'auto' | 'required' | 'none' | { name: string };

/** Model options with the environment's defaults filled in. */
export interface Model extends ModelOptions {
  baseURL: string;
  api: NonNullable<ModelOptions['api']>;
  /** There is a `client`. Hosts get only this, since the client stays on the main thread. */
  hasClient?: true;
}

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
  /** Left out for `'auto'`. */
  toolChoice?: ToolChoice;
}

/** Tokens as a provider meters them. A count of 0 may be one that it left out. */
export interface Metered extends Tokens {
  /** The part of `inputTokens` that was written to a cache, and the part of that which is kept for an hour. */
  cacheWriteTokens?: number;
  longCacheWriteTokens?: number;
  /** The part of `outputTokens` that showed only in the provider's total. */
  unlisted?: number;
  /** The size of the request, where `inputTokens` also counts the server's own further requests. */
  contextTokens?: number;
  webSearches?: number;
  /** The provider's own figure, in dollars. */
  costUsd?: number;
  /** How the call was served, which may change its price. */
  service?: { tier?: string; speed?: string; region?: string };
}

/** A whole reply. */
export interface Reply {
  /** Includes the text of a refusal. */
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

/** Receives a reply as it arrives. Its methods do not throw. */
export interface ReplyListener {
  /** The request has begun, or ceased, to wait for a socket. */
  queued?(isQueued: boolean): void;
  text(piece: string): void;
  reasoning(piece: string): void;
  /** Other output, such as a piece of a call's arguments. */
  progress(piece: string): void;
  /** The server sent a sign of life but no output, such as a ping or a signature. An empty chunk does not count. */
  alive(): void;
  /** The usage so far. */
  metered(usage: Metered): void;
  /** The server has abandoned the reply so far, and starts again. */
  restart(): void;
}

export type AdapterPart =
  | { type: 'text'; text: string }
  | { type: 'reasoning'; text: string }
  | { type: 'tool-call'; id?: string; name: string; arguments?: string | Record<string, unknown> }
  | { type: 'usage'; inputTokens: number; outputTokens: number; cachedInputTokens?: number }
  | { type: 'finish'; reason?: string };

/** A custom model backend. It runs on the main thread. An error with a `status` is treated as that HTTP status. */
export interface Adapter {
  /** Names the model in `pricingMap` and the ledger. Defaults to `'adapter'`. */
  name?: string;
  maxOutputTokens?: number;
  contextWindow?: number;
  stream(request: ModelRequest & { signal: AbortSignal }): AsyncIterable<AdapterPart>;
}
