// Connects to the server that a URL names, for the ledger and for the queue: tries each host, with and without TLS.
import type Pg from 'pg';
import { settlesWithin } from '../core/async.js';
import { describeError } from '../core/errors.js';
import { type PostgresUrl, readPostgresUrl } from './postgres-url.js';

export const CONNECT_MS = 10_000;

/** One host, with TLS or without. Once such a client has connected, it is known to meet the URL's conditions. */
export type Route = new () => Pg.Client;

export interface PostgresServer {
  /** Resolves as the first `open` that succeeds. */
  connect<T>(open: (route: Route) => Promise<T>): Promise<T>;
  /** What to put after a `BEGIN`, to apply these settings and the URL's search path until the transaction ends. */
  setLocal(settings?: Record<string, string | number>): string;
}

/** The SQLSTATE, if it was the server that raised the error. */
export function stateOf(error: unknown): string | undefined {
  return error instanceof Error && 'severity' in error ? describeError(error).code : undefined;
}

/** The statements of one turn of the event loop leave in one packet. */
export function cork({ connection: { stream } }: Pg.Client): void {
  if (stream.writableCorked) return;
  stream.cork();
  process.nextTick(() => stream.uncork());
}

const UNBOUND = 'channel_binding=require, but the server did not offer SCRAM with channel binding';

/** `pg` binds the channel where it can, but does not insist. Returns whether the server has proved itself that way. */
function insistOnBinding({ connection }: Pg.Client, usesTls: boolean): () => boolean {
  let isBound = false;
  const hangUp = () => connection.stream.destroy(new Error(UNBOUND));
  connection
    .on('authenticationCleartextPassword', hangUp)
    .on('authenticationMD5Password', hangUp)
    .on('authenticationSASL', ({ mechanisms }: { mechanisms: string[] }) => {
      if (!usesTls || !mechanisms.includes('SCRAM-SHA-256-PLUS')) hangUp();
    })
    .on('authenticationSASLFinal', () => {
      isBound = true;
    });
  return () => isBound;
}

/** A pooler lets a client log in before it has a server for it, so only an answer shows that a connection works. */
async function checkSession(client: Pg.Client, { name, condition }: PostgresUrl['session']): Promise<void> {
  const answer = client.query<{ fits: boolean }>(`SELECT ${condition} AS fits`);
  if (!(await settlesWithin(answer, CONNECT_MS)))
    throw new Error(`no answer within ${CONNECT_MS / 1000} s of logging in; a pooler may have no free connection`);
  if (!(await answer).rows[0]?.fits) throw new Error(`the server does not fit target_session_attrs=${name}`);
}

function routeOf(pg: typeof Pg, { session, mustBind }: PostgresUrl, config: () => Pg.ClientConfig): Route {
  return class extends pg.Client {
    constructor() {
      super(config());
    }

    override connect(): Promise<Pg.Client>;
    override connect(callback: (error: Error) => void): void;
    override connect(callback?: (error: Error) => void): unknown {
      const connected = this.#connectAndCheck();
      // A pool passes a callback.
      return callback ? connected.then(() => (callback as () => void)(), callback) : connected;
    }

    async #connectAndCheck(): Promise<Pg.Client> {
      const isBound = mustBind && insistOnBinding(this, Boolean(this.ssl));
      // Whatever is waiting for the connection gets its error too, and an `error` event with no listener would end the
      // process.
      this.on('error', () => {});
      try {
        await super.connect();
        if (isBound && !isBound()) throw new Error(UNBOUND);
        await checkSession(this, session);
        return this;
      } catch (error) {
        this.connection.stream.destroy();
        throw error;
      }
    }
  };
}

/** Whether the same host may accept the other choice about TLS. 28000 is a refusal by pg_hba.conf. */
function blamesTls(error: unknown): boolean {
  const { code, message } = describeError(error);
  // A file that was named and is missing is a mistake to report.
  return code === '28000' || (code !== 'ENOENT' && /SSL|TLS|certificate/.test(`${code} ${message}`));
}

/** As in libpq, a server that refuses the user or the database ends the search. */
function isRefusal(error: unknown): boolean {
  return /^(28|3D|42)/.test(stateOf(error) ?? '');
}

export function postgresServer(pg: typeof Pg, text: string, config: Pg.ClientConfig): PostgresServer {
  const url = readPostgresUrl(text);
  const shared = { connectionTimeoutMillis: CONNECT_MS, keepAlive: true, pipeline: true, ...config };
  const hosts = url.hosts.map((ways) => ways.map((way) => routeOf(pg, url, () => ({ ...shared, ...way() }))));
  const { searchPath } = url;

  return {
    setLocal(settings) {
      const calls = Object.entries({ search_path: searchPath, ...settings }).flatMap(([name, value]) =>
        value === undefined ? [] : `set_config('${name}', ${pg.escapeLiteral(String(value))}, true)`,
      );
      return calls.length > 0 ? `; SELECT ${calls.join(', ')}` : '';
    },
    async connect(open) {
      const reasons = new Set<string | undefined>();
      let refusal: unknown;
      for (const routes of hosts) {
        for (const route of routes) {
          try {
            return await open(route);
          } catch (error) {
            const { message, code } = describeError(error);
            reasons.add(message || code);
            if (isRefusal(error) || !isRefusal(refusal)) refusal = error;
            if (!blamesTls(error)) break;
          }
        }
        if (isRefusal(refusal)) break;
      }
      // Where TLS was only preferred, the lack of it is not what went wrong.
      if (hosts.some((routes) => routes.length > 1)) reasons.delete('The server does not support SSL connections');
      throw Object.assign(refusal as Error, { message: [...reasons].join('; ') });
    },
  };
}
