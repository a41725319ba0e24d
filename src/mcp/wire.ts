import type { JSONRPCMessage, RequestId, Transport } from '@modelcontextprotocol/client';
import type { Secrets } from './secrets.js';

/** A transport, with what the official client's interface lacks. */
export interface Wire {
  transport: Transport;
  /** Why the connection failed, if the wire knows better than the error does. */
  explain(error: unknown): string | undefined;
  /** Leaves no process or socket behind. */
  close(): Promise<void>;
}

/** What all the wires to one server share. */
export interface WireContext {
  secrets: Secrets;
  /** Both hide the secrets. */
  debug(text: unknown): void;
  warn(text: unknown): void;
}

/** The JSON-RPC code that MCP implementations use for a lost connection. */
export const CONNECTION_CLOSED = -32000;

/** Makes an error response for a request that will never be answered, so that only that request fails, and at once. */
export function noAnswer(id: RequestId, message: string): JSONRPCMessage {
  return { jsonrpc: '2.0', id, error: { code: CONNECTION_CLOSED, message } };
}
