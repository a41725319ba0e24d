// Who may use the dashboard. It can approve tool calls, so any other page in the user's browser is a threat.
import type { IncomingMessage } from 'node:http';
import { RookeryError } from '../core/errors.js';
import { isToken } from '../core/listen.js';

/** Throws unless the request names this server, comes from its own page, and carries the token. */
export function admit(
  { headers }: IncomingMessage,
  given: string,
  allowed: { answersTo(host?: string): boolean; token: string },
): void {
  const { host, origin } = headers;
  if (!allowed.answersTo(host))
    throw new RookeryError('host_refused', 'The dashboard does not answer to this host name. See --allow-host.');
  if (origin !== undefined && origin !== `http://${host}` && origin !== `https://${host}`)
    throw new RookeryError('origin_refused', 'The dashboard does not answer to pages from another origin.');
  if (!isToken(given, allowed.token))
    throw new RookeryError('token_refused', 'The token is missing or wrong. Open the URL that the dashboard printed.');
}
