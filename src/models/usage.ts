// Reads what a provider says that a call used, in any provider's spelling.
import { isRecord } from '../core/check.js';
import type { Metered } from '../core/model.js';

type Fields = Record<string, unknown>;

/** xAI counts cost in ten-billionths of a dollar. */
const TICKS_PER_USD = 1e10;

const fields = (value: unknown): Fields => (isRecord(value) ? value : {});
const word = (value: unknown) => (typeof value === 'string' ? value : undefined);
const dollars = (value: unknown) => (Number.isFinite(value) && Number(value) >= 0 ? Number(value) : undefined);

/** The first of these that is a real count, or 0. */
function count(...values: unknown[]): number {
  const found = values.find((value) => typeof value === 'number' && value > 0 && value <= Number.MAX_SAFE_INTEGER);
  return Math.ceil(Number(found ?? 0));
}

function tokensIn(usage: Fields): Metered {
  const details = fields(usage.prompt_tokens_details ?? usage.input_tokens_details);
  const read = count(usage.cache_read_input_tokens);
  const written = count(usage.cache_creation_input_tokens);
  const total = count(usage.total_tokens);
  // Anthropic counts cached tokens beside the input, and Gemini counts thoughts beside the output.
  const output = count(usage.completion_tokens, usage.output_tokens, usage.outputTokens, usage.candidatesTokenCount);
  const inputTokens =
    count(usage.prompt_tokens, usage.inputTokens, usage.promptTokenCount, count(usage.input_tokens) + read + written) ||
    (output > 0 ? count(total - output) : 0);
  // xAI and Gemini bill reasoning that only the total shows.
  const unlisted = inputTokens > 0 ? count(total - inputTokens - output) : 0;
  const cached = count(
    details.cached_tokens,
    usage.prompt_cache_hit_tokens,
    usage.cached_tokens,
    usage.cachedInputTokens,
    usage.cachedContentTokenCount,
    read,
  );
  const cachedInputTokens = Math.min(cached, inputTokens);
  const cacheWriteTokens = Math.min(count(details.cache_write_tokens, written), inputTokens - cachedInputTokens);
  const longCacheWriteTokens = Math.min(
    count(fields(usage.cache_creation).ephemeral_1h_input_tokens),
    cacheWriteTokens,
  );
  const outputTokens = output + unlisted + count(usage.thoughtsTokenCount);
  return { inputTokens, outputTokens, cachedInputTokens, cacheWriteTokens, longCacheWriteTokens, unlisted };
}

/** OpenRouter's `cost` leaves out what the user's own key was charged. Perplexity's is an object. */
function costIn({ cost, is_byok, cost_details, cost_in_usd_ticks }: Fields): number | undefined {
  const ticks = dollars(cost_in_usd_ticks);
  if (ticks !== undefined) return ticks / TICKS_PER_USD;
  const charged = dollars(isRecord(cost) ? cost.total_cost : cost);
  const upstream = is_byok ? dollars(fields(cost_details).upstream_inference_cost) : 0;
  return charged === undefined || upstream === undefined ? undefined : charged + upstream;
}

/**
 * `serviceTier` is for the APIs that give it beside the usage. Returns `undefined` for a placeholder that counts no
 * tokens.
 */
export function readUsage(value: unknown, serviceTier?: unknown): Metered | undefined {
  const usage = fields(value);
  const metered = tokensIn(usage);
  const iterations = Array.isArray(usage.iterations) ? usage.iterations.map(fields) : [];
  // Anthropic's totals count its `message` iterations, and leave out others, such as a compaction.
  for (const iteration of iterations.filter(({ type }) => type !== 'message' && type !== 'fallback_message')) {
    metered.contextTokens ??= metered.inputTokens;
    for (const [name, tokens] of Object.entries(tokensIn(iteration)) as ['inputTokens', number][]) {
      metered[name] += tokens;
    }
  }
  if (metered.inputTokens + metered.outputTokens === 0) return undefined;
  metered.webSearches = count(fields(usage.server_tool_use).web_search_requests);
  metered.costUsd = costIn(usage);
  metered.service = {
    tier: word(serviceTier ?? usage.service_tier),
    speed: word(usage.speed),
    region: word(usage.inference_geo),
  };
  return metered;
}
