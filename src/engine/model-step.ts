import type { Finding, RequestFailed, Tally } from '../../machines/engine.js';
import { abortable } from '../core/async.js';
import { describeError, messageOf } from '../core/errors.js';
import type { EventBody } from '../core/events.js';
import type { Reply } from '../core/model.js';
import { msSince, type RequestTiming, type Step } from '../core/steps.js';
import { clip } from '../core/text.js';
import { sumUsage, type Tokens, tokensOf } from '../core/usage.js';
import { isPdf, namesOf, needsVision } from '../models/attachments/parts.js';
import { discover, wasTruncated } from '../models/discovery.js';
import { callsForFallback, isRetryable, LAST_DOUBLING, ModelError, retryDelay, setbackOf } from '../models/errors.js';
import type { WireRequest } from '../models/protocol.js';
import { BLAMES_ATTACHMENT } from '../models/providers/errors.js';
import { maxOutputTokensOf } from '../models/providers/models.js';
import { flawOf } from '../models/providers/stop-reasons.js';
import { inputUpperBound } from '../models/tokens.js';
import { ownLimitOf } from '../models/wire.js';
import { Bill } from '../task/bill.js';
import { WARY } from '../task/limiter.js';
import type { Try } from '../threads/protocol.js';
import type { Attempt } from './attempt.js';
import { Exchange } from './exchange.js';
import type { Also } from './journal.js';

/** A shorter wait at the limiter is not worth a write to the ledger. */
const NOTABLE_WAIT_MS = 20;

/** Reported in place of a request to a rate-limited model, so that a fallback that has been answering is used at once. */
const PAUSED: RequestFailed = {
  type: 'request_failed',
  error: {
    name: 'RookeryError',
    code: 'rate_limited',
    message: 'The server is still rate limiting requests, so this model was skipped.',
  },
  retryable: true,
  replaceable: true,
  canLeaveOut: false,
  outage: false,
  delayMs: 0,
  shown: false,
  begun: false,
};

