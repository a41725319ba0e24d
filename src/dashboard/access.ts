// Who may use the dashboard. It can approve tool calls, so any other page in the user's browser is a threat.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { isIPv6 } from 'node:net';
import { RookeryError } from '../core/errors.js';

export const LOOPBACK_NAMES = ['localhost', '127.0.0.1', '[::1]'];

/** A name or an address as a browser would spell it, without its port. Nothing if it is neither. */
export function hostnameOf(host: string): string | undefined {
  const url = `http://${isIPv6(host) ? `[${host}]` : host}`;
  return /^[\p{L}\p{N}_.:[\]-]+$/u.test(host) && URL.canParse(url) ? new URL(url).hostname : undefined;
}

const digest = (text: string) => createHash('sha256').update(text).digest();

/** Throws unless the request names this server, comes from its own page, and carries the token. */
export function admit({ headers }: IncomingMessage, given: string, allowed: { names: string[]; token: string }): void {
  const { host = '', origin } = headers;
  // Any port will do, since tunnels and containers change it. It is the name that DNS rebinding cannot fake.
  if (!allowed.names.includes(hostnameOf(host) ?? ''))
    throw new RookeryError('host_refused', 'The dashboard does not answer to this host name. See --allow-host.');
  if (origin !== undefined && origin !== `http://${host}` && origin !== `https://${host}`)
    throw new RookeryError('origin_refused', 'The dashboard does not answer to pages from another origin.');
  if (!timingSafeEqual(digest(given), digest(allowed.token)))
    throw new RookeryError('token_refused', 'The token is missing or wrong. Open the URL that the dashboard printed.');
}
