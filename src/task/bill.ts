// What a model call may cost and what it did cost, for engines and items alike.
import { RookeryError } from '../core/errors.js';
import type { Metered } from '../core/model.js';
import type { Ending } from '../core/result.js';
import { exceeds, type Overrun, type PricingMap, sumUsage, tokensOf, type Usage } from '../core/usage.js';
import type { Hold, Refusal } from '../ledger/protocol.js';
import { type Price, type PricedModel, priceOf } from '../models/pricing.js';
import { maxOutputTokensOf } from '../models/providers/models.js';
import { CHARACTERS_PER_TOKEN, MIN_OUTPUT_TOKENS, USUAL_OUTPUT_TOKENS } from '../models/tokens.js';

/** The most that a call can use. */
export interface Bounds {
  inputTokens: number;
  /** The limit that the request already has on each reply, if it has one. */
  outputTokens?: number;
  /** The request is the user's own, and its limit may not be lowered. */
  fixed?: boolean;
  replies?: number;
}

/** What is known of a call before it is made. */
export interface Terms {
  /** Names the call in errors. */
  label: string;
  model?: PricedModel & { contextWindow?: number };
  /** A guess at the input, for a call that goes unmetered. */
  likelyInputTokens: number;
  /** Called only under a budget. A string says why the call has no bounds. */
  bounds(): Bounds | string;
  /** The user's code makes the call, so under a budget an unmetered one is charged its bounds instead of a guess. */
  unseen?: boolean;
}

/** The usage and output of one request. */
export interface Receipt {
  usage?: Metered;
  /** The model that answered, for a call that named none. */
  model?: string;
  /** How much output arrived. */
  characters: number;
  /** The reply did not finish, so `usage` is a running total that may fall short. */
  partial?: boolean;
}

/** Reserved for a model whose longest reply is unknown, and sent as its limit. Few models can write more. */
const ASSUMED_OUTPUT_TOKENS = 131_072;
/** An overrun varies from call to call, so half as much again is allowed for. */
const OVERRUN_MARGIN = 1.5;

const NO_OVERRUN: Overrun = { inputTokens: 0, outputTokens: 0, priceFactor: 1 };

export class Bill {
  /** What to set aside. Until a budget is known to apply, it only says what to charge should the call be lost. */
  hold: Hold;
  /** The output limit that the budget needs the request to carry, if the request's own will not do. */
  limit: number | undefined;
  /** The budget that could not pay for a reply of full length, if there is one. */
  loweredBy: Refusal | undefined;
  /** Set by `charge`, if the call took more than its bounds allowed for. */
  overrun: Overrun | undefined;

  #bounds: Required<Bounds> | undefined;
  /** The output limit is a guess at what the model can write, and not one that the user set. */
  #open = false;
  #allowance = NO_OVERRUN;

  static async for(terms: Terms, pricingMap: PricingMap | undefined): Promise<Bill> {
    return new Bill(terms, pricingMap, terms.model && (await priceOf(terms.model, pricingMap)));
  }

