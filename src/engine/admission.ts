// What a model request must get past before it is sent: the provider's limiter, then the budgets.
import { abortable } from '../core/async.js';
import type { Metered, ModelRequest } from '../core/model.js';
import { type Ending, failure } from '../core/result.js';
import type { Step } from '../core/steps.js';
import { tokensOf, type Usage } from '../core/usage.js';
import type { Hold, Refusal } from '../ledger/protocol.js';
import type { Price } from '../models/pricing.js';
import { inputUpperBound } from '../models/tokens.js';
import type { Call } from './call.js';

/** A budget needs some output limit to reserve against. This fits a long answer without tying up a small budget. */
const DEFAULT_OUTPUT_TOKENS = 4_096;

/** A shorter wait at the limiter is not worth a write to the ledger. */
const NOTABLE_WAIT_MS = 20;

export function priced(tokens: Metered, price: Price | undefined): Usage {
  const { inputTokens, outputTokens, cachedInputTokens } = tokens;
  const usage: Usage = { inputTokens, outputTokens, cachedInputTokens, costUsd: price?.cost(tokens) ?? 0 };
  if (!price) usage.unpriced = true;
  return usage;
}

export async function waitForSlot(call: Call, tokens: number): Promise<void> {
  const timer = setTimeout(() => call.waitFor('limiter'), NOTABLE_WAIT_MS);
  try {
    await abortable(call.request('acquire', tokens), call.signal);
  } finally {
    clearTimeout(timer);
    call.stopWaiting();
  }
}

/** Begins the step with its cost set aside, and gives `request` the output limit that this rests on. */
export async function reserve(
  call: Call,
  step: Step,
  request: ModelRequest,
  tokens: number,
  price: Price | undefined,
): Promise<Ending | undefined> {
  for (;;) {
    if (call.budgeted) request.maxOutputTokens ??= DEFAULT_OUTPUT_TOKENS;
    const hold = call.budgeted ? worstCase(call, request, price) : likelyCase(tokens, price);
    const refusal = await call.journal.reserve(step, hold, {
      signal: call.signal,
      onWait: () => call.waitFor('budget'),
    });
    call.stopWaiting();
    if (refusal?.why !== 'unbounded') return refusal && heldBack(refusal, hold.usage, step.label);
    call.budgeted = true;
  }
}

function worstCase({ plan: { model } }: Call, request: ModelRequest, price: Price | undefined): Hold {
  const tokens = {
    inputTokens: inputUpperBound(request, model.api && model.params),
    outputTokens: request.maxOutputTokens ?? 0,
    cachedInputTokens: 0,
  };
  const costUsd = price?.worst(tokens.inputTokens, tokens.outputTokens) ?? 0;
  return { bounded: true, usage: { ...priced(tokens, price), costUsd } };
}

/** With no budget the hold only says what to charge should the call be lost. */
function likelyCase(inputTokens: number, price: Price | undefined): Hold {
  return { bounded: false, usage: priced({ inputTokens, outputTokens: 0, cachedInputTokens: 0 }, price) };
}

function heldBack({ why, nodeId, budget, spent }: Refusal, worst: Usage, model: string): Ending {
  if (why === 'unpriced') {
    const message = `${nodeId} has a dollar budget, but the price of ${model} is unknown. Add it to pricingMap.`;
    return failure({ name: 'RookeryError', code: 'price_unknown', message });
  }
  const [limit, used, needed] =
    budget.tokens !== undefined && tokensOf(spent) + tokensOf(worst) > budget.tokens
      ? [`${budget.tokens} tokens`, tokensOf(spent), tokensOf(worst)]
      : [`$${budget.usd}`, `$${spent.costUsd.toFixed(4)}`, `$${worst.costUsd.toFixed(4)}`];
  const reason = `${nodeId} has spent ${used} of its budget of ${limit}, and the next model call could take ${needed}.`;
  return { status: 'budget_exceeded', reason, open: true, budgetOf: nodeId };
}
