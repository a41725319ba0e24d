// The two ways in which `rookery serve` takes requests.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { settlesWithin } from '../../core/async.js';
import { callback, record } from '../../core/check.js';
import { isToken, listen, type Place } from '../../core/listen.js';
import type { Runtime } from '../../open.js';
import { createHandler, loadMcp } from '../../server/handler.js';
import { checkHandlerOptions, type HandlerOptions } from '../../server/options.js';
import { Site } from '../../server/site.js';
import { err, out } from '../terminal/streams.js';
import { tokenFrom } from '../token.js';
import type { Front } from './serve.js';

const USUAL_PORT = 7666;
/** Whoever has the token, or has started the process. */
const LOCAL = { owner: 'local' };
/** How long open streams have to send their last events at shutdown. */
const FLUSH_MS = 1000;

function optionsIn({ identify, server = {} }: Record<string, unknown>, otherwise: HandlerOptions['identify']) {
  record(server, "The config's export server");
  if (identify !== undefined) callback(identify, "The config's export identify");
  const options = { identify: identify ?? otherwise, ...(server as object) };
  checkHandlerOptions(options, 'server');
  return options as HandlerOptions;
}

export async function overHttp(runtime: Runtime, exports: Record<string, unknown>, place: Place): Promise<Front> {
  const { token, shown } = tokenFrom('ROOKERY_SERVER_TOKEN');
  const byToken = ({ headers }: Request) =>
    isToken(/^Bearer (.*)/i.exec(headers.get('authorization') ?? '')?.[1] ?? '', token) ? LOCAL : undefined;
  const options = optionsIn(exports, byToken);
  const answer = getRequestListener(createHandler(runtime, options), { overrideGlobalObjects: false });
  const server = createServer((request, response) => {
    // A load balancer may call by any name or address, so beyond loopback names are checked only if some are given.
    if (answersTo(request.headers.host) || (exposed && place.allowedHosts.length === 0)) void answer(request, response);
    else response.writeHead(403).end('The server does not answer to this host name. See --allow-host.');
  });
  const { url, exposed, answersTo } = await listen(server, 'The server', USUAL_PORT, place);
  if (exposed) err('Other machines can connect, and requests travel in clear unless a proxy adds TLS.\n');
  if (options.identify === byToken) err(`Send this header with each request: Authorization: Bearer ${shown}\n`);
  out(`${new URL(options.basePath ?? '/', url).href}\n`);

  const closed = once(server, 'close');
  return {
    stop: () => void server.close(),
    async close() {
      const sweep = setInterval(() => server.closeIdleConnections(), 20);
      await settlesWithin(closed, FLUSH_MS);
      clearInterval(sweep);
      server.closeAllConnections();
    },
  };
}

export async function overStdio(runtime: Runtime, exports: Record<string, unknown>): Promise<Front> {
  const { mcpOverStdio } = await loadMcp();
  const { close } = mcpOverStdio(
    new Site(
      runtime,
      optionsIn(exports, () => LOCAL),
    ),
    LOCAL,
  );
  return { abandoned: once(process.stdin, 'end').catch(() => {}), close };
}
