import { type ErrorInfo, RookeryError } from '../core/errors.js';
import type { Metered } from '../core/model.js';
import { type PricingMap, sumUsage, type Usage } from '../core/usage.js';
import type { Hold } from '../ledger/protocol.js';
import { classify } from '../models/errors.js';
import { type Price, priceOf } from '../models/pricing.js';
import { NOT_STARTED } from './plan.js';
import type { Reading } from './reading.js';

export interface Limits {
  inputTokens: number;
  outputTokens: number;
}

/** What is known of a provider call before it is made. */
export interface Terms {
  model?: string;
  baseURL?: string;
  /** A guess at the input, for a call that no budget covers and that goes unmetered. */
  likelyInputTokens: number;
  /** The most that the call can use under a budget, or a sentence on why that is not known. */
  limits(): Limits | string;
}

function wasFree(error: ErrorInfo | undefined): boolean {
  return error !== undefined && (error.code === NOT_STARTED || !classify(error).billed);
}

/** The price of one model step: what to set aside before it, and what to charge after. */
export class Bill {
  hold: Hold;
  readonly #terms: Terms;
  readonly #pricingMap: PricingMap | undefined;
  readonly #price: Price | undefined;

  static async for(terms: Terms, pricingMap: PricingMap | undefined): Promise<Bill> {
    const { model: name, baseURL } = terms;
    return new Bill(terms, pricingMap, name ? await priceOf({ name, baseURL }, pricingMap) : undefined);
  }

  private constructor(terms: Terms, pricingMap: PricingMap | undefined, price: Price | undefined) {
    this.#terms = terms;
    this.#pricingMap = pricingMap;
    this.#price = price;
    this.hold = { usage: this.#worst({ inputTokens: terms.likelyInputTokens, outputTokens: 0 }), bounded: false };
  }

  /** Makes `hold` the call's worst case, as a budget requires. */
  bound(label: string): void {
    const limits = this.#terms.limits();
    if (typeof limits === 'string') {
      throw new RookeryError('unbounded_call', `The call "${label}" cannot run under a budget: ${limits}.`);
    }
    this.hold = { usage: this.#worst(limits), bounded: true };
  }

  unpriced(label: string): RookeryError {
    const { model } = this.#terms;
    const remedy = model ? `add ${model} to pricingMap` : 'give it the `model` option';
    return new RookeryError(
      'price_unknown',
      `The call "${label}" has no price to hold against a dollar budget: ${remedy}.`,
    );
  }

  /** `readings` are the replies that came. What was not metered is charged the whole hold, so that a budget stays true. */
  async charge(readings: readonly Reading[], error?: ErrorInfo): Promise<Usage | undefined> {
    const known = await Promise.all(readings.map(({ usage, model }) => usage && this.#cost(usage, model)));
    const isWhole = !known.includes(undefined) && (readings.length > 0 || wasFree(error));
    if (isWhole) return readings.length > 0 ? sumUsage(known) : undefined;
    if (this.hold.bounded) return { ...this.hold.usage, estimated: true };
    const guesses = (readings.length > 0 ? readings : [{ text: '', usage: undefined }])
      .filter(({ usage }) => !usage)
      .map(({ text }) =>
        this.#worst({ inputTokens: this.#terms.likelyInputTokens, outputTokens: Math.ceil(text.length / 4) }),
      );
    return { ...sumUsage([...known, ...guesses]), estimated: true };
  }

  async #cost(metered: Metered, name: string | undefined): Promise<Usage> {
    const price =
      this.#price ?? (name ? await priceOf({ name, baseURL: this.#terms.baseURL }, this.#pricingMap) : undefined);
    const { inputTokens, outputTokens, cachedInputTokens } = metered;
    return { inputTokens, outputTokens, cachedInputTokens, ...priced(price?.cost(metered)) };
  }

  #worst({ inputTokens, outputTokens }: Limits): Usage {
    return {
      inputTokens,
      outputTokens,
      cachedInputTokens: 0,
      ...priced(this.#price?.worst(inputTokens, outputTokens)),
    };
  }
}

function priced(costUsd: number | undefined): Pick<Usage, 'costUsd' | 'unpriced'> {
  return costUsd === undefined ? { costUsd: 0, unpriced: true } : { costUsd };
}
