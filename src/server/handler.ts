// The routes, and the origin and sign-in checks that run before them.
import { Hono } from 'hono';
import { cors } from 'hono/cors';
import { settlesWithin } from '../core/async.js';
import { loadPeer } from '../core/errors.js';
import type { Runtime } from '../open.js';
import { type Env, refuseOtherOrigins, signIn } from './access.js';
import { runAgUi } from './ag-ui/route.js';
import { chatRoutes } from './ai-sdk/routes.js';
import { jsonOf } from './body.js';
import { checkHandlerOptions, type HandlerOptions } from './options.js';
import { notFound, problemOf, responseOf } from './problems.js';
import { Site } from './site.js';
import { answerWait } from './waits.js';

const HEALTH_MS = 2000;

export function loadMcp() {
  return loadPeer('@modelcontextprotocol/server', 'Serving MCP', () => import('./mcp/server.js'));
}

async function isHealthy({ office: { services } }: Site): Promise<boolean> {
  if (services.closing) return false;
  const read = services.ledger.call('isThere', { runId: 'health' }).then(
    () => true,
    () => false,
  );
  return (await settlesWithin(read, HEALTH_MS)) && read;
}

/** Serves a runtime's agents over HTTP. It keeps nothing that another process would need to answer the next request. */
export function createHandler(runtime: Runtime, options: HandlerOptions): (request: Request) => Promise<Response> {
  checkHandlerOptions(options, 'options');
  const { identify, basePath = '', origins = [] } = options;
  const site = new Site(runtime, options);
  const app = new Hono<Env>().basePath(basePath);
  app.onError((error) => responseOf(problemOf(error, site.logger)));
  app.notFound(() => responseOf(problemOf(notFound(), site.logger)));

  app.get('/health', async (c) => ((await isHealthy(site)) ? c.text('ok') : c.text('unavailable', 503)));

  app.use(refuseOtherOrigins(origins));
  if (origins.length > 0)
    app.use(cors({ origin: origins, credentials: true, exposeHeaders: ['rookery-error'], maxAge: 600 }));
  app.use(signIn(identify));

  app.route('/agents/:agent/chat', chatRoutes(site));
  app.post('/agents/:agent/ag-ui', (c) => runAgUi(site, c));
  app.post('/waits/:id', async (c) => {
    await answerWait(site, c.var.caller, c.req.param('id'), await jsonOf(c, site));
    return c.body(null, 204);
  });
  let mcp: ReturnType<Awaited<ReturnType<typeof loadMcp>>['mcpOverHttp']> | undefined;
  app.all('/mcp', async (c) => {
    const { mcpOverHttp } = await loadMcp();
    mcp ??= mcpOverHttp(site);
    return mcp(c.req.raw, c.var.caller, c.req.method === 'POST' ? await jsonOf(c, site) : undefined);
  });

  return async (request) => {
    // Hono's adapter for Node makes the signal when it is first read, and never aborts it for a client that has left by then.
    void request.signal;
    return app.fetch(request);
  };
}
