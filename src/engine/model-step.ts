import type { Next } from '../../machines/engine.js';
import { describeError } from '../core/errors.js';
import type { EventBody } from '../core/events.js';
import type { Reply } from '../core/model.js';
import { failure } from '../core/result.js';
import type { Step } from '../core/steps.js';
import { sumUsage, type Tokens, tokensOf } from '../core/usage.js';
import { discover, wasTruncated } from '../models/discovery.js';
import { isRetryable, ModelError, retryDelay } from '../models/errors.js';
import type { WireRequest } from '../models/protocol.js';
import { maxOutputTokensOf } from '../models/providers/models.js';
import { flawOf } from '../models/providers/stop-reasons.js';
import { inputUpperBound } from '../models/tokens.js';
import { ownLimitOf } from '../models/wire.js';
import { Bill } from '../task/bill.js';
import { waitForSlot } from './admission.js';
import type { Attempt } from './attempt.js';
import { Exchange } from './exchange.js';

/** A reply whose step is still to be finished, since only the caller knows what message it makes. */
interface Answer {
  step: Step;
  reply: Reply;
  finish(fields: Partial<Step>): Step;
}

/** How a step's text goes out. A summary's does not. */
export function presentation(attempt: Attempt, step: Step) {
  const shown = step.kind === 'model';
  return {
    flushMs: attempt.plan.flushMs,
    blocks: shown && attempt.plan.blocks,
    blockPrefix: String(step.n),
    emit(event: EventBody) {
      if (shown) attempt.emit(event.type === 'text_delta' ? event.text : event);
    },
  };
}

/** Makes one request of about `tokens` tokens as a step. Anything but a usable reply is recorded here, and says what is next. */
export async function modelStep(
  attempt: Attempt,
  kind: 'model' | 'summary',
  content: Omit<WireRequest, 'streaming'>,
  tokens: number,
): Promise<Answer | Next> {
  const { plan, journal } = attempt;
  const { model } = plan;
  const ownLimit = content.maxOutputTokens ?? (model.api ? ownLimitOf(model) : model.maxOutputTokens);
  const bounds = () => ({ inputTokens: inputUpperBound(content, model.api && model.params), outputTokens: ownLimit });
  const terms = {
    label: model.name,
    model: { ...model, contextWindow: attempt.window },
    likelyInputTokens: tokens,
    bounds,
  };
  const bill = await Bill.for(terms, plan.pricingMap);
  let holdsSlot = Atomics.load(attempt.host.limited, 0) !== 0;
  const release = (used: Tokens | undefined) => {
    if (holdsSlot) attempt.notify('release', used && tokensOf(used));
    holdsSlot = false;
  };
  let usage = sumUsage([]);
  try {
    // The slot comes first: whoever holds budget is then in flight, so neither wait can block the other for good.
    if (holdsSlot) await waitForSlot(attempt, tokens);
    attempt.signal.throwIfAborted();
    const step = journal.newStep(kind, model.name);
    const finish = ({ data, ...fields }: Partial<Step>) =>
      journal.finish(step, { ...fields, usage, data: bill.overrun ? { ...data, overrun: bill.overrun } : data });
    if (attempt.budgeted) bill.bound();
    const pause = await journal.reserve(step, bill, {
      signal: attempt.signal,
      onWait: () => attempt.waitFor('budget'),
    });
    attempt.stopWaiting();
    attempt.budgeted = bill.hold.bounded;
    if (pause) return { type: 'end', ending: pause };
    if (attempt.ending) {
      finish({ status: 'failed', data: { failure: 'aborted' } });
      return { type: 'end', ending: attempt.ending };
    }

    const request: WireRequest = {
      ...content,
      streaming: plan.streaming,
      // An adapter's name may not be that of the model behind it, so under a budget it is always given a limit.
      maxOutputTokens:
        bill.limit ?? ownLimit ?? (!model.api && attempt.budgeted ? maxOutputTokensOf(model.name) : undefined),
      limitIsBudgets: bill.limit !== undefined && ownLimit === undefined,
    };
    const exchange = new Exchange(attempt, request, presentation(attempt, step));
    try {
      // A guardrail may ask a model itself, so the slot is not kept while it thinks.
      const reply = await exchange.run((received) => release(received.usage));
      if (!('blocked' in reply)) await refuseUnsound(attempt, kind, reply, tokens, exchange.stream.shown !== '');
      usage = await bill.charge([exchange.receipt]);
      attempt.failures = 0;
      if ('blocked' in reply) {
        finish({ status: 'failed', data: { failure: 'guardrail', notes: reply.blocked } });
        attempt.emit({ type: 'guardrail_triggered', label: reply.blocked });
        if (exchange.stream.shown !== '') attempt.emit({ type: 'text_reset' });
        const reason = `A guardrail blocked the reply: ${reply.blocked}`;
        return { type: 'end', ending: { status: 'guardrail_blocked', reason } };
      }
      const cut = flawOf(reply.stopReason, true) === 'length' && bill.pauseIfCut();
      if (!cut) return { step, reply, finish };
      finish({
        status: 'failed',
        data: { failure: 'budget', stopReason: reply.stopReason ?? undefined, notes: reply.text },
      });
      return { type: 'end', ending: cut };
    } catch (error) {
      const { receipt } = exchange;
      const free = error instanceof ModelError && !error.billed && receipt.characters === 0;
      usage = await bill.charge(free ? [] : [receipt]);
      const { stack: _, ...info } = describeError(error);
      finish({ status: 'failed', data: attempt.ending ? { failure: 'aborted' } : { failure: info.code, error: info } });
      return afterFailure(attempt, error, kind === 'model' && exchange.stream.shown !== '');
    }
  } finally {
    release(usage);
  }
}

