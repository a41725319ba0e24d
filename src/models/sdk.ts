// Each model's URL and headers. They are worked out once, and the transport sends them with each body.
import { loadPeer } from '../core/errors.js';
import type { Model } from '../core/model.js';
import { environmentHeaders } from './config.js';
import type { Address } from './protocol.js';
import { ANTHROPIC_SAMPLING } from './providers/dialects.js';

const loadAnthropic = () =>
  loadPeer('@anthropic-ai/sdk', "A model with api: 'anthropic'", () => import('@anthropic-ai/sdk/client'));

function clientOptions({ api, baseURL, apiKey, headers }: Model) {
  // An SDK adds the environment's headers for any server. A model that should have them has them in its own.
  const unsent = [...Object.keys(environmentHeaders(api)), ...(apiKey ? [] : ['authorization', 'x-api-key'])];
  const { origin, pathname, searchParams } = new URL(baseURL);
  return {
    baseURL: origin + pathname.replace(/\/+$/, ''),
    defaultQuery: Object.fromEntries(searchParams),
    // Given no key, an SDK refuses to start or looks for other credentials. A null header keeps this one unsent.
    apiKey: apiKey || 'none',
    defaultHeaders: { ...Object.fromEntries(unsent.map((name) => [name, null])), ...headers },
    logLevel: 'off' as const,
  };
}

/** Not through the SDK: these are all that the API needs, and loading the SDK would delay each thread's first request. */
export async function openAIRequest({ baseURL, apiKey, headers = {} }: Model, path: string): Promise<Address> {
  const url = new URL(baseURL);
  url.pathname = url.pathname.replace(/\/*$/, path);
  const json = 'application/json';
  const usual = { accept: json, 'content-type': json, 'user-agent': 'rookery' };
  const own = Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value.trim()]);
  return {
    url,
    headers: { ...usual, ...(apiKey && { authorization: `Bearer ${apiKey}` }), ...Object.fromEntries(own) },
  };
}

/** The headers that a model's `params` call for. */
export function versionHeaders({ api, params }: Model): Record<string, string> | undefined {
  const samples = api === 'anthropic' && ANTHROPIC_SAMPLING.fields.some((field) => params?.[field] !== undefined);
  return samples ? { 'anthropic-version': ANTHROPIC_SAMPLING.version } : undefined;
}

export async function anthropicRequest(model: Model, path: string): Promise<Address> {
  const { BaseAnthropic } = await loadAnthropic();
  const headers = { ...versionHeaders(model), ...model.headers };
  const options = { ...clientOptions({ ...model, headers }), authToken: null };
  // Anthropic's base URL has no version, but people used to OpenAI's add one.
  const client = new BaseAnthropic({ ...options, baseURL: options.baseURL.replace(/\/v1$/, '') });
  const { url, req } = await client.buildRequest({ method: 'post', path, body: {} });
  return { url: new URL(url), headers: Object.fromEntries(req.headers) };
}
