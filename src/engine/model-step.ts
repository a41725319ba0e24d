import type { Next } from '../../machines/engine.js';
import { describeError } from '../core/errors.js';
import type { EventBody } from '../core/events.js';
import type { ModelRequest, Reply } from '../core/model.js';
import { failure } from '../core/result.js';
import type { Step } from '../core/steps.js';
import { sumUsage, type Tokens, tokensOf, type Usage } from '../core/usage.js';
import { isRetryable, ModelError, retryDelay } from '../models/errors.js';
import { type Price, priceOf } from '../models/pricing.js';
import { priced, reserve, waitForSlot } from './admission.js';
import type { Call } from './call.js';
import { Exchange } from './exchange.js';

/** A step that is still to be finished, since only the caller knows what message the reply makes. */
interface Answer {
  step: Step;
  reply: Reply;
  usage: Usage;
}

/** How a step's text goes out. A summary's does not. */
export function presentation(call: Call, step: Step) {
  const shown = step.kind === 'model';
  return {
    flushMs: call.plan.flushMs,
    blocks: shown && call.plan.blocks,
    blockPrefix: String(step.n),
    emit(event: EventBody) {
      if (shown) call.emit(event.type === 'text_delta' ? event.text : event);
    },
  };
}

/** Makes one request of about `tokens` tokens as a step. Anything but a usable reply is recorded here, and says what is next. */
export async function modelStep(
  call: Call,
  kind: 'model' | 'summary',
  content: Pick<ModelRequest, 'messages' | 'tools' | 'maxOutputTokens'>,
  tokens: number,
): Promise<Answer | Next> {
  const { plan, journal } = call;
  const request: ModelRequest = { maxOutputTokens: plan.model.maxOutputTokens, streaming: plan.streaming, ...content };
  const price = await priceOf(plan.model, plan.pricingMap);
  let holdsSlot = Atomics.load(call.host.limited, 0) !== 0;
  const release = (used: Tokens | undefined) => {
    if (holdsSlot) call.notify('release', used && tokensOf(used));
    holdsSlot = false;
  };
  let usage = sumUsage([]);
  try {
    // The slot comes first: whoever holds budget is then in flight, so neither wait can block the other for good.
    if (holdsSlot) await waitForSlot(call, tokens);
    call.signal.throwIfAborted();
    const step = journal.newStep(kind, plan.model.name);
    const heldBack = await reserve(call, step, request, tokens, price);
    if (heldBack) return { type: 'end', ending: heldBack };
    if (call.ending) {
      journal.finish(step, { status: 'failed', usage, data: { failure: 'aborted' } });
      return { type: 'end', ending: call.ending };
    }

    const exchange = new Exchange(call, request, presentation(call, step));
    try {
      // A guardrail may ask a model itself, so the slot is not kept while it thinks.
      const reply = await exchange.run((received) => release(received.usage));
      usage = charge(exchange, request, tokens, price);
      call.failures = 0;
      if (!('blocked' in reply)) return { step, reply, usage };
      journal.finish(step, { status: 'failed', usage, data: { failure: 'guardrail', notes: reply.blocked } });
      call.emit({ type: 'guardrail_triggered', label: reply.blocked });
      if (exchange.stream.shown !== '') call.emit({ type: 'text_reset' });
      return {
        type: 'end',
        ending: { status: 'guardrail_blocked', reason: `A guardrail blocked the reply: ${reply.blocked}` },
      };
    } catch (error) {
      usage = charge(exchange, request, tokens, price, error);
      const { stack: _, ...info } = describeError(error);
      const data = call.ending ? { failure: 'aborted' } : { failure: info.code, error: info };
      journal.finish(step, { status: 'failed', usage, data });
      return afterFailure(call, error, kind === 'model' && exchange.stream.shown !== '');
    }
  } finally {
    release(usage);
  }
}

/** What the provider metered, or else an estimate, unless it surely did no work. */
function charge(
  exchange: Exchange,
  request: ModelRequest,
  inputTokens: number,
  price: Price | undefined,
  error?: unknown,
): Usage {
  const whole = exchange.received?.usage;
  if (whole) return priced(whole, price);
  const fault = error instanceof ModelError ? error : undefined;
  if (fault && !fault.billed && exchange.characters === 0) return sumUsage([]);
  // What a broken stream reported is a running total, so it may fall short of what came.
  const seen = Math.min(Math.ceil(exchange.characters / 4), request.maxOutputTokens ?? Number.POSITIVE_INFINITY);
  const tokens = {
    inputTokens,
    cachedInputTokens: 0,
    ...fault?.usage,
    outputTokens: Math.max(seen, fault?.usage?.outputTokens ?? 0),
  };
  return { ...priced(tokens, price), estimated: true };
}

function afterFailure(call: Call, error: unknown, shown: boolean): Next {
  const { retry, hasReader } = call.plan;
  const info = describeError(error);
  const reason = info.message;
  if (call.ending) return { type: 'end', ending: call.ending };
  if (info.code === 'step_timeout') return { type: 'end', ending: { status: 'step_timeout', reason } };
  if (info.code === 'credit_exhausted')
    return { type: 'end', ending: { status: 'credit_exhausted', reason, open: true } };
  if (shown && hasReader) return { type: 'end', ending: failure(info) };
  if (info.code === 'context_overflow') {
    if (shown) call.emit({ type: 'text_reset' });
    call.overflows++;
    call.mustCompact = true;
    return { type: 'prepare' };
  }
  if (!(error instanceof ModelError && isRetryable(error.code))) return { type: 'end', ending: failure(info) };

  const ms = retryDelay(error, ++call.failures, retry.backoffMs);
  if (error.code === 'rate_limited') {
    Atomics.store(call.host.limited, 0, 1);
    call.notify('throttle', ms);
  }
  if (call.failures >= retry.attempts) return { type: 'end', ending: failure(info) };
  if (error.billed || shown) call.emit({ type: 'text_reset' });
  call.emit({ type: 'model_retry', retry: call.failures, delayMs: ms, error: info });
  call.waitFor('backoff');
  return call.ending ? { type: 'end', ending: call.ending } : { type: 'backoff', ms };
}
