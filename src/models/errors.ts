// What can go wrong in a model call, in one vocabulary for every provider, and which of it is worth another try.
import { isRecord } from '../core/check.js';
import { describeError, type ErrorInfo, RookeryError, reviveError } from '../core/errors.js';
import { parseJson } from '../core/text.js';
import { type Complaint, meaningOf } from './providers/errors.js';

const RETRYABLE = [
  'rate_limited',
  'server_error',
  'unreachable',
  'stream_cut',
  'stream_stalled',
  'reply_malformed',
] as const;
const FINAL = [
  'auth_failed',
  'bad_request',
  'model_not_found',
  'credit_exhausted',
  'context_overflow',
  'reply_too_large',
  'retry_refused',
  'adapter_error',
] as const;

export type ModelErrorCode = (typeof RETRYABLE)[number] | (typeof FINAL)[number] | SetupCode;

/** A proxy that cannot be used, or an SDK that is not installed. */
export type SetupCode = 'invalid_option' | 'missing_dependency';

/** No server may park an engine for longer than this between tries. */
const MAX_DELAY_MS = 60_000;

/** In an outage a request's own wait stops doubling at this retry, since the limiter then sets the pace. */
export const LAST_DOUBLING = 4;

/** What a failure says about the next try, and about the bill. */
export interface Facts {
  status?: number;
  retryAfterMs?: number;
  /** The server ran out of room for the requests that it had at once. */
  crowded?: boolean;
  /** False when the provider surely did no work. */
  billed?: boolean;
}

export class ModelError extends RookeryError implements Facts {
  declare readonly code: ModelErrorCode;
  declare status?: number;
  declare retryAfterMs?: number;
  declare crowded?: boolean;
  billed = true;

  constructor(code: ModelErrorCode, message: string, { cause, ...facts }: Facts & { cause?: unknown } = {}) {
    super(code, message, cause === undefined ? undefined : { cause });
    Object.assign(this, facts);
  }
}

export function isRetryable(code: string): boolean {
  return RETRYABLE.some((retryable) => retryable === code);
}

/** Whether another model might do what this one could not. */
export function callsForFallback(code = ''): boolean {
  return isRetryable(code) || ['retry_refused', 'credit_exhausted', 'model_not_found'].includes(code);
}

/** Whether the same request might be taken without its strict JSON mode. */
export function mayRefuseJsonMode({ code, billed, message }: Pick<ModelError, 'code' | 'billed' | 'message'>): boolean {
  return !billed && (code === 'bad_request' || /response_format|json.schema|grammar|structured output/i.test(message));
}

/** The wait before retry number `retry`, which counts from 1. Jitter keeps engines that failed together apart. */
export function retryDelay(error: { retryAfterMs?: number }, retry: number, backoffMs: number): number {
  const backoff = Math.min(backoffMs * 2 ** Math.min(retry - 1, 30), MAX_DELAY_MS);
  const asked = error.retryAfterMs ?? 0;
  return Math.ceil(Math.min(Math.max(asked, backoff / 2) + (Math.random() * backoff) / 2, MAX_DELAY_MS));
}

type Headers = Record<string, unknown>;

/** The error may be the body, under `error`, or in an array, and its message may be text or a structure. */
export function readComplaint(body: unknown, httpStatus?: number): Complaint & { retryAfterMs?: number } {
  const outer = Array.isArray(body) ? body[0] : body;
  const error = (isRecord(outer) && outer.error) || outer;
  if (!isRecord(error)) return { status: httpStatus, kind: '', message: String(error ?? '') };
  const said = error.message ?? error.detail ?? error;
  const statuses = [httpStatus, error.status_code, error.status, error.code].map(Number);
  // OpenRouter's own message is a stock phrase, and the provider's is in here.
  const upstream = isRecord(error.metadata) && typeof error.metadata.raw === 'string' ? ` ${error.metadata.raw}` : '';
  // Anthropic's details have the exact code, and Gemini's the time to wait, such as `2.5s`.
  const details = [error.details].flat().filter(isRecord);
  const delays = details.map(({ retryDelay }) => Number.parseFloat(`${retryDelay}`) * 1000);
  const kinds = [...details.map(({ error_code }) => error_code), error.code, error.type, error.status];
  return {
    status: statuses.find((status) => status >= 300 && status < 600),
    kind: kinds.filter((word) => typeof word === 'string').join(' '),
    message: (typeof said === 'string' ? said : JSON.stringify(said)) + upstream,
    retryAfterMs: delays.find(Number.isFinite),
  };
}

