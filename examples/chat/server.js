// A support chat. Run `node examples/chat/server.js` and open the address that it prints.
// Any number of these may run on one ledger, behind any load balancer.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { serve } from '@hono/node-server';
import { build } from 'esbuild';
import { Hono } from 'hono';
import { getCookie, setCookie } from 'hono/cookie';
import { parse } from 'hono/utils/cookie';
import { createRuntime } from 'rookery';
import { createHandler } from 'rookery/server';
import { chooseModel, closeModel } from '../model.js';
import { support } from './agent.js';
import { script } from './script.js';

const runtime = await createRuntime({ agents: { support: { ...support, ...(await chooseModel(script)) } } });

// Each browser is a customer of its own, by a random cookie. Put your own sign-in here.
function identify(request) {
  const { customer } = parse(request.headers.get('cookie') ?? '');
  return /^[\da-f-]{36}$/.test(customer ?? '') ? { owner: customer, context: { customer } } : undefined;
}

const handler = createHandler(runtime, { identify, basePath: '/api' });

const page = join(import.meta.dirname, 'page');
const html = await readFile(join(page, 'index.html'), 'utf8');
const { outputFiles } = await build({
  entryPoints: [join(page, 'main.jsx')],
  outdir: page,
  write: false,
  bundle: true,
  minify: true,
  jsx: 'automatic',
});
const built = (name) => outputFiles.find(({ path }) => path.endsWith(name)).text;

const app = new Hono();
// With no sign-in, a site that pointed its own name at this port could chat on your API key.
app.use((c, next) =>
  ['127.0.0.1', 'localhost'].includes(new URL(c.req.url).hostname) ? next() : c.text('Unknown host', 403),
);
app.all('/api/*', (c) => handler(c.req.raw));
app.get('/main.js', (c) => c.body(built('.js'), 200, { 'content-type': 'text/javascript' }));
app.get('/main.css', (c) => c.body(built('.css'), 200, { 'content-type': 'text/css' }));
app.get('/', (c) => {
  const customer = getCookie(c, 'customer') ?? crypto.randomUUID();
  setCookie(c, 'customer', customer, { httpOnly: true, sameSite: 'Lax', maxAge: 30 * 86_400 });
  return c.html(html, 200, { 'content-security-policy': "default-src 'self'; img-src data:; frame-ancestors 'none'" });
});

const server = serve({ fetch: app.fetch, hostname: '127.0.0.1', port: Number(process.env.PORT ?? 3000) }, ({ port }) =>
  console.log(`The chat is at http://127.0.0.1:${port}`),
);

async function stop() {
  server.close();
  await runtime.close({ drainMs: 10_000 });
  server.closeAllConnections();
  await closeModel();
}
process.once('SIGINT', stop).once('SIGTERM', stop);
