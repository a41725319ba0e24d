// BullMQ's connections. They leave no setting on a session, so they also work behind a pooler in transaction mode.
import { EventEmitter } from 'node:events';
import type { PgPool, PgPoolClient } from 'bullmq';
import type Pg from 'pg';
import { deferred, settlesWithin } from '../core/async.js';
import { messageOf } from '../core/errors.js';
import { randomId } from '../core/ids.js';
import { CONNECT_MS, cork, type PostgresServer, postgresServer, type Route } from '../ledger/postgres-server.js';

/** For short statements, beside those that listen. */
const CONNECTIONS = 3;
const SILENCE_MS = 60_000;
/** A notification takes milliseconds. If it is only late, the worker polls when it need not. */
const PROBE_MS = 1000;

/** Emits `error` for a connection that fails while no statement is using it. */
export class QueuePool extends EventEmitter implements PgPool {
  /** Whether notifications reach these connections. `start` finds out. */
  canListen = false;
  readonly #server: PostgresServer;
  readonly #pools = new Map<Route, Pg.Pool>();
  #current: Pg.Pool | undefined;
  #ended: Promise<unknown> | undefined;

  /** `listening` is how many connections will be kept for `LISTEN`. */
  constructor(
    private readonly pg: typeof Pg,
    url: string,
    private readonly schema: string,
    private readonly listening: number,
  ) {
    super();
    this.setMaxListeners(0);
    this.#server = postgresServer(pg, url, { fallback_application_name: 'rookery-queue', query_timeout: SILENCE_MS });
  }

  /** Rejects if the server does not allow as many connections as the queue needs. */
  async start(): Promise<void> {
    const needed = this.listening + 1;
    const clients: Pg.PoolClient[] = [];
    const another = async () => {
      const client = await this.borrow().catch((error) => {
        throw new Error(
          `it needs ${needed} connections beside the ledger's, and got ${clients.length}: ${messageOf(error)}`,
        );
      });
      clients.push(client);
      return client;
    };
    try {
      this.canListen = await hears(await another(), await another());
      while (this.canListen && clients.length < needed) await another();
    } finally {
      for (const client of clients) client.release();
    }
  }

  async borrow(): Promise<Pg.PoolClient> {
    const client = await this.#current?.connect().catch(() => undefined);
    if (client) return client;
    this.#current = undefined;
    return this.#server.connect(async (route) => {
      const pool = this.#poolOf(route);
      const connected = await pool.connect();
      this.#current = pool;
      return connected;
    });
  }

  /**
   * BullMQ takes a connection to listen on. Behind a pooler in transaction mode, its `LISTEN` would stay on a session
   * that other clients are given, so there it gets a stand-in that does not send one.
   */
  async connect(): Promise<PgPoolClient> {
    if (this.canListen) return this.borrow();
    return Object.assign(new EventEmitter(), {
      query: async (text: string, params?: readonly unknown[]) =>
        /^\s*LISTEN\b/im.test(text) ? { rows: [] } : this.query(text, params),
      release() {},
    });
  }

  /** Runs a statement in BullMQ's schema. */
  query(text: string, params: readonly unknown[] = []): Promise<Pg.QueryResult> {
    return this.#run(`; SET LOCAL search_path = ${this.schema}`, text, params);
  }

  /** Runs a statement with the ledger's search path. */
  queryLedger(text: string): Promise<Pg.QueryResult> {
    return this.#run(this.#server.setLocal(), text, []);
  }

  async end(): Promise<void> {
    this.#ended ??= Promise.all([...this.#pools.values()].map((pool) => pool.end()));
    await this.#ended;
  }

  /** The whole transaction is sent at once, so it costs one round trip and holds no lock while this process stalls. */
  async #run(settings: string, text: string, params: readonly unknown[]): Promise<Pg.QueryResult> {
    const client = await this.borrow();
    try {
      cork(client);
      const [, result] = await Promise.all([
        client.query(`BEGIN${settings}`),
        client.query(text, [...params]),
        client.query('COMMIT'),
      ]);
      client.release();
      return result;
    } catch (error) {
      client.release(true);
      throw error;
    }
  }

  #poolOf(Client: Route): Pg.Pool {
    const known = this.#pools.get(Client);
    if (known) return known;
    if (this.#ended) throw new Error('The queue is closed.');
    // Longer than a route's own limits for logging in and for the first answer, whose errors say more.
    const pool = new this.pg.Pool({
      Client,
      max: CONNECTIONS + this.listening,
      connectionTimeoutMillis: 3 * CONNECT_MS,
    });
    const report = (error: Error) => this.emit('error', error);
    // The pool does not listen to a connection while it is lent out.
    pool.on('error', report).on('connect', (client) => client.on('error', report));
    this.#pools.set(Client, pool);
    return pool;
  }
}

/** A pooler in transaction mode accepts `LISTEN`, but sends nothing to a client that is between transactions. */
async function hears(listener: Pg.PoolClient, sender: Pg.PoolClient): Promise<boolean> {
  const channel = listener.escapeIdentifier(randomId('rookery'));
  const heard = deferred();
  const onHeard = () => heard.resolve();
  await listener.query(`LISTEN ${channel}`);
  listener.on('notification', onHeard);
  await sender.query(`NOTIFY ${channel}`);
  const isHeard = await settlesWithin(heard.promise, PROBE_MS);
  await listener.off('notification', onHeard).query(`UNLISTEN ${channel}`);
  return isHeard;
}
