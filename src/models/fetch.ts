// `fetch` that obeys `HTTPS_PROXY`, of which Node's own knows nothing.
import type { IncomingMessage } from 'node:http';
import { type Route, routeTo } from './route.js';

const WITHOUT_BODY = [204, 205, 304];

export async function routedFetch(url: URL, init: RequestInit): Promise<Response> {
  if (!(await routeTo(url, {})).proxied) return fetch(url, init);

  const request = new Request(url, { method: init.method, body: init.body, headers: init.headers });
  const body = Buffer.from(await request.arrayBuffer());
  const route = await routeTo(url, {
    ...Object.fromEntries(request.headers),
    'accept-encoding': 'identity',
    ...(request.body && { 'content-length': String(body.length) }),
  });
  return send(route, request.method, body, init.signal ?? undefined);
}

/** Redirects are left to the caller. A new tunnel each time, since one that had gone stale would leave a call's outcome unknown. */
async function send(route: Route, method: string, body: Buffer, signal?: AbortSignal): Promise<Response> {
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    route
      .request({ ...route.options, method, headers: route.headers, agent: route.fresh, signal }, resolve)
      // The MCP client tells a network failure by this class, which is what `fetch` throws.
      .on('error', (cause) => reject(signal?.aborted ? signal.reason : new TypeError('fetch failed', { cause })))
      .end(body);
  });
  const { statusCode: status = 0, headersDistinct } = response;
  const headers = Object.entries(headersDistinct).map(([name, values = []]) => [name, values.join(', ')]);
  if (!WITHOUT_BODY.includes(status)) return new Response(response, { status, headers });
  response.resume();
  return new Response(null, { status, headers });
}
