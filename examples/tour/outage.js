// A relay in front of the model server. It fails one request, the first that carries a tool's result.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { HttpsProxyAgent } from 'https-proxy-agent';

function agentFor({ protocol, hostname }) {
  const { env } = process;
  const proxy = env.https_proxy || env.HTTPS_PROXY;
  const direct = (env.no_proxy || env.NO_PROXY || '').match(/[^\s,]+/g) ?? [];
  const bypassed = direct.some((entry) => entry === '*' || `.${hostname}`.endsWith(entry.replace(/^\*?\.?/, '.')));
  if (protocol !== 'https:' || !proxy || bypassed) return undefined;
  return new HttpsProxyAgent(proxy.includes('://') ? proxy : `http://${proxy}`);
}

/** Returns the base URL to use in place of `baseURL`. */
export async function startOutage(baseURL) {
  const target = new URL(baseURL);
  let failed = false;

  async function relay(request, response) {
    const body = await buffer(request);
    if (!failed && body.includes('"role":"tool"')) {
      failed = true;
      response.writeHead(503).end(JSON.stringify({ error: { message: "the tour's planned outage" } }));
      return;
    }
    const headers = { ...request.headers, host: target.host };
    const client = target.protocol === 'https:' ? https : http;
    const upstream = client.request(target, { method: 'POST', path: request.url, headers, agent: agentFor(target) });
    upstream.on('error', () => response.destroy());
    const [reply] = await once(upstream.end(body), 'response');
    await pipeline(reply, response.writeHead(reply.statusCode, reply.headers));
  }

  const server = http.createServer((request, response) => relay(request, response).catch(() => response.destroy()));
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `http://127.0.0.1:${server.address().port}${target.pathname}${target.search}`;
}
