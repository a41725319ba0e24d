import type { CallToolResult, Client, Tool as ListedTool } from '@modelcontextprotocol/client';
import { abortable } from '../core/async.js';
import { MAX_TIMER_MS } from '../core/check.js';
import { describeError, messageOf, RookeryError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import type { McpServer } from '../core/mcp.js';
import { isAuthFailure } from './http/oauth.js';
import { finishAuth } from './http/wires.js';
import { Secrets } from './secrets.js';
import { isLocal, labelOf } from './server.js';
import { CONNECT_MS, Session } from './session.js';
import { CONNECTION_CLOSED, type WireContext } from './wire.js';

/** One connection to a server, shared by all callers. When it is lost, the next call makes another. */
export class Connection {
  readonly context: WireContext;
  readonly #server: McpServer;
  /** The current session, and any replaced ones that still have calls in flight. */
  readonly #sessions = new Set<Session>();
  #current: Session | undefined;
  #idle: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(server: McpServer, logger: Logger) {
    this.#server = server;
    const secrets = new Secrets(server);
    const label = labelOf(server);
    const hidden = (text: unknown) => secrets.hideInError(String(text));
    this.context = {
      secrets,
      debug: (text) => logger.debug({ server: label, text: hidden(text) }, 'MCP server output'),
      warn: (text) => logger.warn({ server: label }, `MCP server ${label}: ${hidden(text)}`),
    };
  }

  /** Connects for the first time, and returns the server's tools from every page of its list. */
  async start(signal: AbortSignal): Promise<ListedTool[]> {
    const server = this.#server;
    if (!isLocal(server) && server.authCallback) {
      await abortable(finishAuth(server, server.authCallback, this.context), signal).catch((error) => {
        signal.throwIfAborted();
        throw this.#unauthorized(this.context.secrets.hideInError(messageOf(error)));
      });
    }
    const { tools } = await this.#request(
      (client) => client.listTools(undefined, { signal, timeout: CONNECT_MS }),
      signal,
    );
    return tools;
  }

  /** The signal cancels the call on the server too. It is the only limit on how long the call may take. */
  callTool(tool: ListedTool, args: Record<string, unknown>, signal: AbortSignal): Promise<CallToolResult> {
    // A later session has listed no tools, and the definition says which arguments also go in HTTP headers.
    const options = { signal, timeout: MAX_TIMER_MS, toolDefinition: tool };
    return this.#request((client) => client.callTool({ name: tool.name, arguments: args }, options), signal);
  }

  /** Never rejects. */
  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#idle);
    await Promise.all([...this.#sessions].map((session) => this.#end(session)));
  }

  async #request<T>(send: (client: Client) => Promise<T>, signal: AbortSignal, isRetry = false): Promise<T> {
    if (this.#closed) throw new RookeryError('closed', `The connection to ${this.#subject} is closed.`);
    clearTimeout(this.#idle);
    this.#current ??= this.#open();
    const session = this.#current;
    let client: Client | undefined;
    session.calls++;
    try {
      client = await abortable(session.ready, signal);
      return await send(client);
    } catch (error) {
      signal.throwIfAborted();
      if (!client || isRetry || !isSessionUnknown(error)) throw this.#errorOf(session, error, client !== undefined);
      // The server refused the call without running it, so it is safe to send again.
      this.#forget(session);
      return await this.#request(send, signal, true);
    } finally {
      if (--session.calls === 0) this.#rest(session);
    }
  }

  #open(): Session {
    const session: Session = new Session(this.#server, this.context, () => void this.#end(session));
    this.#sessions.add(session);
    return session;
  }

  #rest(session: Session): void {
    const { idleMs } = this.#server;
    if (session !== this.#current) void this.#end(session);
    else if (idleMs) this.#idle = setTimeout(() => void this.#end(session), idleMs).unref();
  }

  #forget(session: Session): void {
    if (this.#current === session) this.#current = undefined;
  }

  async #end(session: Session): Promise<void> {
    this.#forget(session);
    await session.close();
    this.#sessions.delete(session);
  }

  #errorOf(session: Session, error: unknown, wasConnected: boolean): RookeryError {
    const reason = session.explain(error);
    const subject = this.#subject;
    if (isAuthFailure(error)) return this.#unauthorized(reason);
    if (!wasConnected) return new RookeryError('mcp_connect_failed', `Could not connect to ${subject}: ${reason}`);
    const { name, code, status } = describeError(error);
    // A 5xx does not prove that the call was rejected: a gateway that times out sends one while the tool keeps running.
    const isRefusal =
      status === undefined ? name === 'ProtocolError' && Number(code) !== CONNECTION_CLOSED : status < 500;
    if (isRefusal) return new RookeryError('mcp_error', `The call to ${subject} failed: ${reason}`);
    return new RookeryError('mcp_disconnected', `The call to ${subject} failed, and its outcome is unknown: ${reason}`);
  }

  #unauthorized(reason: string): RookeryError {
    return new RookeryError('mcp_unauthorized', `Could not sign in to ${this.#subject}: ${reason}`);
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
