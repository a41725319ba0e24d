import type { IncomingHttpHeaders } from 'node:http';
import type { Awaitable } from '../core/async.js';

/** A message as Chat Completions carries it. */
export interface WireMessage {
  role: string;
  content?: string | null | { type: string; text?: string; image_url?: { url: string } }[];
  tool_calls?: { id: string; type: string; function: { name: string; arguments: string } }[];
  tool_call_id?: string;
  [field: string]: unknown;
}

export interface ScriptedRequest {
  path: string;
  body: Record<string, unknown>;
  headers: IncomingHttpHeaders;
  messages: WireMessage[];
  /** The names of the tools on offer. */
  tools: string[];
  /** The system prompt, or an empty string. */
  system: string;
  /** The text of the last user message. */
  prompt: string;
  /** How many assistant messages follow the last user message. */
  round: number;
  last: WireMessage;
  /** Aborts if the connection closes before the reply is whole. */
  readonly signal: AbortSignal;
}

export interface ScriptedReply {
  /** A string is streamed word by word, an array as exactly those pieces. */
  text?: string | string[];
  reasoning?: string | string[];
  refusal?: string;
  /** A string for `args` is sent as it is, valid or not. */
  toolCalls?: { name: string; args?: object | string; id?: string }[];
  finishReason?: string;
  /** Left out, four characters count as a token. `null` reports none. */
  usage?: { inputTokens: number; outputTokens: number; cachedInputTokens?: number } | null;
  /** The wait before the first byte. */
  latencyMs?: number;
  /** The wait between pieces. */
  pieceMs?: number;
  /** Awaited before each piece of `text` or `raw`. */
  beforePiece?: (index: number) => unknown;
  error?: { status: number; message?: string; code?: string; type?: string; headers?: Record<string, string> };
  /** In place of the finish: `true` drops the socket, `'close'` ends the response cleanly. */
  cut?: true | 'close';
  /** In place of the finish: `true` goes silent, `'ping'` sends only empty chunks. */
  stall?: true | 'ping';
  /** The response body, written as it is. With `error`, that gives the status and headers. */
  raw?: (string | Uint8Array)[];
}

/** Replies to use in order, or a function that answers each request. */
export type Script =
  readonly (string | ScriptedReply)[] | ((request: ScriptedRequest) => Awaitable<string | ScriptedReply>);

export interface ScriptedServerOptions {
  /** A request of more tokens than this gets a 400 with the code `context_length_exceeded`. */
  contextWindow?: number;
  /** `false` leaves `requests` empty, so that a long run's memory stays flat. */
  record?: boolean;
  /** How many requests are answered at once. The rest wait their turn, as at a real server that is full. */
  slots?: number;
  port?: number;
}

export interface ScriptedServer {
  /** The base URL, which ends in `/v1`. */
  url: string;
  /** Ready to be an engine's `model`. */
  model: { name: string; baseURL: string; apiKey: string };
  /** Every valid request, in order of arrival. */
  requests: ScriptedRequest[];
  /** Requests that were invalid, or that the script had no reply for. */
  rejected: { reason: string; body: unknown }[];
  /** Throws if a request was rejected or a listed reply went unused. */
  assertDone(): void;
  /** Drops every connection and stops. Until then the server keeps the process alive. */
  close(): Promise<void>;
}
