import { createRequire } from 'node:module';
import { type CallToolResult, Client, type Tool as McpTool } from '@modelcontextprotocol/client';
import { abortable } from '../core/async.js';
import { MAX_TIMER_MS } from '../core/check.js';
import { describeError, messageOf, RookeryError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import { clip } from '../core/text.js';
import { httpWire } from './http.js';
import { isLocal, labelOf, type McpServer, withoutSecrets } from './server.js';
import { stdioWire } from './stdio.js';
import type { Wire } from './wire.js';

interface Session {
  client: Client;
  wire: Wire;
  /** Settles when the handshake ends. */
  ready: Promise<void>;
  calls: number;
  closed?: Promise<void>;
}

/** Long, because `npx` may have to download the server first. */
const CONNECT_MS = 60_000;
/** An end to a server whose cursors never run out. */
const MAX_PAGES = 1_000;
const MAX_REASON_LENGTH = 2_000;

/** One connection to a server, shared by all callers. When it is lost, the next call makes another. */
export class Connection {
  readonly #server: McpServer;
  readonly #logger: Logger;
  /** The current one, and any that calls are still leaving. */
  readonly #sessions = new Set<Session>();
  #current: Session | undefined;
  #closed = false;

  constructor(server: McpServer, logger: Logger) {
    this.#server = server;
    this.#logger = logger;
  }

  /** Every page of them. */
  async listTools(signal?: AbortSignal): Promise<McpTool[]> {
    signal?.throwIfAborted();
    const options = { signal, timeout: CONNECT_MS };
    const { tools } = await this.#request((client) => client.listTools(undefined, options), signal);
    return tools;
  }

  /** The signal cancels the call on the server too. It is the only limit on how long the call may take. */
  callTool(name: string, args: Record<string, unknown>, signal: AbortSignal): Promise<CallToolResult> {
    const options = { signal, timeout: MAX_TIMER_MS };
    return this.#request((client) => client.callTool({ name, arguments: args }, options), signal);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#sessions].map((session) => this.#end(session)));
  }

  async #request<T>(send: (client: Client) => Promise<T>, signal?: AbortSignal, isRetry = false): Promise<T> {
    if (this.#closed) throw new RookeryError('closed', `The connection to ${this.#subject} is closed.`);
    this.#current ??= this.#open();
    const session = this.#current;
    await (signal ? abortable(session.ready, signal) : session.ready);
    session.calls++;
    try {
      return await send(session.client);
    } catch (error) {
      signal?.throwIfAborted();
      if (isRetry || !isSessionUnknown(error)) throw this.#callError(session, error);
      // The server refused the call without running it, so it is safe to send again.
      this.#forget(session);
      return await this.#request(send, signal, true);
    } finally {
      if (--session.calls === 0 && session !== this.#current) void this.#end(session);
    }
  }

  #open(): Session {
    const server = this.#server;
    const log = (text: unknown) => {
      this.#logger.debug({ server: labelOf(server), text: withoutSecrets(String(text), server) }, 'MCP server output');
    };
    const wire = isLocal(server) ? stdioWire(server, log) : httpWire(server);
    const { name, version } = createRequire(import.meta.url)('../package.json');
    const logger = { debug: log, info: log, warn: log, error: log };
    const client = new Client({ name, version }, { listMaxPages: MAX_PAGES, logger });
    client.onerror = (error) => log(error.message);
    client.onclose = () => {
      this.#forget(session);
      const wasConnected = client.getServerVersion() !== undefined;
      if (wasConnected && !session.closed) this.#logger.warn({ server: labelOf(server) }, 'an MCP server has gone');
      this.#sessions.delete(session);
    };
    const ready = client.connect(wire.transport, { timeout: CONNECT_MS }).catch(async (error) => {
      const reason = this.#reason(session, error);
      await this.#end(session);
      throw new RookeryError('mcp_connect_failed', `Could not connect to ${this.#subject}: ${reason}`);
    });
    const session: Session = { client, wire, ready, calls: 0 };
    this.#sessions.add(session);
    return session;
  }

  #forget(session: Session): void {
    if (this.#current === session) this.#current = undefined;
  }

  #end(session: Session): Promise<void> {
    this.#forget(session);
    session.closed ??= Promise.resolve()
      .then(() => session.wire.close())
      .catch((err) => this.#logger.warn({ err }, 'an MCP connection did not close cleanly'))
      .finally(() => this.#sessions.delete(session));
    return session.closed;
  }

  #callError(session: Session, error: unknown): RookeryError {
    const reason = this.#reason(session, error);
    const { name, code, status } = describeError(error);
    // A 5xx is no refusal: a gateway that gave up waiting sends one while the tool runs on.
    const isRefusal = status === undefined ? name === 'ProtocolError' && code !== '-32000' : status < 500;
    if (isRefusal) return new RookeryError('mcp_error', `The call to ${this.#subject} failed: ${reason}`);
    const message = `The call to ${this.#subject} failed, and its outcome is unknown: ${reason}`;
    return new RookeryError('mcp_disconnected', message);
  }

  #reason({ wire }: Session, error: unknown): string {
    return clip(withoutSecrets(wire.explain(error) ?? messageOf(error), this.#server), MAX_REASON_LENGTH);
  }

  get #subject(): string {
    return `the MCP server ${labelOf(this.#server)}`;
  }
}

/** What a restarted HTTP server says to an old session: 404 by the specification, and 400 from many in practice. */
function isSessionUnknown(error: unknown): boolean {
  const { status, message } = describeError(error);
  return status === 404 || (status === 400 && /session|not initialized/i.test(message));
}
