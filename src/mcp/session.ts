// Finds the transport and the protocol version that a server speaks, and holds the client that results.
import { createRequire } from 'node:module';
import { Client } from '@modelcontextprotocol/client';
import { abortable } from '../core/async.js';
import { MAX_TIMER_MS } from '../core/check.js';
import { describeError, messageOf } from '../core/errors.js';
import type { McpServer } from '../core/mcp.js';
import { clip } from '../core/text.js';
import { isAuthFailure } from './http/oauth.js';
import { httpWire, sseWire } from './http/wires.js';
import { mendReplies } from './mend.js';
import { isLocal } from './server.js';
import { stdioWire } from './stdio/wire.js';
import type { Wire, WireContext } from './wire.js';

/** Long, because `npx` may have to download the server first. */
export const CONNECT_MS = 60_000;
/** An older server may never answer a method that it does not know. */
const PROBE_MS = 5_000;
/** Stops the listing if a server keeps returning another page. */
const MAX_PAGES = 1_000;
const MAX_REASON_LENGTH = 2_000;

/** The first version that has no `initialize` handshake. */
const STATELESS = { pin: '2026-07-28' };

interface Way {
  wire(): Wire;
  version: 'legacy' | typeof STATELESS;
  /** Makes it a probe: it is given this long, and if it fails, the next way's failure is the one to report. */
  probeMs?: number;
  /** Whether it is worth trying after this failure. */
  after?(error: unknown): boolean;
}

function waysTo(server: McpServer, context: WireContext): Way[] {
  if (isLocal(server)) {
    // The handshake goes first, because many older servers exit or hang if anything comes before it.
    const wire = () => stdioWire(server, context);
    return [
      { wire, version: 'legacy' },
      { wire, version: STATELESS, after: isHandshakeRefused },
    ];
  }
  const sse: Way = { wire: () => sseWire(server, context), version: 'legacy' };
  if (server.transport === 'sse') return [sse];
  const wire = () => httpWire(server, context);
  return [
    // Signing in happens within the first request, and may be slow.
    { wire, version: STATELESS, probeMs: server.authProvider ? CONNECT_MS / 2 : PROBE_MS },
    { wire, version: 'legacy' },
    { wire, version: STATELESS, after: isHandshakeRefused },
    { ...sse, after: (error) => !server.transport && [400, 404, 405].includes(describeError(error).status ?? 0) },
  ];
}

function isHandshakeRefused(error: unknown): boolean {
  const { name, status } = describeError(error);
  return status === 400 || /^(Unsupported)?Protocol(Version)?Error$/.test(name);
}

export class Session {
  readonly ready: Promise<Client>;
  calls = 0;
  readonly #context: WireContext;
  readonly #onLost: () => void;
  readonly #stop = new AbortController();
  /** The latest, which is the only one that may be open. */
  #wire: Wire | undefined;
  #closed: Promise<void> | undefined;

  /** `onLost` is called when connecting fails, or the connection ends. */
  constructor(server: McpServer, context: WireContext, onLost: () => void) {
    this.#context = context;
    this.#onLost = onLost;
    const timer = setTimeout(() => this.#stop.abort(new Error(`it did not answer in ${CONNECT_MS} ms.`)), CONNECT_MS);
    this.ready = this.#connect(waysTo(server, context)).finally(() => clearTimeout(timer));
    this.ready.catch(onLost);
  }

  explain(error: unknown): string {
    const reason = this.#wire?.explain(error) ?? messageOf(error);
    return clip(this.#context.secrets.hideInError(reason), MAX_REASON_LENGTH);
  }

  /** Never rejects. */
  close(): Promise<void> {
    this.#stop.abort(new Error('the connection was closed.'));
    return this.#hangUp();
  }

  async #connect(ways: Way[]): Promise<Client> {
    let failure: { error: unknown; wire?: Wire } | undefined;
    for (const way of ways) {
      if (failure && !way.after?.(failure.error)) continue;
      this.#stop.signal.throwIfAborted();
      try {
        return await abortable(this.#try(way), this.#stop.signal);
      } catch (error) {
        // Another transport or protocol version would fail too, with the same credentials.
        if (isAuthFailure(error) || describeError(error).status === 401) throw error;
        if (!way.probeMs) failure ??= { error, wire: this.#wire };
        await this.#hangUp();
      }
    }
    this.#wire = failure?.wire;
    throw failure?.error;
  }

  async #try(way: Way): Promise<Client> {
    const { debug, warn } = this.#context;
    const wire = way.wire();
    this.#wire = wire;
    this.#closed = undefined;
    const { name, version } = createRequire(import.meta.url)('../package.json');
    const client = new Client(
      { name, version },
      {
        listMaxPages: MAX_PAGES,
        logger: { debug, warn },
        versionNegotiation: { mode: way.version, probe: { timeoutMs: way.probeMs } },
      },
    );
    client.onerror = (error) => debug(error.message);
    mendReplies(wire.transport, warn);
    await client.connect(wire.transport, { signal: this.#stop.signal, timeout: MAX_TIMER_MS });
    client.onclose = () => {
      if (!this.#stop.signal.aborted) warn('the connection was lost');
      this.#onLost();
    };
    return client;
  }

  #hangUp(): Promise<void> {
    const wire = this.#wire;
    this.#closed ??= Promise.resolve()
      .then(() => wire?.close())
      .catch((error) => this.#context.warn(`the connection did not close cleanly: ${messageOf(error)}`));
    return this.#closed;
  }
}