/** A reply whose step is still to be finished, since only the caller knows what message it makes. */
export interface Answer {
  step: Step;
  reply: Reply;
  finish(fields: Partial<Step>, also?: Also): Step;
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

/** Makes one request of about `tokens` tokens as a step. Anything but a usable reply is recorded here, and reported. */
export async function modelStep(
  attempt: Attempt,
  tally: Tally,
  kind: 'model' | 'summary',
  content: Omit<WireRequest, 'streaming'>,
  tokens: number,
): Promise<Answer | Finding> {
  const { plan, journal } = attempt;
  const { model, limiter } = attempt.target;
  if (tally.maySkip && Atomics.load(limiter, WARY) !== 0 && (await attempt.request('isPaused', tally.model)))
    return PAUSED;
  const ownLimit = content.maxOutputTokens ?? (model.api ? ownLimitOf(model) : model.maxOutputTokens);
  const bounds = () => ({ inputTokens: inputUpperBound(content, model.api && model.params), outputTokens: ownLimit });
  const terms = {
    label: model.name,
    model: { ...model, contextWindow: attempt.window },
    likelyInputTokens: tokens,
    bounds,
  };
  const bill = await Bill.for(terms, plan.pricingMap);
  let holdsSlot = Atomics.load(limiter, WARY) !== 0;
  const release = (used: Tokens | undefined) => {
    if (holdsSlot) attempt.notify('release', used && tokensOf(used));
    holdsSlot = false;
  };
  let usage = sumUsage([]);
  const timing: RequestTiming = { queuedMs: 0 };
  try {
    // The slot comes first: whoever holds budget is then in flight, so neither wait can block the other for good.
    if (holdsSlot) timing.queuedMs = await waitForSlot(attempt, tokens, tally);
    attempt.signal.throwIfAborted();
    const step = journal.newStep(kind, model.name);
    const finish = ({ data, ...fields }: Partial<Step>, also?: Also) =>
      journal.finish(
        step,
        { ...fields, usage, data: { ...data, ...timing, ...(bill.overrun && { overrun: bill.overrun }) } },
        also,
      );
    if (attempt.budgeted) bill.bound();
    const { value: pause, waitedMs } = await whileWaiting(attempt, 'budget', (onWait) =>
      journal.reserve(step, bill, { signal: attempt.signal, onWait }),
    );
    if (waitedMs !== undefined) timing.budgetWaitMs = waitedMs;
    attempt.budgeted = bill.hold.bounded;
    if (pause) return { type: 'over_budget', ending: pause };
    if (attempt.ending) finish({ status: 'failed', data: { failure: 'aborted' } });
    attempt.signal.throwIfAborted();

    const request: WireRequest = {
      ...content,
      streaming: plan.streaming,
      // An adapter's name may not be that of the model behind it, so under a budget it is always given a limit.
      maxOutputTokens:
        bill.limit ?? ownLimit ?? (!model.api && attempt.budgeted ? maxOutputTokensOf(model.name) : undefined),
      limitIsBudgets: bill.limit !== undefined && ownLimit === undefined,
    };
    const exchange = new Exchange(attempt, request, presentation(attempt, step), timing);
    try {
      // A guardrail may ask a model itself, so the slot is not kept while it thinks.
      const reply = await exchange.run((received) => release(received.usage));
      if (!('blocked' in reply)) await refuseUnsound(attempt, tally, kind, reply, tokens, exchange.stream.shown !== '');
      usage = await bill.charge([exchange.receipt]);
      if ('blocked' in reply) {
        finish({ status: 'failed', data: { failure: 'guardrail', notes: reply.blocked } });
        attempt.emit({ type: 'guardrail_triggered', label: reply.blocked });
        if (exchange.stream.shown !== '') attempt.emit({ type: 'text_reset' });
        return { type: 'blocked', label: reply.blocked };
      }
      const cut = flawOf(reply.stopReason, true) === 'length' && bill.pauseIfCut();
      if (!cut) return { step, reply, finish };
      finish({
        status: 'failed',
        data: { failure: 'budget', stopReason: reply.stopReason ?? undefined, notes: reply.text },
      });
      return { type: 'over_budget', ending: cut };
    } catch (thrown) {
      const { receipt } = exchange;
      const refusal = refusedAttachments(thrown, request, model.name);
      const error = refusal ?? thrown;
      const free = error instanceof ModelError && !error.billed && receipt.characters === 0;
      usage = await bill.charge(free ? [] : [receipt]);
      const { stack: _, ...info } = describeError(error);
      finish({ status: 'failed', data: attempt.ending ? { failure: 'aborted' } : { failure: info.code, error: info } });
      return {
        ...(await noteFailure(attempt, tally, error)),
        shown: kind === 'model' && exchange.stream.shown !== '',
        canLeaveOut: refusal !== undefined && !(needsVision(plan.prompt) && journal.rounds === 0),
      };
    }
  } finally {
    release(usage);
  }
}

/** Throws if a finished reply answers a truncated prompt, or is malformed and can still be retried. */
async function refuseUnsound(
  { plan, target, conversation }: Attempt,
  { lastTry }: Tally,
  kind: Step['kind'],
  reply: Reply,
  tokens: number,
  shown: boolean,
): Promise<void> {
  const { model } = target;
  const found = model.api && (await discover(model));
  const counted = reply.usage?.inputTokens ?? 0;
  if (found && wasTruncated(found, tokens, counted, kind === 'model' ? conversation.counted : 0)) {
    const message = `${found.server} cut the request to fit its window of ${found.contextWindow} tokens, and read only ${counted}.`;
    throw new ModelError('context_overflow', message);
  }
  // Ollama breaks off a reply that repeats one token. Unless it was streaming, the missing usage is the only sign.
  if (found && found.server === 'Ollama' && !reply.usage)
    throw new ModelError('stream_cut', 'Ollama ended its reply before it was complete.');
  // With no try left the reply is kept, and marked as degraded.
  const mayRetry = !lastTry && !(shown && plan.hasReader);
  if (mayRetry && !reply.refused && flawOf(reply.stopReason, reply.toolCalls.length > 0) === 'malformed')
    throw new ModelError('reply_malformed', `The model wrote no valid tool call or answer (${reply.stopReason}).`);
}

/**
 * Removes model and tool names, so that `llama3.2-vision` or `read_file` is not read as a complaint about an
 * attachment.
 */
function withoutNames(said: string, model: string, tools: WireRequest['tools']): string {
  const names = [model, ...tools.map(({ name }) => name)].filter((name) => /[^a-z]/.test(name));
  return names.reduce((rest, name) => rest.replaceAll(name, ''), said);
}

/** The same error in clearer words, if it was the request's images or PDFs that the server turned down. */
function refusedAttachments(error: unknown, { messages, tools }: WireRequest, model: string): ModelError | undefined {
  if (!(error instanceof ModelError) || !/bad_request|model_not_found/.test(error.code)) return undefined;
  const laden = messages.filter(needsVision);
  const said = messageOf(error.cause ?? error);
  if (laden.length === 0 || !BLAMES_ATTACHMENT.test(withoutNames(said, model, tools))) return undefined;
  const what = clip(namesOf(laden.map(({ images, files }) => ({ images, files: files?.filter(isPdf) }))), 300);
  const message = `The server of ${model} cannot take ${what} (${said}). Send the content as text, or use a model that reads it.`;
  return new ModelError('bad_request', message, { cause: error.cause, status: 400, billed: error.billed });
}

/** Tells the limiter of a failure that concerns it, and describes the failure for the machine. */
async function noteFailure(
  attempt: Attempt,
  tally: Tally,
  thrown: unknown,
): Promise<Omit<RequestFailed, 'shown' | 'canLeaveOut'>> {
  const { failures, retries } = tally;
  const fault = thrown instanceof ModelError ? thrown : undefined;
  const error = describeError(thrown);
  const doublings = Math.max(failures + 1, Math.min(retries + 1, LAST_DOUBLING));
  const delayMs = retryDelay(fault ?? {}, doublings, attempt.plan.retry.backoffMs);
  const setback = fault && setbackOf(fault, error, delayMs);
  // This thread's other requests need not wait for the main thread to be notified.
  if (setback?.throttle !== undefined) Atomics.store(attempt.target.limiter, WARY, 1);
  const outage = await attempt.request('failed', setback, tryOf(tally));
  const retryable = fault !== undefined && isRetryable(fault.code);
  return {
    type: 'request_failed',
    error,
    retryable,
    replaceable: callsForFallback(fault?.code),
    outage,
    delayMs,
    begun: fault?.billed ?? true,
  };
}

/** Runs `work`, which calls `onWait` if it has to wait, and shows the machine that wait for as long as it lasts. */
async function whileWaiting<T>(
  attempt: Attempt,
  what: 'limiter' | 'budget',
  work: (onWait: () => void) => Promise<T>,
): Promise<{ value: T; waitedMs: number | undefined }> {
  let since: number | undefined;
  try {
    const value = await work(() => {
      since = performance.now();
      attempt.waitFor(what);
    });
    return { value, waitedMs: since === undefined ? undefined : msSince(since) };
  } finally {
    if (since !== undefined) attempt.waitFor('model');
  }
}

function tryOf({ model, retries }: Tally): Try {
  return { model, isRetry: retries > 0 };
}

/** Returns how long it waited, in milliseconds. */
async function waitForSlot(attempt: Attempt, tokens: number, tally: Tally): Promise<number> {
  const start = performance.now();
  await whileWaiting(attempt, 'limiter', (onWait) => {
    const timer = setTimeout(onWait, NOTABLE_WAIT_MS);
    return abortable(attempt.request('acquire', tokens, tryOf(tally)), attempt.signal).finally(() =>
      clearTimeout(timer),
    );
  });
  return msSince(start);
}