/** Throws for a reply that the server calls whole, but that answers a cut prompt or is worth asking for again. */
async function refuseUnsound(
  { plan, failures, conversation }: Attempt,
  kind: Step['kind'],
  reply: Reply,
  tokens: number,
  shown: boolean,
): Promise<void> {
  const { model, retry, hasReader } = plan;
  const found = model.api && (await discover(model));
  const counted = reply.usage?.inputTokens ?? 0;
  if (found && wasTruncated(found, tokens, counted, kind === 'model' ? conversation.counted : 0)) {
    const message = `${found.server} cut the request to fit its window of ${found.contextWindow} tokens, and read only ${counted}.`;
    throw new ModelError('context_overflow', message);
  }
  // Ollama breaks off a reply that repeats one token. Unless it was streaming, the missing usage is the only sign.
  if (found && found.server === 'Ollama' && !reply.usage)
    throw new ModelError('stream_cut', 'Ollama ended its reply before it was whole.');
  // With no try left the reply is kept, and marked as degraded.
  const mayRetry = failures + 1 < retry.attempts && !(shown && hasReader);
  if (mayRetry && !reply.refused && flawOf(reply.stopReason, reply.toolCalls.length > 0) === 'malformed')
    throw new ModelError('reply_malformed', `The model wrote no valid tool call or answer (${reply.stopReason}).`);
}

function afterFailure(attempt: Attempt, error: unknown, shown: boolean): Next {
  const { retry, hasReader } = attempt.plan;
  const info = describeError(error);
  const reason = info.message;
  if (attempt.ending) return { type: 'end', ending: attempt.ending };
  if (info.code === 'step_timeout') return { type: 'end', ending: { status: 'step_timeout', reason } };
  if (info.code === 'credit_exhausted')
    return { type: 'end', ending: { status: 'credit_exhausted', reason, open: true } };
  if (shown && hasReader) return { type: 'end', ending: failure(info) };
  if (info.code === 'context_overflow') {
    if (shown) attempt.emit({ type: 'text_reset' });
    attempt.overflows++;
    attempt.overflow = reason;
    attempt.mustCompact = true;
    return { type: 'prepare' };
  }
  if (!(error instanceof ModelError && isRetryable(error.code))) return { type: 'end', ending: failure(info) };

  const ms = retryDelay(error, ++attempt.failures, retry.backoffMs);
  if (error.code === 'rate_limited' || error.crowded) {
    Atomics.store(attempt.host.limited, 0, 1);
    attempt.notify('throttle', error.crowded ? 'crowded' : ms);
  }
  if (attempt.failures >= retry.attempts) return { type: 'end', ending: failure(info) };
  if (error.billed || shown) attempt.emit({ type: 'text_reset' });
  attempt.emit({ type: 'model_retry', retry: attempt.failures, delayMs: ms, error: info });
  attempt.waitFor('backoff');
  return attempt.ending ? { type: 'end', ending: attempt.ending } : { type: 'backoff', ms };
}
