// Chooses how to reach a URL: plain or TLS, direct or through the environment's proxy.
import http, { type RequestOptions } from 'node:http';
import { urlToHttpOptions } from 'node:url';
import { refuse } from '../core/check.js';
import { cached } from './memo.js';
import { pool } from './sockets.js';

export interface Route {
  request: typeof http.request;
  options: RequestOptions;
  /** Names and values in turn. Node writes such a list as it is, where it would copy an object for each request. */
  headers: string[];
  /** Keeps connections open between calls. They do not keep the process alive. */
  pooled: http.Agent;
  /** Always makes a new connection. */
  fresh: http.Agent;
  proxied?: true;
}

/** Node keeps 256, so that a larger fan-out would reconnect in every round. */
const POOL = { keepAlive: true, maxFreeSockets: 16_384 };

function variable(name: string): string {
  return process.env[name.toLowerCase()] || process.env[name] || '';
}

/** `NO_PROXY` lists hosts, each with its subdomains and perhaps a port, or is `*`. */
function bypassesProxy({ hostname, port }: URL): boolean {
  const names = [`.${hostname}`, `.${hostname}:${port || 443}`, `.${hostname.replace(/^\[|\]$/g, '')}`];
  const entries =
    variable('NO_PROXY')
      .toLowerCase()
      .match(/[^\s,]+/g) ?? [];
  return entries.some((entry) => entry === '*' || names.some((name) => name.endsWith(entry.replace(/^\*?\.?/, '.'))));
}

async function agentsFor(secure: boolean, proxy: string): Promise<Omit<Route, 'options' | 'headers'>> {
  const { request, Agent } = secure ? await import('node:https') : http;
  if (!proxy) return { request, pooled: pool(new Agent(POOL)), fresh: new Agent() };
  const url = proxy.includes('://') ? proxy : `http://${proxy}`;
  if (!URL.canParse(url) || !/^https?:/i.test(url)) refuse('HTTPS_PROXY must be an http or https URL.');
  const { HttpsProxyAgent } = await import('https-proxy-agent');
  return { request, pooled: pool(new HttpsProxyAgent(url, POOL)), fresh: new HttpsProxyAgent(url), proxied: true };
}

const agents = new Map<string, ReturnType<typeof agentsFor>>();

export async function routeTo(url: URL, headers: Record<string, string>): Promise<Route> {
  const secure = url.protocol === 'https:';
  const proxy = secure && !bypassesProxy(url) ? variable('HTTPS_PROXY') : '';
  const { protocol, hostname, port, path } = urlToHttpOptions(url);
  const allHeaders = { host: url.host, 'accept-encoding': 'gzip, deflate, br', ...headers };
  return {
    ...(await cached(agents, url.protocol + proxy, () => agentsFor(secure, proxy))),
    options: { method: 'POST', protocol, hostname, port, path },
    headers: Object.entries(allHeaders).flat(),
  };
}
