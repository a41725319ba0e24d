// The errors that clients see. Messages from providers, tools and databases may contain keys and paths, so they are
// never passed on.
import { RookeryError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import type { Ending, Status } from '../core/result.js';

export interface Problem {
  code: string;
  message: string;
}

/** By code, the errors that a request itself can cause. Where there is no message here, the error's own is safe to pass on. */
const REFUSALS: Record<string, { status: number; message?: string }> = {
  invalid_option: { status: 400 },
  invalid_answer: { status: 400 },
  unstorable_value: { status: 400 },
  not_signed_in: { status: 401 },
  origin_refused: { status: 403 },
  not_found: { status: 404, message: 'There is no such agent, conversation or wait.' },
  unknown_agent: { status: 404, message: 'There is no such agent, conversation or wait.' },
  already_decided: { status: 409 },
  approval_withdrawn: { status: 409 },
  wait_withdrawn: { status: 409 },
  conversation_busy: { status: 409 },
  task_changed: { status: 409, message: 'That message id has been used for another message.' },
  body_too_large: { status: 413 },
  file_refused: { status: 415 },
  inbox_full: { status: 429 },
  too_many_posts: { status: 429 },
  too_many_streams: { status: 429 },
  missing_dependency: { status: 501 },
  agent_not_served: { status: 503, message: 'The agent is not running. Your message is kept, and will be answered.' },
  closed: { status: 503, message: 'This server is shutting down. Reconnect, and the reply will go on.' },
};

export const notFound = () => new RookeryError('not_found', 'Not found.');

/** An error that is not the request's fault is logged, and the client learns only that there was one. */
export function problemOf(error: unknown, logger: Logger): Problem & { status: number } {
  if (error instanceof RookeryError && Object.hasOwn(REFUSALS, error.code))
    return { code: error.code, message: error.message, status: 500, ...REFUSALS[error.code] };
  logger.error({ err: error }, 'A request failed');
  return { code: 'internal', message: 'The server had an error. Try again.', status: 500 };
}

/** In plain text, since `useChat` shows the whole body as the error's message. */
export function responseOf({ code, message, status }: Problem & { status: number }): Response {
  const headers = {
    'content-type': 'text/plain; charset=utf-8',
    'rookery-error': code,
    ...(status === 401 && { 'www-authenticate': 'Bearer' }),
    ...((status === 429 || status === 503) && { 'retry-after': '1' }),
  };
  return new Response(message, { status, headers });
}

const ENDINGS: Record<Exclude<Status, 'completed'>, string> = {
  max_rounds: 'The agent stopped because it had taken too many steps.',
  context_limit: 'The conversation is too long for the model.',
  wall_clock: 'The agent ran out of time.',
  stop_condition: 'The agent reached one of its limits.',
  step_timeout: 'A step took too long.',
  stalled: 'The agent stopped because it was making no progress.',
  guardrail_blocked: 'The reply was blocked.',
  budget_exceeded: 'The spending limit has been reached. The reply will go on once it is raised.',
  credit_exhausted: "The model's account has run out of credit.",
  cancelled: 'The reply was stopped.',
  failed: 'The agent failed.',
};

const FAILURES: Record<string, string> = {
  auth_failed: "The model refused the server's credentials.",
  bad_request: 'The model refused the request.',
  model_not_found: 'The model could not be found.',
  rate_limited: 'The model is too busy. Try again later.',
  server_error: 'The model had an error. Try again.',
  unavailable: 'The model is unavailable. Try again later.',
  unreachable: 'The model could not be reached. Try again later.',
};

export function problemOfEnding({ status, error }: Ending<string>): Problem {
  const code = error?.code ?? '';
  if (status === 'failed' && Object.hasOwn(FAILURES, code)) return { code, message: FAILURES[code] as string };
  return { code: status, message: ENDINGS[status as keyof typeof ENDINGS] ?? ENDINGS.failed };
}
