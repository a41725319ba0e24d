// The `fetch` that the official client is given. Node's own knows nothing of `HTTPS_PROXY`.
import type { IncomingMessage } from 'node:http';
import type { FetchLike } from '@modelcontextprotocol/client';
import { type Route, routeTo } from '../../models/route.js';
import type { RemoteServer } from '../server.js';

const WITHOUT_BODY = [204, 205, 304];

export function fetchFor(server: RemoteServer): FetchLike {
  const home = new URL(server.url);
  return async (target, init) => {
    const url = new URL(target);
    const headers = new Headers(init?.headers);
    // The client would send these to the authorization server too. By host, since it follows a redirect to https.
    if (url.host === home.host) {
      for (const [name, value] of Object.entries(server.headers ?? {}))
        if (!headers.has(name)) headers.set(name, value);
    }
    if (!(await routeTo(url, {})).proxied) return fetch(url, { ...init, headers });

    const request = new Request(url, { method: init?.method, body: init?.body, headers });
    const body = Buffer.from(await request.arrayBuffer());
    const route = await routeTo(url, {
      ...Object.fromEntries(request.headers),
      'accept-encoding': 'identity',
      ...(request.body && { 'content-length': String(body.length) }),
    });
    return send(route, request.method, body, init?.signal ?? undefined);
  };
}

/** Redirects are left to the client. A new tunnel each time, since one that had gone stale would leave a call's outcome unknown. */
async function send(route: Route, method: string, body: Buffer, signal?: AbortSignal): Promise<Response> {
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    route
      .request({ ...route.options, method, headers: route.headers, agent: route.fresh, signal }, resolve)
      // The client tells a network failure by this class, which is what `fetch` throws.
      .on('error', (cause) => reject(signal?.aborted ? signal.reason : new TypeError('fetch failed', { cause })))
      .end(body);
  });
  const { statusCode: status = 0, headersDistinct } = response;
  const headers = Object.entries(headersDistinct).map(([name, values = []]) => [name, values.join(', ')]);
  if (!WITHOUT_BODY.includes(status)) return new Response(response, { status, headers });
  response.resume();
  return new Response(null, { status, headers });
}
