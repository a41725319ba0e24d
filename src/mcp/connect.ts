import { onAbort, once } from '../core/async.js';
import type { Tool } from '../core/engine.js';
import { loadPeer } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import type { McpServer } from '../core/mcp.js';
import type { Connection } from './connection.js';
import { checkServer } from './server.js';
import { toolsOf } from './tools.js';

/** A runtime's connections to MCP servers. Each is forgotten once it has closed. */
export class McpConnections {
  readonly #logger: Logger;
  readonly #closing: AbortSignal;
  /** Maps each connection to the function that removes its listener from the user's abort signal. */
  readonly #open = new Map<Connection, (() => void) | undefined>();
  readonly #shared = new WeakMap<McpServer, Promise<Tool[]>>();
  /** Once the program has let go of all of a server's tools, nothing can call that server again. */
  readonly #unused = new FinalizationRegistry<Connection>((connection) => void this.#close(connection));

  /** Aborting `closing` cancels connections in progress. Those that are already established last until `close`. */
  constructor(logger: Logger, closing: AbortSignal) {
    this.#logger = logger;
    this.#closing = closing;
  }

  /** Connects, and lists the server's tools, which share the connection. */
  async connect(server: McpServer): Promise<Tool[]> {
    checkServer(server, 'server');
    const { Connection } = await loadPeer('@modelcontextprotocol/client', 'MCP', () => import('./connection.js'));
    this.#closing.throwIfAborted();
    server.signal?.throwIfAborted();
    const connection = new Connection(server, this.#logger);
    this.#open.set(connection, this.#closeOnAbort(connection, server.signal));
    try {
      const listed = await connection.start(this.#closing);
      const handle = { connection };
      this.#unused.register(handle, connection);
      return toolsOf(server, listed, handle);
    } catch (error) {
      await this.#close(connection);
      server.signal?.throwIfAborted();
      throw error;
    }
  }

  /** Like `connect`, but once for each `server` object. A connection that fails is tried again by the next caller. */
  shared(server: McpServer): Promise<Tool[]> {
    checkServer(server, 'server');
    return once(this.#shared, server, () => this.connect(server));
  }

  async close(): Promise<void> {
    await Promise.all([...this.#open.keys()].map((connection) => this.#close(connection)));
  }

  #closeOnAbort(connection: Connection, signal?: AbortSignal): (() => void) | undefined {
    return signal && onAbort(signal, () => void this.#close(connection));
  }

  async #close(connection: Connection): Promise<void> {
    this.#open.get(connection)?.();
    await connection.close();
    this.#open.delete(connection);
  }
}
