// What the dashboard and `rookery serve` share: a port, the host names that they answer to, and a token.
import { createHash, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import type { Server } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { refuse } from './check.js';
import { describeError, RookeryError } from './errors.js';

export interface Place {
  host: string;
  /** If omitted, the server's default port is used, or any free port if that is taken. */
  port?: number;
  allowedHosts: string[];
}

const LOOPBACK_NAMES = ['localhost', '127.0.0.1', '[::1]'];

/** A name or an address as a browser would spell it, without its port. Returns `undefined` if it is neither. */
function hostnameOf(host: string): string | undefined {
  const url = `http://${isIPv6(host) ? `[${host}]` : host}`;
  return /^[\p{L}\p{N}_.:[\]-]+$/u.test(host) && URL.canParse(url) ? new URL(url).hostname : undefined;
}

const digest = (text: string) => createHash('sha256').update(text).digest();

export function isToken(given: string, token: string): boolean {
  return timingSafeEqual(digest(given), digest(token));
}

/** `what` names the server in an error. `answersTo` takes a `Host` header. */
export async function listen(server: Server, what: string, usualPort: number, { host, port, allowedHosts }: Place) {
  const own = hostnameOf(host) ?? refuse('--host must be a host name or an address.');
  const everywhere = own === '0.0.0.0' || own === '[::]';
  const allowed = allowedHosts.map(
    (name) => hostnameOf(name) ?? refuse('--allow-host must be a host name or an address, such as dash.example.com.'),
  );
  const names = [...LOOPBACK_NAMES, ...allowed, ...(everywhere ? [] : [own])];

  const listenOn = (on: number) => once(server.listen(on, own.replace(/^\[|\]$/g, '')), 'listening');
  try {
    await listenOn(port ?? usualPort).catch((error) =>
      port === undefined && error.code === 'EADDRINUSE' ? listenOn(0) : Promise.reject(error),
    );
  } catch (cause) {
    const { code } = describeError(cause);
    const why = code === 'EADDRINUSE' ? 'the port is in use' : code;
    throw new RookeryError('listen_failed', `${what} cannot listen on ${own}:${port ?? usualPort}: ${why}.`, { cause });
  }

  const bound = server.address() as AddressInfo;
  return {
    url: `http://${everywhere ? (allowed[0] ?? 'localhost') : own}:${bound.port}/`,
    /** Other machines can connect. */
    exposed: !/^(127\.|::1$)/.test(bound.address),
    // Any port will do, since tunnels and containers change it. It is the name that DNS rebinding cannot fake.
    answersTo: (header = '') => names.includes(hostnameOf(header) ?? ''),
  };
}