  private constructor(
    readonly terms: Terms,
    private readonly pricingMap: PricingMap | undefined,
    private readonly price: Price | undefined,
  ) {
    this.hold = { usage: this.#guess(0), bounded: false };
  }

  /** Makes the hold a true upper bound, with room for what earlier calls to this model overran by. */
  bound(allowance = this.#allowance): void {
    this.#allowance = allowance;
    this.#bounds ??= this.#findBounds();
    const { outputTokens } = this.#bounds;
    // A lost call may have been cut short or may have run on. A limit that no one chose says nothing of its length.
    const likely = this.#open ? Math.min(outputTokens, USUAL_OUTPUT_TOKENS) : outputTokens;
    this.hold = { usage: this.#worst(outputTokens), ifLost: this.#worst(likely), bounded: true, allowance };
  }

  /** Adjusts the hold after the ledger has refused it. Returns false if no adjustment would help. */
  meet(refusal: Refusal): boolean {
    if (refusal.why === 'unpriced') throw this.#unpriced(refusal.nodeId);
    if (refusal.why === 'wait' || (refusal.why === 'exceeded' && !this.#lower(refusal))) return false;
    this.bound(refusal.overrun);
    return true;
  }

  /** How a task ends when the budget cannot pay for this call. */
  pause({ nodeId, budget, spent, renewsAt }: Refusal): Ending<'budget_exceeded'> {
    const least = this.#worst(this.#leastOutput());
    const [limit, used, needed] =
      budget.tokens !== undefined && tokensOf(spent) + tokensOf(least) > budget.tokens
        ? [`${budget.tokens} tokens`, tokensOf(spent), tokensOf(least)]
        : [`$${budget.usd}`, `$${spent.costUsd.toFixed(4)}`, `$${least.costUsd.toFixed(4)}`];
    const reason = `${nodeId} has spent ${used} of its budget of ${limit}, and the next model call could take ${needed}.`;
    return { status: 'budget_exceeded', reason, waitsFor: 'budget', budgetOf: nodeId, renewsAt };
  }

  /** How a task ends when a reply reaches its limit, if it was the budget that set that limit. */
  pauseIfCut(): Ending<'budget_exceeded'> | undefined {
    if (this.loweredBy === undefined) return undefined;
    const { nodeId, renewsAt } = this.loweredBy;
    const reason = `The budget of ${nodeId} could pay for only ${this.limit} output tokens, and the reply needed more.`;
    return { status: 'budget_exceeded', reason, waitsFor: 'budget', budgetOf: nodeId, renewsAt };
  }

  /** What the provider metered, and an estimate of what it did not. */
  async charge(receipts: readonly Receipt[]): Promise<Usage> {
    if (this.terms.unseen && this.hold.ifLost && receipts.some(({ usage, partial }) => !usage || partial))
      return { ...this.hold.ifLost, estimated: true };
    const parts: Usage[] = [];
    for (const receipt of receipts) {
      const { model: name } = receipt;
      const price = this.price ?? (name ? await priceOf({ ...this.terms.model, name }, this.pricingMap) : undefined);
      parts.push(this.#cost(receipt, price));
    }
    const usage = sumUsage(parts);
    if (receipts.length === 1 && receipts[0]?.usage) this.#learn(receipts[0].usage, usage);
    return usage;
  }

  #findBounds(): Required<Bounds> {
    const { label, model } = this.terms;
    const bounds = this.terms.bounds();
    if (typeof bounds === 'string')
      throw new RookeryError('unbounded_call', `The call "${label}" cannot run under a budget: ${bounds}.`);
    const { inputTokens, fixed = false, replies = 1 } = bounds;
    this.#open = bounds.outputTokens === undefined;
    let outputTokens = bounds.outputTokens ?? (model && maxOutputTokensOf(model.name));
    if (outputTokens === undefined) {
      outputTokens = Math.min(ASSUMED_OUTPUT_TOKENS, model?.contextWindow ?? this.price?.contextWindow ?? Infinity);
      this.limit = outputTokens;
    }
    return { inputTokens, outputTokens, fixed, replies };
  }

  /** Lowers the output limit to what the budget has left, unless that is too little for a reply. */
  #lower(refusal: Refusal): boolean {
    const { budget, spent } = refusal;
    const bounds = this.#bounds as Required<Bounds>;
    const [input, withOne] = [this.#worst(0), this.#worst(1)];
    const affordable = (left: number, measure: (usage: Usage) => number) => {
      const each = measure(withOne) - measure(input);
      const rest = left - measure(spent) - measure(input);
      return each > 0 ? Math.floor(rest / each + 1e-6) : rest < 0 ? 0 : Infinity;
    };
    const limit = Math.min(
      bounds.outputTokens - 1,
      affordable(budget.tokens ?? Infinity, tokensOf),
      affordable(budget.usd ?? Infinity, ({ costUsd }) => costUsd),
    );
    if (limit < this.#leastOutput()) return false;
    bounds.outputTokens = limit;
    this.limit = limit;
    this.loweredBy = refusal;
    return true;
  }

  #leastOutput(): number {
    const { outputTokens, fixed } = this.#bounds as Required<Bounds>;
    return fixed ? outputTokens : Math.min(outputTokens, MIN_OUTPUT_TOKENS);
  }

  #worst(limit: number): Usage {
    const bounds = this.#bounds as Required<Bounds>;
    const inputTokens = bounds.inputTokens + this.#allowance.inputTokens;
    const outputTokens = bounds.replies * limit + this.#allowance.outputTokens;
    const cost = this.price && this.price.worst(inputTokens, outputTokens) * this.#allowance.priceFactor;
    return priced({ inputTokens, outputTokens, cachedInputTokens: 0 }, cost);
  }

  #guess(outputTokens: number): Usage {
    const tokens = { inputTokens: this.terms.likelyInputTokens, outputTokens, cachedInputTokens: 0 };
    return priced(tokens, this.price?.cost(tokens));
  }

  #cost({ usage, characters, partial }: Receipt, price: Price | undefined): Usage {
    const arrived = Math.min(Math.ceil(characters / CHARACTERS_PER_TOKEN), this.#bounds?.outputTokens ?? Infinity);
    const reported = usage?.outputTokens ?? 0;
    const tokens: Metered = {
      cachedInputTokens: 0,
      ...usage,
      inputTokens: usage?.inputTokens || this.terms.likelyInputTokens,
      outputTokens: partial ? Math.max(reported, arrived) : reported || arrived,
    };
    const exact = !partial && tokens.inputTokens === usage?.inputTokens && tokens.outputTokens === reported;
    const charged = priced(tokens, usage?.costUsd ?? price?.cost(tokens));
    return exact ? charged : { ...charged, estimated: true };
  }

  /** Notes how far the call went past what its bounds and its price led one to expect. */
  #learn({ inputTokens, outputTokens, unlisted = 0 }: Metered, { costUsd }: Usage): void {
    const bounds = this.#bounds;
    if (!bounds) return;
    const allowed = this.#allowance;
    const raised = (allowance: number, seen: number) =>
      seen > allowance ? Math.ceil(seen * OVERRUN_MARGIN) : allowance;
    const expected = this.price?.worst(inputTokens, outputTokens);
    const factor = expected ? costUsd / expected : 1;
    const overrun = {
      inputTokens: raised(allowed.inputTokens, inputTokens - bounds.inputTokens),
      // Reasoning that the output count leaves out is not held to the output limit either.
      outputTokens: raised(
        allowed.outputTokens,
        Math.max(unlisted, outputTokens - bounds.replies * bounds.outputTokens),
      ),
      priceFactor: factor > allowed.priceFactor * 1.001 ? factor : allowed.priceFactor,
    };
    if (exceeds(overrun, allowed)) this.overrun = overrun;
  }

  #unpriced(nodeId: string): RookeryError {
    const { model, label } = this.terms;
    const lack = model
      ? `the price of ${model.name} is unknown. Add it to pricingMap, or load newer prices with ROOKERY_PRICES`
      : `the call "${label}" has no price. Give it the \`model\` option`;
    return new RookeryError('price_unknown', `${nodeId} has a dollar budget, but ${lack}.`);
  }
}

function priced({ inputTokens, outputTokens, cachedInputTokens }: Metered, costUsd: number | undefined): Usage {
  const tokens = { inputTokens, outputTokens, cachedInputTokens };
  return costUsd === undefined ? { ...tokens, costUsd: 0, unpriced: true } : { ...tokens, costUsd };
}
