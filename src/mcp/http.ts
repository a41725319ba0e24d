import { isJSONRPCNotification, isJSONRPCRequest, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { settlesWithin } from '../core/async.js';
import { describeError } from '../core/errors.js';
import type { RemoteServer } from './server.js';
import type { Wire } from './wire.js';

/** Ending the session is a courtesy, which a dead server must not hold up. */
const GOODBYE_MS = 1_000;
/** The JSON-RPC code that MCP implementations use for a lost connection. */
const CONNECTION_CLOSED = -32000;

export function httpWire({ url, headers }: RemoteServer): Wire {
  const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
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
      const error = { code: CONNECTION_CLOSED, message: 'the connection ended before the answer came.' };
      if (unanswered.has(id)) transport.onmessage?.({ jsonrpc: '2.0', id, error });
    };
    const request = new AbortController();
    unanswered.set(id, request);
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

    explain(error) {
      const { status, message, cause } = describeError(error);
      if (status === 401 || status === 403) return `it answered HTTP ${status}. Check the credentials in its headers.`;
      if (status !== undefined) return `it answered HTTP ${status}. ${message}`;
      return cause && `${message} (${cause.message || cause.code}).`;
    },

    async close() {
      await settlesWithin(transport.terminateSession(), GOODBYE_MS);
      await transport.close();
    },
  };
}
