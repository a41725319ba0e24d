// How servers differ in the requests that they take: what is known in advance, and what a rejection teaches.
import type { Model, ModelOptions } from '../../core/model.js';

/** How one server departs from the usual form of its API. Each encoder reads the flags that concern it. */
export interface Dialect {
  noStreamOptions?: boolean;
  maxCompletionTokens?: boolean;
  /** Whether assistant messages carry `reasoning_content`. Left out, they do once the model has sent some. */
  reasoningContent?: boolean;
  /** A reply that only calls tools goes back with the content `""` instead of `null`. */
  emptyContent?: boolean;
  mistral?: boolean;
  /** Every first call of a reply needs a thought signature. */
  signedCalls?: boolean;
  /** The prompt is cached only as far as a `cache_control` mark. */
  cacheMarks?: boolean;
  /** The model takes this request only on the Responses API. */
  responsesOnly?: boolean;
  noEncryptedReasoning?: boolean;
  /** The server finds this conversation's signed reasoning invalid. That says nothing of other conversations. */
  staleReasoning?: boolean;
  /** The server has no strict JSON mode. */
  noJsonMode?: boolean;
  /** The most tools that one request may list. */
  maxTools?: number;
}

const OPENAI = /(^|\.)api\.openai\.com$/;

/** A row applies if its host or its model name matches. */
const CHAT_DIALECTS: { host?: RegExp; model?: RegExp; dialect: Dialect }[] = [
  // Elsewhere `max_tokens` is tried first: a server that dislikes it says so, while Ollama ignores the other name.
  { host: /(^|\.)(openai|azure)\.com$/, dialect: { maxCompletionTokens: true } },
  { host: /(^|\.)(openai|azure|groq|deepseek)\.com$/, model: /^(gpt-\d|o\d)/, dialect: { maxTools: 128 } },
  { host: /(^|\.)deepseek\.com$/, model: /^deepseek-(chat|reasoner|v\d)/, dialect: { reasoningContent: true } },
  { host: /(^|\.)mistral\.ai$/, model: /(mi|magi|mini|code|dev)stral|[mp]ixtral/i, dialect: { mistral: true } },
  // Mistral reports a stream's usage without being asked.
  { host: /(^|\.)mistral\.ai$/, dialect: { noStreamOptions: true } },
  { host: /^generativelanguage\.googleapis\.com$|aiplatform\.googleapis\.com$/, dialect: { signedCalls: true } },
  // The name that OpenRouter and other gateways give Anthropic's models.
  { model: /^~?anthropic\//, dialect: { cacheMarks: true } },
];

/** What the model's name and server tell us before any request. */
export function dialectOf({ api, name, baseURL }: Pick<Model, 'api' | 'name' | 'baseURL'>): Dialect {
  if (api !== 'chat') return {};
  const { hostname } = new URL(baseURL);
  const rows = CHAT_DIALECTS.filter(({ host, model }) => host?.test(hostname) || model?.test(name));
  return Object.assign({}, ...rows.map(({ dialect }) => dialect));
}

/** How servers say that they do not know a field, as opposed to disliking its value. */
const UNKNOWN_FIELD = /unsupported|not supported|unrecogni[sz]ed|unknown|extra.(input|field|forbidden)|not permitted/i;

/** A rejection that matches all of `says` is sent again with `change` made. The first row that matches is used. */
export const REMEDIES: Record<Model['api'], { says: RegExp[]; change: Dialect }[]> = {
  chat: [
    { says: [/v1\/responses/], change: { responsesOnly: true } },
    { says: [/max_tokens/, /max_completion_tokens/, UNKNOWN_FIELD], change: { maxCompletionTokens: true } },
    { says: [/stream_options|include_usage/], change: { noStreamOptions: true } },
    { says: [/reasoning_content/, UNKNOWN_FIELD], change: { reasoningContent: false } },
    { says: [/reasoning_content/, /missing|must be passed|required/i], change: { reasoningContent: true } },
    { says: [/role .user. after role .tool|expected last role|length of 9/i], change: { mistral: true } },
    { says: [/thought.signature/i, /missing/i], change: { signedCalls: true } },
    { says: [/signature/i, /invalid|corrupt/i], change: { staleReasoning: true } },
    { says: [/extra_content/, UNKNOWN_FIELD], change: { staleReasoning: true, signedCalls: false } },
    { says: [/cache_control/], change: { cacheMarks: false } },
    {
      says: [/\bcontent\b/i, /\bnull\b(?!\s*[,}])|\b(nil|none)(type)?\b|\bstring\b|required|missing/i],
      change: { emptyContent: true },
    },
  ],
  responses: [
    { says: [/encrypted.content|\binclude\b/i, UNKNOWN_FIELD], change: { noEncryptedReasoning: true } },
    { says: [/invalid_encrypted_content|without its required/], change: { staleReasoning: true } },
  ],
  anthropic: [{ says: [/thinking/, /signature|cannot be modified/], change: { staleReasoning: true } }],
};

/** Elsewhere a strict JSON mode constrains every reply, so that the model could call no tool. */
export function hasJsonModeBesideTools({ name, baseURL }: { name: string; baseURL?: string }): boolean {
  const isKnown = baseURL !== undefined && /(^|\.)(openai|anthropic)\.com$/.test(new URL(baseURL).hostname);
  return isKnown || /^(openai\/)?(gpt-(?!oss)|o\d)/.test(name);
}

/** A refusal in these words is of one schema, and says nothing of the server's JSON mode. */
export const BLAMES_SCHEMA = /invalid schema|schema (is )?too|recursi|nesting|conversion failed/i;

/** OpenAI's models that Chat Completions serves not at all, or not with both tools and reasoning. */
const RESPONSES_MODELS = /^gpt-(5\.([4-9]|\d\d)|[6-9])(?!.*chat)|-pro\b|codex|deep-research|^computer-use/;

/** The API for a model whose options name none. */
export function defaultApi({ name, baseURL }: Pick<Model, 'name' | 'baseURL'>): Model['api'] {
  return OPENAI.test(new URL(baseURL).hostname) && RESPONSES_MODELS.test(name) ? 'responses' : 'chat';
}

/** `params` that were written for Chat Completions, as the Responses API spells them. */
export function responsesParams(params: ModelOptions['params']): ModelOptions['params'] {
  if (!params) return params;
  const { reasoning_effort: effort, verbosity, response_format, stream_options: _, ...rest } = params;
  const { json_schema, ...format } = (response_format ?? {}) as { json_schema?: object };
  const choice = rest.tool_choice as { function?: object } | undefined;
  if (choice?.function) rest.tool_choice = { type: 'function', ...choice.function };
  if (effort) rest.reasoning = { effort, ...(rest.reasoning as object) };
  if (verbosity) rest.text = { verbosity, ...(rest.text as object) };
  if (response_format) rest.text = { format: { ...format, ...json_schema }, ...(rest.text as object) };
  return rest;
}

/** The version of Anthropic's API that its SDK asks for refuses these fields, so a request with one asks for the older. */
export const ANTHROPIC_SAMPLING = { fields: ['temperature', 'top_p', 'top_k'], version: '2023-06-01' };
