// What an SDK's request to a model may cost, and the changes that make it keep to that.
import { isRecord } from '../core/check.js';
import type { Model } from '../core/model.js';
import { parseJson } from '../core/text.js';
import { dialectOf } from '../models/providers/dialects.js';
import { CHARACTERS_PER_TOKEN, IMAGE_BOUND, REQUEST_FRAME, TOOLS_PREAMBLE } from '../models/tokens.js';
import type { Terms } from '../task/bill.js';
import type { TracedRequest } from '../tracing/types.js';
import { type Asked, askedIn } from './asked.js';

export interface InstrumentOptions {
  /** Under a budget, the output limit sent with a request that has none. */
  maxOutputTokens?: number;
  /** Under a budget, the most input that a request may use when its body does not show that. */
  maxInputTokens?: number;
}

type Body = Record<string, unknown>;

export interface ModelCall {
  api: Model['api'];
  label: string;
  terms: Terms;
  traced: TracedRequest;
  /** With these keys hidden. */
  asked(keys: string[]): Asked;
  /** Usage was asked for on the caller's behalf, so the chunk that carries it is not theirs to see. */
  hidesUsage: boolean;
  /** The body to send. `limit` is an output limit that a budget needs. */
  body(limit: number | undefined): string;
}

/** Returns `undefined` for a path that is not a model's. */
export const endpointOf = (path: string) =>
  /\/(chat\/completions|completions|responses|embeddings|v1\/messages)(\?|$)/.exec(path)?.[1];

/** Endpoints that cost nothing. Any other may cost money, so an endpoint that is new counts as paid. */
export const isFree = (path: string) =>
  /^(\/v1)?\/(files|uploads|moderations|conversations)\b|\/(count_tokens|input_tokens|cancel)(\?|$)/.test(path);

const IMAGES = new Set<unknown>(['image', 'image_url', 'input_image']);
const UNSEEN_PARTS = new Set<unknown>(['file', 'input_file', 'document', 'item_reference', 'container_upload']);
const UNSEEN_FIELDS = ['previous_response_id', 'conversation', 'web_search_options', 'mcp_servers'];
const OWN_TOOLS = new Set<unknown>([undefined, null, 'function', 'custom']);

function partsOf(value: unknown): Body[] {
  if (Array.isArray(value)) return value.flatMap(partsOf);
  return isRecord(value) ? [value, ...partsOf(value.content), ...partsOf(value.output)] : [];
}

/** No token is shorter than a byte, so the body's size bounds all the input that is in it. */
function inputLimit(text: string, body: Body, declared: number | undefined): number | string {
  const parts = partsOf(body.messages ?? body.input);
  const tools = partsOf(body.tools);
  const unseen =
    UNSEEN_FIELDS.find((field) => body[field]) ??
    (isRecord(body.prompt) ? 'prompt' : undefined) ??
    parts.find((part) => UNSEEN_PARTS.has(part.type))?.type ??
    tools.find((tool) => !OWN_TOOLS.has(tool.type))?.type;
  if (unseen) return declared ?? `its ${unseen} adds input of unknown size, so give instrument() a maxInputTokens`;

  const images = parts.filter((part) => IMAGES.has(part.type));
  const imageBytes = images.reduce((sum, image) => sum + JSON.stringify(image).length, 0);
  const framing = REQUEST_FRAME + (tools.length > 0 ? TOOLS_PREAMBLE : 0);
  return Buffer.byteLength(text) - imageBytes + images.length * IMAGE_BOUND + framing;
}

/** Returns `undefined` for a request that is not a call to a model. */
export function readRequest(url: URL, text: string, options: InstrumentOptions): ModelCall | undefined {
  const endpoint = endpointOf(url.pathname);
  const body = endpoint && parseJson(text);
  if (!endpoint || !isRecord(body)) return undefined;

  const model = typeof body.model === 'string' ? body.model : undefined;
  const asked = body.max_completion_tokens ?? body.max_output_tokens ?? body.max_tokens;
  // Some servers take a negative limit for none.
  const own = endpoint === 'embeddings' ? 0 : typeof asked === 'number' && asked >= 0 ? asked : undefined;
  const baseURL = url.origin + url.pathname.slice(0, -endpoint.length - 1);
  const dialect = endpoint === 'chat/completions' ? dialectOf({ api: 'chat', name: model ?? '', baseURL }) : {};
  const chatField = dialect.maxCompletionTokens ? 'max_completion_tokens' : 'max_tokens';
  const limitField = endpoint === 'responses' ? 'max_output_tokens' : chatField;
  const prompts = endpoint === 'completions' && Array.isArray(body.prompt) ? body.prompt.length : 1;
  const replies = prompts * Math.max(Number(body.n) || 1, Number(body.best_of) || 1);
  const streamOptions = isRecord(body.stream_options) ? body.stream_options : {};
  const mustAskUsage = endpoint.endsWith('completions') && body.stream === true && !dialect.noStreamOptions;
  const hidesUsage = mustAskUsage && streamOptions.include_usage === undefined;
  const label = model ?? endpoint;
  const { service_tier, speed, inference_geo } = body;
  let budgeted = false;
  const api = endpoint === 'v1/messages' ? 'anthropic' : endpoint === 'responses' ? endpoint : 'chat';
  return {
    api,
    label,
    traced: { model: { api, baseURL }, endpoint, body },
    terms: {
      label,
      model: model === undefined ? undefined : { name: model, baseURL, params: { service_tier, speed, inference_geo } },
      likelyInputTokens: Math.ceil(text.length / CHARACTERS_PER_TOKEN),
      unseen: true,
      bounds() {
        budgeted = true;
        const inputTokens = inputLimit(text, body, options.maxInputTokens);
        if (typeof inputTokens === 'string') return inputTokens;
        return { inputTokens, outputTokens: own ?? options.maxOutputTokens, fixed: own !== undefined, replies };
      },
    },
    asked: (keys) => askedIn(body, keys),
    hidesUsage,
    body(limit = budgeted ? options.maxOutputTokens : undefined) {
      const added = {
        ...(hidesUsage && { stream_options: { ...streamOptions, include_usage: true } }),
        ...(limit !== undefined && own === undefined && { [limitField]: limit }),
      };
      return Object.keys(added).length > 0 ? JSON.stringify({ ...body, ...added }) : text;
    },
  };
}
