import { RookeryError } from '../../core/errors.js';
import { type Api, CLOCK_HEADER } from '../protocol.js';

const token = new URLSearchParams(location.search).get('token');

/** Long enough for a busy ledger, and an end to a connection that has silently died. */
const TIMEOUT_MS = 60_000;

let skewMs = 0;

/** The time by the server's clock. */
export function now(): number {
  return Date.now() + skewMs;
}

function offline(): never {
  throw new RookeryError('offline', 'The dashboard’s server cannot be reached.');
}

export async function ask<K extends keyof Api>(name: K, args: Parameters<Api[K]>[0]): Promise<ReturnType<Api[K]>> {
  const response = await fetch(`api/${name}`, {
    method: 'POST',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
    body: JSON.stringify(args),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => undefined);
  const clock = response?.headers.get(CLOCK_HEADER);
  if (!response || !clock) return offline();
  // Less than this is the answer's own delay, and to follow it would make times jitter.
  if (Math.abs(Number(clock) - now()) > 1000) skewMs = Number(clock) - Date.now();
  const body = await response.json().catch(offline);
  if (!response.ok) throw new RookeryError(body.code, body.message);
  return body;
}
