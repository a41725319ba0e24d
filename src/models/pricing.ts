import { readFile } from 'node:fs/promises';
import type { ModelPrice, PriceCalculation, Provider } from '@pydantic/genai-prices';
import * as check from '../core/check.js';
import { messageOf } from '../core/errors.js';
import type { Metered, ModelOptions } from '../core/model.js';
import type { PricingMap } from '../core/usage.js';
import { cached } from './memo.js';
import { CACHE_WRITE, isSelfHosted, surchargeOf } from './providers/models.js';

/** In dollars. */
export interface Price {
  cost(tokens: Metered): number;
  /** The most that a call of this size can cost on the service that it asks for, whatever is cached and whenever it ends. */
  worst(inputTokens: number, outputTokens: number): number;
  /** As published. */
  contextWindow?: number;
}

export type PricedModel = Pick<ModelOptions, 'name' | 'baseURL' | 'params' | 'api'> & {
  /** An AI SDK model's, such as `anthropic.messages`. */
  provider?: string;
};

type Service = NonNullable<Metered['service']>;

const MILLION = 1e6;
/** Some prices change with the hour, so the one in force is looked up again this often. */
const FRESH_MS = 60_000;

const { amount } = check;

export const checkPricingMap: check.Check = check.mapOf(
  check.shape({ inputPerM: amount, outputPerM: amount, cachedInputPerM: amount, cacheWritePerM: amount }, [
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

function serviceAskedFor({ params = {} }: PricedModel): Service {
  const [tier, speed, region] = [params.service_tier, params.speed, params.inference_geo].map((word) =>
    typeof word === 'string' ? word : undefined,
  );
  return { tier, speed, region };
}

/** `inForce` returns the current rates of a service tier, and `possible` lists all that could apply to a call. */
function priceFrom(model: PricedModel, inForce: (tier?: string) => ModelPrice, possible: ModelPrice[]): Price {
  const inputRates = possible.flatMap((rates) => [rates.input_mtok, rates.cache_read_mtok, rates.cache_write_mtok]);
  const outputRates = possible.map((rates) => rates.output_mtok);
  const fees = possible.map((rates) => rates.requests_kcount);
  const asked = serviceAskedFor(model);
  const askedSurcharge = surchargeOf(model.name, asked);
  return {
    cost(tokens) {
      const { inputTokens, outputTokens, cachedInputTokens, cacheWriteTokens = 0, longCacheWriteTokens = 0 } = tokens;
      // The service that the provider reports is the one that it bills, whatever was asked for.
      const { tier = asked.tier, speed = asked.speed, region = asked.region } = tokens.service ?? {};
      const rates = inForce(tier);
      const rate = (key: string) => rateAt(rates[key], tokens.contextTokens ?? inputTokens);
      const input = rate('input_mtok') ?? 0;
      const write = rate('cache_write_mtok') ?? input;
      const perMillion =
        Math.max(0, inputTokens - cachedInputTokens - cacheWriteTokens) * input +
        cachedInputTokens * (rate('cache_read_mtok') ?? input) +
        (cacheWriteTokens - longCacheWriteTokens) * write +
        longCacheWriteTokens * (rate('cache_write_1h_mtok') ?? write) +
        outputTokens * (rate('output_mtok') ?? 0);
      const perThousand =
        (rate('requests_kcount') ?? 0) + (tokens.webSearches ?? 0) * (rate('web_searches_kcount') ?? 0);
      const surcharge = speed || region ? surchargeOf(model.name, { speed, region }) : 1;
      return (surcharge * perMillion) / MILLION + perThousand / 1000;
    },
    worst(inputTokens, outputTokens) {
      const perMillion =
        inputTokens * highest(inputRates, inputTokens) + outputTokens * highest(outputRates, inputTokens);
      return (askedSurcharge * perMillion) / MILLION + highest(fees, inputTokens) / 1000;
    },
  };
}

const tables = new Map<string, Promise<typeof import('@pydantic/genai-prices')>>();

function refuseTable(file: string, error: unknown): never {
  return check.refuse(`The price table ${file}, which ROOKERY_PRICES names, cannot be used: ${messageOf(error)}`);
}

/** The price library, with the table in the file that `ROOKERY_PRICES` names in place of the one that it ships. */
async function loadTable(file: string) {
  const library = await import('@pydantic/genai-prices');
  if (!file) return library;
  try {
    const providers: Provider[] = JSON.parse(new TextDecoder().decode(await readFile(file)));
    if (!Array.isArray(providers) || !providers.every((provider) => Array.isArray(provider?.models)))
      throw new Error('it is not a list of providers and their models');
    library.updatePrices(({ setProviderData }) => setProviderData(providers));
    await library.waitForUpdate();
  } catch (error) {
    refuseTable(file, error);
  }
  return library;
}

async function lookUp(model: PricedModel): Promise<Price | undefined> {
  const { name, baseURL, provider } = model;
  const server = provider ? { providerId: provider.replace(/\..*/, '') } : { providerApiUrl: baseURL };
  if (isSelfHosted(model)) return undefined;
  const file = process.env.ROOKERY_PRICES?.trim() ?? '';
  const { calcPrice } = await cached(tables, file, () => loadTable(file));
  const find = (tier: string | undefined) => {
    const priceContext = tier === undefined ? undefined : { service_tier: tier };
    try {
      // A server that the table does not know may be a gateway, so the name alone is tried next.
      return calcPrice({}, name, { ...server, priceContext }) ?? calcPrice({}, name, { priceContext });
    } catch (error) {
      // The library checks an entry only when it reads it.
      if (file) refuseTable(file, error);
      throw error;
    }
  };
  const found = find(serviceAskedFor(model).tier);
  if (!found) return undefined;

  const byTier = new Map<string, ModelPrice>();
  let foundAt = Date.now();
  const inForce = (tier?: string) => {
    if (Date.now() - foundAt > FRESH_MS) {
      byTier.clear();
      foundAt = Date.now();
    }
    return cached(byTier, tier ?? '', () => (find(tier) ?? found).model_price);
  };
  return { ...priceFrom(model, inForce, possibleRates(found)), contextWindow: found.model.context_window };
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
  const { name, baseURL, params } = model;
  const own = Object.hasOwn(pricingMap, name) ? pricingMap[name] : undefined;
  if (!own) {
    const key = `${name} ${baseURL ?? model.provider} ${params?.service_tier} ${params?.speed} ${params?.inference_geo}`;
    return cached(lookups, key, () => lookUp(model));
  }
  const plain = { input_mtok: own.inputPerM, output_mtok: own.outputPerM, cache_read_mtok: own.cachedInputPerM };
  const rates = {
    ...plain,
    cache_write_mtok: own.cacheWritePerM ?? own.inputPerM * CACHE_WRITE.short,
    cache_write_1h_mtok: Math.max(own.cacheWritePerM ?? 0, own.inputPerM * CACHE_WRITE.long),
  };
  const writesCache = own.cacheWritePerM !== undefined || model.api === 'anthropic' || CACHE_WRITE.models.test(name);
  return priceFrom(model, () => rates, [writesCache ? rates : plain]);
}
