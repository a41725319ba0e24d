import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, ClientConfig } from 'pg';
import { describeError, loadPeer, RookeryError } from '../core/errors.js';
import { LateError, pipelined } from './pipeline.js';
import type { Query, Store } from './store.js';
import { describeTarget } from './target.js';

/** How long a server that has answered before may be away: enough for a restart or a failover. */
const OUTAGE_MS = 60_000;
const CONNECT_MS = 10_000;
const MAX_PAUSE_MS = 500;
/** A connection that says nothing for this long is taken for dead. */
const SILENCE_MS = 120_000;
const INT8 = 20;

/** SQLSTATEs that another try may cure: a lost connection, a shutdown, an idle timeout, a conflict, no free slot. */
const PASSING = /^(08|57P0[1235]|25P03|40001|40P01|53300)/;

const FAILURES: [state: RegExp, code: string, what: string][] = [
  [/^53100/, 'ledger_full', "cannot grow: the server's disk is full"],
  [/^(25006|42501)/, 'ledger_unwritable', 'cannot be written by this user'],
  [/^28/, 'ledger_denied', 'refused the user name or password'],
  [/^3[DF]000/, 'ledger_not_found', 'needs a database and schema that exist'],
  [/^XX00[12]/, 'ledger_corrupt', 'is damaged'],
];

/** The SQLSTATE, if it was the server that raised the error. */
function stateOf(error: unknown): string | undefined {
  return error instanceof Error && 'severity' in error ? describeError(error).code : undefined;
}

/** `stallMs` is how long this process may sit in a transaction, holding locks, before the server ends it. */
export async function openPostgres(url: string, stallMs: number): Promise<Store> {
  const { default: pg } = await loadPeer('pg', 'A Postgres ledger', () => import('pg'));
  const config: ClientConfig = {
    connectionString: url,
    fallback_application_name: 'rookery',
    connectionTimeoutMillis: CONNECT_MS,
    query_timeout: SILENCE_MS,
    keepAlive: true,
    pipeline: true,
  };
  // Set for each transaction, which also works behind a pooler. The second covers a freeze in the middle of an answer.
  const settings = [
    `idle_in_transaction_session_timeout = ${Math.ceil(stallMs)}`,
    `tcp_user_timeout = ${Math.ceil(stallMs)}`,
    'jit = off',
    // A prepared statement keeps its plan, and one made while a table was small would go on reading all of it.
    'enable_seqscan = off',
  ]
    .map((setting) => `; SET LOCAL ${setting}`)
    .join('');
  const names = new Map<string, string>();
  let client: Client | undefined;
  let awaySince: number | undefined;

  /** The cause is left out: a driver's error may hold the URL, password and all. */
  function failure(error: unknown): RookeryError {
    const { message, code: errno } = describeError(error);
    const [, code = 'ledger_unavailable', what = 'cannot be reached'] =
      FAILURES.find(([state]) => state.test(stateOf(error) ?? '')) ?? [];
    return new RookeryError(code, `The ledger at ${describeTarget(url)} ${what} (${message || errno}).`);
  }

  function drop(connection: Client): void {
    if (client === connection) client = undefined;
    connection.end().catch(() => {});
  }

  async function connect(): Promise<Client> {
    const connection = new pg.Client(config);
    connection.setTypeParser(INT8, Number);
    connection.on('error', () => drop(connection));
    try {
      await connection.connect();
    } catch (error) {
      drop(connection);
      throw error;
    }
    return connection;
  }

  async function attempt<T>(
    connection: Client,
    work: (query: Query) => Promise<T>,
    readOnly: boolean,
    eager = true,
  ): Promise<T> {
    async function send(text: string, values?: unknown[]) {
      // The statements of one turn leave in one packet.
      const { stream } = connection.connection;
      if (!stream.writableCorked) {
        stream.cork();
        process.nextTick(() => stream.uncork());
      }
      // Naming a statement has the server parse it once.
      if (values?.length && !names.has(text)) names.set(text, `rookery_${names.size}`);
      try {
        return (await connection.query({ text, values, name: names.get(text) })).rows;
      } catch (error) {
        if (PASSING.test(stateOf(error) ?? '08')) drop(connection);
        throw error;
      }
    }
    const query = eager ? pipelined(send) : send;
    try {
      await query(`BEGIN ISOLATION LEVEL ${readOnly ? 'REPEATABLE READ READ ONLY' : 'READ COMMITTED'}${settings}`, []);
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

  // A wrong URL should fail at once, so the first connection gets one try.
  client = await connect().catch((error) => Promise.reject(failure(error)));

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
          const lasting = FAILURES.some(([state]) => state.test(stateOf(error) ?? ''));
          if (client) awaySince = undefined;
          if (lasting) throw failure(error);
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
