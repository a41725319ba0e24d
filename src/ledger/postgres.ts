import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from 'pg';
import { describeError, loadPeer, messageOf, RookeryError } from '../core/errors.js';
import { LateError, pipelined } from './pipeline.js';
import { cork, type PostgresServer, postgresServer, stateOf } from './postgres-server.js';
import type { SqlQuery, Store } from './store.js';
import { describeTarget } from './target.js';

/** How long a server that has answered before may be away: enough for a restart or a failover. */
const OUTAGE_MS = 60_000;
const MAX_PAUSE_MS = 500;
/** A connection that says nothing for this long is taken for dead. */
const SILENCE_MS = 120_000;
const INT8 = 20;

/** SQLSTATEs that another try may cure: a lost connection, a shutdown, an idle timeout, a conflict, no free slot. */
const PASSING = /^(08|57P0[1235]|25P03|40001|40P01|53300)/;

/** A prepared statement is there already, is missing or is stale: a pooler has changed the server connection. */
const POOLED = /^(42P05|26000|0A000)/;

/** Matched against the SQLSTATE and the message, since PgBouncer gives all of its errors as 08P01. */
const FAILURES: [state: RegExp, code: string, what: string][] = [
  [/^53100/, 'ledger_full', "cannot grow: the server's disk is full"],
  [/^(25006|42501)/, 'ledger_unwritable', 'cannot be written by this user'],
  [/^(28|08P01 .*authentication failed)/, 'ledger_denied', 'refused the user name or password'],
  [/^(3[DF]000|08P01 no such database)/, 'ledger_not_found', 'needs a database and schema that exist'],
  [/^XX00[12]/, 'ledger_corrupt', 'is damaged'],
  [
    /^08P01 unsupported startup parameter/,
    'ledger_unavailable',
    'is behind a pooler that refuses a setting. Take it out of the URL or PGOPTIONS, and set it with ALTER ROLE',
  ],
];

function lastingFailure(error: unknown) {
  return FAILURES.find(([state]) => state.test(`${stateOf(error)} ${messageOf(error)}`));
}

/** `stallMs` is how long this process may sit in a transaction, holding locks, before the server ends it. */
export async function openPostgres(url: string, stallMs: number): Promise<Store> {
  const { default: pg } = await loadPeer('pg', 'A Postgres ledger', () => import('pg'));
  // Set for each transaction, which also works behind a pooler. The second covers a freeze in the middle of an answer.
  const settings = {
    idle_in_transaction_session_timeout: Math.ceil(stallMs),
    tcp_user_timeout: Math.ceil(stallMs),
    jit: 'off',
    // A prepared statement keeps its plan, and one made while a table was small would go on reading all of it.
    enable_seqscan: 'off',
  };
  const names = new Map<string, string>();
  let prepares = true;
  let server: PostgresServer;
  let client: Client | undefined;
  let awaySince: number | undefined;

  /** The cause is left out: a driver's error may hold the URL, password and all. */
  function failure(error: unknown): RookeryError {
    const { message, code: errno } = describeError(error);
    const [, code = 'ledger_unavailable', what = 'cannot be reached'] = lastingFailure(error) ?? [];
    return new RookeryError(code, `The ledger at ${describeTarget(url)} ${what} (${message || errno}).`);
  }

  function drop(connection: Client): void {
    if (client === connection) client = undefined;
    connection.end().catch(() => {});
  }

  function connect(): Promise<Client> {
    return server.connect((Route) => {
      const connection = new Route();
      connection.setTypeParser(INT8, Number);
      return connection.on('error', () => drop(connection)).connect();
    });
  }

  /**
   * Naming a statement has the server parse it once. Behind a pooler other processes share the server's connections, so
   * the name comes from the text, and can never refer to another statement.
   */
  function nameOf(text: string): string {
    const name = names.get(text) ?? `rookery_${createHash('sha256').update(text).digest('hex').slice(0, 32)}`;
    names.set(text, name);
    return name;
  }

  async function attempt<T>(
    connection: Client,
    work: (query: SqlQuery) => Promise<T>,
    readOnly: boolean,
    eager = true,
  ): Promise<T> {
    async function send(text: string, values?: unknown[]) {
      cork(connection);
      const name = prepares && values?.length ? nameOf(text) : undefined;
      try {
        return (await connection.query({ text, values, name })).rows;
      } catch (error) {
        const state = stateOf(error) ?? '08';
        const isPooled = name !== undefined && POOLED.test(state);
        if (isPooled) prepares = false;
        if (isPooled || PASSING.test(state)) drop(connection);
        throw error;
      }
    }
    const query = eager ? pipelined(send) : send;
    try {
      const level = readOnly ? 'REPEATABLE READ READ ONLY' : 'READ COMMITTED';
      await query(`BEGIN ISOLATION LEVEL ${level}${server.setLocal(settings)}`, []);
      const result = await work(query);
      await query('COMMIT', []);
      return result;
    } catch (error) {
      if (client === connection) await send('ROLLBACK').catch(() => drop(connection));
      if (!(error instanceof LateError)) throw error;
      if (client !== connection) throw error.cause;
      return attempt(connection, work, readOnly, false);
    }
  }

  try {
    server = postgresServer(pg, url, { fallback_application_name: 'rookery', query_timeout: SILENCE_MS });
    // A wrong URL should fail at once, so the first connection gets one try.
    client = await connect();
  } catch (error) {
    throw error instanceof RookeryError ? error : failure(error);
  }

  return {
    dialect: 'postgres',
    async transaction(work, { readOnly }) {
      for (let pause = 10; ; pause = Math.min(pause * 2, MAX_PAUSE_MS)) {
        try {
          client ??= await connect();
          const result = await attempt(client, work, readOnly);
          awaySince = undefined;
          return result;
        } catch (error) {
          if (client) awaySince = undefined;
          if (lastingFailure(error)) throw failure(error);
          if (client) throw error;
          // Counted over the whole outage, so that the calls queued behind this one do not each wait it out.
          awaySince ??= performance.now();
          if (performance.now() - awaySince > OUTAGE_MS) throw failure(error);
          await sleep(pause);
        }
      }
    },
    close: () => client?.end(),
  };
}