/** Classifies a provider's error, using the response's retry headers too. `code` is undefined if no rule matches. */
export function judge(
  complaint: ReturnType<typeof readComplaint>,
  headers: Headers,
): Facts & { code: ModelErrorCode | undefined } {
  const meaning = meaningOf(complaint);
  let code: ModelErrorCode | undefined = meaning === 'crowded' ? 'server_error' : meaning;
  const advice = headers['x-should-retry'];
  if (advice === 'false' && code && isRetryable(code)) code = 'retry_refused';
  if (advice === 'true' && !/context_overflow|credit_exhausted/.test(`${code}`) && !isRetryable(`${code}`))
    code = 'server_error';
  const asked = `${headers['retry-after'] ?? ''}`;
  const waits = [Number(headers['retry-after-ms']), Number(asked || NaN) * 1000, Date.parse(asked) - Date.now()];
  const wait = waits.find(Number.isFinite) ?? complaint.retryAfterMs;
  return {
    code,
    status: complaint.status,
    ...(wait !== undefined && { retryAfterMs: Math.max(0, wait) }),
    ...(meaning === 'crowded' && { crowded: true }),
  };
}

/** Node's `fetch` keeps the system's code in a cause. */
function networkCodeOf({ code = '', cause }: ErrorInfo): ModelErrorCode | undefined {
  if (/^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|E[MN]FILE|UND_ERR_CONNECT_TIMEOUT)$/.test(code))
    return 'unreachable';
  if (/^(ECONNRESET|EPIPE|ETIMEDOUT|UND_ERR_SOCKET)$/.test(code)) return 'stream_cut';
  return cause && networkCodeOf(cause);
}

/** The way in which a failure suggests an outage. Only `error` may also be caused by the request itself. */
export type Symptom = 'unavailable' | 'no_socket' | 'error';

/** What a failed request means for other requests to the same server. */
export interface Setback {
  symptom: Symptom;
  /** The server asks for a pause of so many milliseconds, or for fewer requests at once. */
  throttle?: number | 'crowded';
}

function lacksDescriptors({ code = '', cause }: ErrorInfo): boolean {
  return /^E[MN]FILE$/.test(code) || (cause !== undefined && lacksDescriptors(cause));
}

function symptomOf({ code, status }: Facts & { code: string }, error: ErrorInfo): Symptom | undefined {
  if (code === 'unreachable') return lacksDescriptors(error) ? 'no_socket' : 'unavailable';
  if (code === 'rate_limited') return 'unavailable';
  if (code === 'server_error') return status === 503 || status === 529 ? 'unavailable' : 'error';
  // A port that is forwarded to a server that is down takes the connection, and then drops it.
  return code === 'stream_cut' && networkCodeOf(error) ? 'error' : undefined;
}

/** Returns `undefined` for a failure that says nothing of the server. `pauseMs` is for a 429. */
export function setbackOf(fault: Facts & { code: string }, error: ErrorInfo, pauseMs: number): Setback | undefined {
  const symptom = symptomOf(fault, error);
  const throttle = fault.crowded ? 'crowded' : fault.code === 'rate_limited' ? pauseMs : undefined;
  return symptom && { symptom, throttle };
}

/** A `ModelError` as plain data, which can cross a port. */
export type Fault = Facts & { code: ModelErrorCode; cause: ErrorInfo };

/** Reads what the user's code threw as if a provider had said it. It knows the errors of the providers' SDKs and the AI SDK. */
export function classify(thrown: unknown): Fault {
  // The AI SDK wraps the last error of its own retries.
  const source = Object(Object(thrown).lastError ?? thrown);
  const cause = describeError(thrown);
  const { status, code = '', message } = describeError(source);
  const given = source.responseHeaders ?? source.headers;
  const headers: Headers = typeof given?.entries === 'function' ? Object.fromEntries(given.entries()) : { ...given };
  if (source.isRetryable === true) headers['x-should-retry'] ??= 'true';
  const said = readComplaint(parseJson(source.responseBody) ?? source.error, status);
  const { code: meant, ...facts } = judge(
    { ...said, kind: `${code} ${said.kind}`, message: said.message || message },
    headers,
  );
  const known = [...RETRYABLE, ...FINAL].find((each) => each === code);
  const found = known ?? networkCodeOf(cause) ?? meant ?? 'adapter_error';
  const billed = thrown instanceof ModelError ? thrown.billed : (status ?? 0) < 400 && found !== 'unreachable';
  return { ...facts, code: found, billed, cause };
}

export function errorOf({ code, cause, ...facts }: Fault): ModelError {
  return new ModelError(code, cause.message, { ...facts, cause: reviveError(cause) });
}
