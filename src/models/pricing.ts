import type { ModelPrice, PriceCalculation } from '@pydantic/genai-prices';
import * as check from '../core/check.js';
import type { Metered, ModelOptions } from '../core/model.js';
import type { PricingMap } from '../core/usage.js';
import { cached } from './memo.js';

/** In dollars. */
export interface Price {
  cost(tokens: Metered): number;
  /** The most that a call of this size can cost, whatever is cached and whenever it ends. */
  worst(inputTokens: number, outputTokens: number): number;
}

type PricedModel = Pick<ModelOptions, 'name' | 'baseURL' | 'params'>;

const MILLION = 1e6;
/** Some prices change with the hour, so the one in force is looked up again this often. */
const FRESH_MS = 60_000;

export const checkPricingMap: check.Check = check.mapOf(
  check.shape({ inputPerM: check.amount, outputPerM: check.amount, cachedInputPerM: check.amount }, [
    'inputPerM',
    'outputPerM',
  ]),
);

/** The rate of the tier that a request of this size falls in. */
function rateAt(rate: ModelPrice[string], inputTokens: number): number | undefined {
  if (typeof rate !== 'object') return rate;
  return rate.tiers.findLast(({ start }) => inputTokens > start)?.price ?? rate.base;
}

/** The highest of the rates for a request of this size or less. */
function highest(rates: ModelPrice[string][], inputTokens: number): number {
  const reachable = rates.flatMap((rate = 0) =>
    typeof rate === 'number'
      ? rate
      : [rate.base, ...rate.tiers.map((tier) => (inputTokens > tier.start ? tier.price : 0))],
  );
  return Math.max(...reachable);
}

function priceFrom(inForce: () => ModelPrice, possible: ModelPrice[]): Price {
  const inputRates = possible.flatMap((rates) => [rates.input_mtok, rates.cache_read_mtok, rates.cache_write_mtok]);
  const outputRates = possible.map((rates) => rates.output_mtok);
  const fees = possible.map((rates) => rates.requests_kcount);
  return {
    cost({ inputTokens, outputTokens, cachedInputTokens, cacheWriteTokens = 0 }) {
      const rates = inForce();
      const rate = (key: string) => rateAt(rates[key], inputTokens);
      const input = rate('input_mtok') ?? 0;
      const perMillion =
        Math.max(0, inputTokens - cachedInputTokens - cacheWriteTokens) * input +
        cachedInputTokens * (rate('cache_read_mtok') ?? input) +
        cacheWriteTokens * (rate('cache_write_mtok') ?? input) +
        outputTokens * (rate('output_mtok') ?? 0);
      return perMillion / MILLION + (rate('requests_kcount') ?? 0) / 1000;
    },
    worst: (inputTokens, outputTokens) =>
      (inputTokens * highest(inputRates, inputTokens) + outputTokens * highest(outputRates, inputTokens)) / MILLION +
      highest(fees, inputTokens) / 1000,
  };
}

async function lookUp({ name, baseURL, params }: PricedModel): Promise<Price | undefined> {
  const { calcPrice } = await import('@pydantic/genai-prices');
  const priceContext = typeof params?.service_tier === 'string' ? { service_tier: params.service_tier } : undefined;
  // A server that the table does not know may be a gateway, so the name alone is tried next.
  const find = () =>
    calcPrice({}, name, { providerApiUrl: baseURL, priceContext }) ?? calcPrice({}, name, { priceContext });
  const found = find();
  if (!found) return undefined;

  let rates = found.model_price;
  let foundAt = Date.now();
  const inForce = () => {
    if (Date.now() - foundAt > FRESH_MS) [rates, foundAt] = [find()?.model_price ?? rates, Date.now()];
    return rates;
  };
  return priceFrom(inForce, possibleRates(found));
}

/** Today's rates, those of other hours, and those announced for later. */
function possibleRates({ model: { prices }, model_price }: PriceCalculation): ModelPrice[] {
  if (!Array.isArray(prices)) return [model_price];
  const latest = prices.findLastIndex(
    ({ constraint }) => constraint?.type === 'start_date' && Date.parse(constraint.start_date) <= Date.now(),
  );
  return [model_price, ...prices.slice(Math.max(0, latest)).map((entry) => entry.prices)];
}

const lookups = new Map<string, Promise<Price | undefined>>();

/** The user's price for the model, or else the published one. The table of those is loaded only when it is needed. */
export async function priceOf(model: PricedModel, pricingMap: PricingMap = {}): Promise<Price | undefined> {
  const own = Object.hasOwn(pricingMap, model.name) ? pricingMap[model.name] : undefined;
  if (!own) return cached(lookups, `${model.name} ${model.baseURL} ${model.params?.service_tier}`, () => lookUp(model));
  const rates = { input_mtok: own.inputPerM, output_mtok: own.outputPerM, cache_read_mtok: own.cachedInputPerM };
  return priceFrom(() => rates, [rates]);
}
