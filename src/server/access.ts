// Who may call: which pages, and which people.
import type { MiddlewareHandler } from 'hono';
import { messageOf, RookeryError } from '../core/errors.js';
import { type Caller, checkCaller, type HandlerOptions } from './options.js';

export type Env = { Variables: { caller: Caller } };

/**
 * A browser sends its cookies with a request that any page makes. `Sec-Fetch-Site` says which site that page came from,
 * and is still correct behind a proxy that changes `Host`. Programs send neither header.
 */
function isAllowed({ headers, url }: Request, origins: string[]): boolean {
  const origin = headers.get('origin');
  const site = headers.get('sec-fetch-site');
  if (origin !== null && origins.includes(origin)) return true;
  if (site !== null) return site === 'same-origin' || site === 'none';
  return origin === null || URL.parse(origin)?.host === (headers.get('host') ?? new URL(url).host);
}

export function refuseOtherOrigins(origins: string[]): MiddlewareHandler {
  return (c, next) => {
    if (isAllowed(c.req.raw, origins)) return next();
    throw new RookeryError(
      'origin_refused',
      'Requests from that origin are not allowed. The server must list it in its origins option.',
    );
  };
}

export function signIn(identify: HandlerOptions['identify']): MiddlewareHandler<Env> {
  return async (c, next) => {
    let caller: Awaited<ReturnType<typeof identify>>;
    try {
      caller = await identify(c.req.raw);
      if (caller) checkCaller(caller, 'The result of identify');
    } catch (cause) {
      // Whatever its code, it is the server's fault and not for the client to read.
      throw new Error(`identify failed: ${messageOf(cause)}`, { cause });
    }
    if (!caller) throw new RookeryError('not_signed_in', 'You are not signed in.');
    c.set('caller', caller);
    await next();
  };
}
