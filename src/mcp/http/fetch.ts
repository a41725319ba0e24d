// The `fetch` that the official client is given.
import type { FetchLike } from '@modelcontextprotocol/client';
import type { HttpMcpServer } from '../../core/mcp.js';
import { routedFetch } from '../../models/fetch.js';

export function fetchFor(server: HttpMcpServer): FetchLike {
  const home = new URL(server.url);
  return async (target, init) => {
    const url = new URL(target);
    const headers = new Headers(init?.headers);
    // The client would send these to the authorization server too. By host, since it follows a redirect to https.
    if (url.host === home.host) {
      for (const [name, value] of Object.entries(server.headers ?? {}))
        if (!headers.has(name)) headers.set(name, value);
    }
    return routedFetch(url, { ...init, headers });
  };
}
