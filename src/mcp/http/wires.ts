// The official client's two HTTP transports.
import {
  isJSONRPCNotification,
  isJSONRPCRequest,
  SSEClientTransport,
  SseError,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from '@modelcontextprotocol/client';
import { settlesWithin } from '../../core/async.js';
import { describeError } from '../../core/errors.js';
import type { HttpMcpServer } from '../../core/mcp.js';
import { noAnswer, type Wire, type WireContext } from '../wire.js';
import { fetchFor } from './fetch.js';
import { renewingOnce, watched } from './oauth.js';

/** Ending the session is a courtesy, which a dead server must not hold up. */
const GOODBYE_MS = 1_000;

function optionsFor(server: HttpMcpServer, context: WireContext) {
  const fetch = fetchFor(server);
  const authProvider = server.authProvider && watched(server.authProvider, context);
  const isOAuth = authProvider && 'tokens' in authProvider;
  return { authProvider, fetch: isOAuth ? renewingOnce(fetch, server, authProvider) : fetch };
}

/** Exchanges the code that the user came back with for tokens, which the provider saves. */
export function finishAuth(server: HttpMcpServer, callback: URLSearchParams, context: WireContext): Promise<void> {
  return new StreamableHTTPClientTransport(new URL(server.url), optionsFor(server, context)).finishAuth(callback);
}

export function httpWire(server: HttpMcpServer, context: WireContext): Wire {
  const transport = new StreamableHTTPClientTransport(new URL(server.url), optionsFor(server, context));
  const unanswered = new Map<unknown, AbortController>();

  transport.onmessage = (message) => {
    if (!('method' in message)) unanswered.delete(message.id);
  };

  // A server does not answer a cancelled request, so its connection would stay open.
  const hangUp = (id: unknown) => {
    unanswered.get(id)?.abort();
    unanswered.delete(id);
  };

  const send = transport.send.bind(transport);
  transport.send = async (message, options) => {
    if (isJSONRPCNotification(message) && message.method === 'notifications/cancelled') {
      return send(message, options).finally(() => hangUp(message.params?.requestId));
    }
    if (!isJSONRPCRequest(message)) return send(message, options);
    const { id } = message;
    // The client would wait for ever on a request whose response stream ended without an answer.
    const onRequestStreamEnd = () => {
      if (unanswered.has(id)) transport.onmessage?.(noAnswer(id, 'the connection ended before the answer came.'));
    };
    const request = new AbortController();
    unanswered.set(id, request);
    // From version 2026-07-28 on, the client cancels a request by this signal alone.
    options?.requestSignal?.addEventListener('abort', () => unanswered.delete(id));
    await send(message, {
      ...options,
      requestSignal: options?.requestSignal ?? request.signal,
      onRequestStreamEnd,
    }).catch((error) => {
      unanswered.delete(id);
      throw error;
    });
  };

  return {
    transport,
    explain: (error) => explain(error, server),
    async close() {
      await settlesWithin(transport.terminateSession(), GOODBYE_MS);
      await transport.close();
    },
  };
}

export function sseWire(server: HttpMcpServer, context: WireContext): Wire {
  // The stream's own 401 is left to the transport: an error thrown in its `fetch` would come out as mere text.
  const eventSourceInit = { fetch: fetchFor(server) };
  const transport = new SSEClientTransport(new URL(server.url), { ...optionsFor(server, context), eventSourceInit });
  // The session ends with its stream. Left alone, the transport would open another and never shake hands on it.
  transport.onerror = (error) => {
    if (error instanceof SseError) queueMicrotask(() => void transport.close());
  };
  return { transport, explain: (error) => explain(error, server), close: () => transport.close() };
}

function explain(error: unknown, { authProvider }: HttpMcpServer): string | undefined {
  if (error instanceof UnauthorizedError) {
    const isOAuth = authProvider && 'redirectToAuthorization' in authProvider;
    if (!isOAuth) return 'it refused the token of the authProvider.';
    return "the user must authorize first, at the URL that the authProvider's redirectToAuthorization was given.";
  }
  const { message, cause, status = error instanceof SseError ? error.code : undefined } = describeError(error);
  const credentials = authProvider ? 'of its authProvider' : 'in its headers';
  if (status === 401 || status === 403) return `it answered HTTP ${status}. Check the credentials ${credentials}.`;
  if (status === 407) return 'the proxy answered HTTP 407. Check the credentials in HTTPS_PROXY.';
  if (status !== undefined) return `it answered HTTP ${status}. ${message}`;
  return cause && `${message} (${cause.message || cause.code}).`;
}
