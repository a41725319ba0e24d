// What can go wrong in a model call, in one vocabulary for every provider, and which of it is worth another try.
import { type ErrorInfo, RookeryError, reviveError } from '../core/errors.js';
import type { Metered } from '../core/model.js';

const RETRYABLE = ['rate_limited', 'server_error', 'unreachable', 'stream_cut', 'stream_stalled'] as const;
const FINAL = [
  'auth_failed',
  'bad_request',
  'model_not_found',
  'credit_exhausted',
  'context_overflow',
  'reply_too_large',
  'adapter_error',
] as const;

export type ModelErrorCode = (typeof RETRYABLE)[number] | (typeof FINAL)[number] | SetupCode;

/** A proxy that cannot be used, or an SDK that is not installed. */
export type SetupCode = 'invalid_option' | 'missing_dependency';

/** No server may park an engine for longer than this between tries. */
const MAX_DELAY_MS = 60_000;

export class ModelError extends RookeryError {
  declare readonly code: ModelErrorCode;
  declare status?: number;
  declare retryAfterMs?: number;
  /** The last that the provider reported. For a reply that did not finish, it may count too little output. */
  declare usage?: Metered;
  /** False when the provider surely did no work. */
  billed = true;

  constructor(
    code: ModelErrorCode,
    message: string,
    { cause, ...facts }: Partial<Pick<ModelError, 'cause' | 'status' | 'retryAfterMs' | 'usage' | 'billed'>> = {},
  ) {
    super(code, message, cause === undefined ? undefined : { cause });
    Object.assign(this, facts);
  }
}

export function isRetryable(code: string): boolean {
  return RETRYABLE.some((retryable) => retryable === code);
}

/** The wait before retry number `retry`, which counts from 1. Jitter keeps engines that failed together apart. */
export function retryDelay(error: { retryAfterMs?: number }, retry: number, backoffMs: number): number {
  const backoff = Math.min(backoffMs * 2 ** Math.min(retry - 1, 30), MAX_DELAY_MS);
  const asked = error.retryAfterMs ?? 0;
  return Math.ceil(Math.min(Math.max(asked, backoff / 2) + (Math.random() * backoff) / 2, MAX_DELAY_MS));
}

/** An error in a provider's own terms. */
export interface Complaint {
  status?: number;
  /** Its code and its type, joined. */
  kind: string;
  message: string;
}

const OVERFLOW_WORDS =
  /context (length|window|size|limit)|(prompt|input) is too long|input token count.*exceeds|maximum prompt length/i;
const MISSING_MODEL_WORDS = /\bmodel\b.{0,80}(not found|not exist)|(invalid|unknown|not a valid|no such) model/i;

/** First match wins. Codes outrank words, since one provider's rate limit is worded like another's billing error. */
const RULES: [ModelErrorCode, (complaint: Complaint & { status: number }) => boolean][] = [
  ['credit_exhausted', ({ status, kind }) => status === 402 || /insufficient_quota|billing/.test(kind)],
  ['context_overflow', ({ status, kind }) => status === 413 || /context_length|context_size|context_window/.test(kind)],
  ['rate_limited', ({ status, kind }) => status === 429 || /rate_limit|RESOURCE_EXHAUSTED/.test(kind)],
  ['credit_exhausted', ({ message }) => /credit balance|insufficient (balance|credit|funds)/i.test(message)],
  ['context_overflow', ({ message }) => OVERFLOW_WORDS.test(message)],
  ['server_error', ({ status }) => status >= 500 || status === 408 || status === 409],
  ['model_not_found', ({ status, kind }) => status === 404 || /model_not_found|not_found_error/.test(kind)],
  [
    'auth_failed',
    ({ status, kind }) => status === 401 || status === 403 || /authentication|permission|api_key/.test(kind),
  ],
  [
    'auth_failed',
    ({ status, message }) => status === 400 && /(valid|incorrect) api key|api key not valid/i.test(message),
  ],
  ['model_not_found', ({ message }) => MISSING_MODEL_WORDS.test(message)],
  ['bad_request', ({ status, kind }) => status >= 300 || /invalid_(request|prompt)/.test(kind)],
  ['server_error', ({ kind }) => /overloaded|server_error|api_error/.test(kind)],
];

export function codeOf(complaint: Complaint): ModelErrorCode | undefined {
  const known = { ...complaint, status: complaint.status ?? 0 };
  return RULES.find(([, matches]) => matches(known))?.[0];
}

/** Node's `fetch` keeps the system's code in a cause. */
function networkCodeOf({ code = '', cause }: ErrorInfo): ModelErrorCode | undefined {
  if (/^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|UND_ERR_CONNECT_TIMEOUT)$/.test(code))
    return 'unreachable';
  if (/^(ECONNRESET|EPIPE|ETIMEDOUT|UND_ERR_SOCKET)$/.test(code)) return 'stream_cut';
  return cause && networkCodeOf(cause);
}

/** Reads what a user's adapter threw as if a provider had said it. */
export function classify(error: ErrorInfo): ModelError {
  const { status, message } = error;
  const known = [...RETRYABLE, ...FINAL].find((code) => code === error.code);
  const code = known ?? codeOf({ status, message, kind: error.code ?? '' }) ?? networkCodeOf(error) ?? 'adapter_error';
  const billed = (status ?? 0) < 400 && code !== 'unreachable';
  return new ModelError(code, message, { status, billed, cause: reviveError(error) });
}
