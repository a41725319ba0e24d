import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { refuse } from '../core/check.js';
import { describeError, RookeryError } from '../core/errors.js';
import { listen, type Place } from '../core/listen.js';
import { parseJson } from '../core/text.js';
import type { LedgerHandle } from '../ledger/open.js';
import { RunStores } from '../workspace/snapshots/stores.js';
import { admit } from './access.js';
import { answer, isRequest } from './answers.js';
import { loadDocument } from './document.js';
import { CLOCK_HEADER } from './protocol.js';

export interface DashboardOptions extends Place {
  token: string;
  /** The ledger's path or URL, by which a deleted run's snapshots are found. */
  target: string;
}

export interface Dashboard {
  /** Without the token. */
  url: string;
  /** Whether other machines can connect. */
  exposed: boolean;
  close(): Promise<void>;
}

/** ROOK on a telephone's keys. */
const USUAL_PORT = 7665;

/** The largest request is a steering message, an answer or a call's edited arguments. */
const MAX_BODY_BYTES = 1024 * 1024;

const STATUS: Record<string, number> = {
  invalid_option: 400,
  invalid_answer: 400,
  unstorable_value: 400,
  token_refused: 401,
  host_refused: 403,
  origin_refused: 403,
  not_found: 404,
  already_decided: 409,
  approval_withdrawn: 409,
  wait_withdrawn: 409,
  engine_stopped: 409,
  price_unknown: 409,
  run_conflict: 409,
  mailbox_full: 409,
  too_large: 413,
};

const HEADERS = {
  'cache-control': 'no-store',
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

async function readJson(request: IncomingMessage): Promise<unknown> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  // The rest of a large body is read and dropped, since a client that is cut off never sees why.
  for await (const chunk of request) {
    bytes += chunk.length;
    if (bytes <= MAX_BODY_BYTES) chunks.push(chunk);
  }
  if (bytes > MAX_BODY_BYTES) throw new RookeryError('too_large', 'A request may be at most 1 MiB.');
  return parseJson(Buffer.concat(chunks).toString()) ?? refuse('The body must be a JSON object.');
}

export async function serveDashboard(ledger: LedgerHandle, options: DashboardOptions): Promise<Dashboard> {
  const { token } = options;
  const site = { ledger, stores: new RunStores(ledger, options.target) };
  const { html, policy } = await loadDocument();

  function reply(response: ServerResponse, status: number, type: string, body: string): void {
    const varying = { 'content-type': `${type}; charset=utf-8`, [CLOCK_HEADER]: Date.now() };
    response.writeHead(status, { ...HEADERS, ...varying, 'content-security-policy': policy }).end(body);
  }

  async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, headers, url = '' } = request;
    const [path = '', query] = url.split('?', 2);
    const fromPage = path.startsWith('/api/');
    try {
      const given = fromPage ? headers.authorization?.replace(/^Bearer /, '') : new URLSearchParams(query).get('token');
      admit(request, given ?? '', { answersTo, token });
      if (path === '/' && (method === 'GET' || method === 'HEAD')) return reply(response, 200, 'text/html', html);
      const name = path.slice('/api/'.length);
      if (!fromPage || method !== 'POST' || !isRequest(name))
        throw new RookeryError('not_found', 'There is no such page.');
      reply(response, 200, 'application/json', JSON.stringify(await answer(site, name, await readJson(request))));
    } catch (error) {
      const { code = 'internal', message } = describeError(error);
      const status = STATUS[code] ?? 500;
      if (fromPage) reply(response, status, 'application/json', JSON.stringify({ code, message }));
      else reply(response, status, 'text/plain', `${message}\n`);
    }
  }

  const server = createServer(handle);
  const { answersTo, ...place } = await listen(server, 'The dashboard', USUAL_PORT, options);
  return {
    ...place,
    async close() {
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    },
  };
}
