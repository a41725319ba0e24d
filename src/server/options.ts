import { checkAgentName } from '../agents/options.js';
import type { Awaitable } from '../core/async.js';
import * as check from '../core/check.js';
import { CUSTOMER_CHECKS, type Customer } from '../core/customer.js';
import { checkName } from '../core/ids.js';
import { MAX_JSON_CHARACTERS } from '../core/json.js';
import type { Wait } from '../core/waits.js';

/** Who is calling. `context` and `accounts` go with each of their posts. */
export interface Caller extends Customer {
  owner: string;
}

export interface HandlerLimits {
  /** The size of a request's body. */
  bodyBytes: number;
  /** How many of one owner's posts may be queued or running, in all processes together. */
  posts: number;
  /** How many replies one owner may be reading from this handler. */
  streams: number;
}

export interface HandlerOptions {
  /**
   * Authenticates a request. Return `null` or `undefined` if it is not signed in, and the response is a 401. If this
   * throws, the error is logged and the response is a 500.
   */
  identify(request: Request): Awaitable<Caller | null | undefined>;
  /** The path at which the handler is mounted, such as `/api`. */
  basePath?: string;
  /** The agents to offer. By default, all of the runtime's that hold conversations. */
  agents?: string[];
  /** Other origins whose pages may call, such as `https://app.example.com`. */
  origins?: string[];
  /** Whether a conversation's owner may see and answer this approval or `waitFor`. By default they may answer all. */
  ownerAnswers?(wait: Wait): boolean;
  limits?: Partial<HandlerLimits>;
  /** How long a stream may be silent before it is sent a keep-alive comment. */
  keepAliveMs?: number;
}

/** `useChat` sends the whole history with each message, images included. */
export const DEFAULT_LIMITS: HandlerLimits = { bodyBytes: MAX_JSON_CHARACTERS, posts: 64, streams: 64 };

/** Well inside the minute after which most proxies close a silent connection. */
export const KEEP_ALIVE_MS = 15_000;

const checkOrigin = check.is(
  'an origin such as https://app.example.com, with no path',
  (value) => typeof value === 'string' && /^[a-z][a-z\d+.-]*:\/\/[^/?#*\sA-Z]+$/.test(value),
);

const checkBasePath = check.is(
  'a path such as /api',
  (value) => typeof value === 'string' && /^(\/[\w.~-]+)*\/?$/.test(value),
);

export const checkHandlerOptions = check.shape(
  {
    identify: check.callback,
    basePath: checkBasePath,
    agents: check.listOf(checkAgentName),
    origins: check.listOf(checkOrigin),
    ownerAnswers: check.callback,
    limits: check.shape({
      bodyBytes: check.integer(1, 256 * 1024 * 1024),
      posts: check.integer(1),
      streams: check.integer(1),
    } satisfies check.Checks<HandlerLimits>),
    keepAliveMs: check.milliseconds(1),
  } satisfies check.Checks<HandlerOptions>,
  ['identify'],
);

export const checkCaller = check.shape({ ...CUSTOMER_CHECKS, owner: checkName } satisfies check.Checks<Caller>, [
  'owner',
]);
