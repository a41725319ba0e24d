// The providers' SDKs build each model's request: its URL, authentication, version and account headers.
// They build it once, and the transport sends it with each body. Their retries, timeouts and stream readers are
// unused, because those retry exhausted credit, miss a stall and take a cut stream for a whole one.
import { loadPeer } from '../core/errors.js';
import type { Model } from '../core/model.js';
import { environmentHeaders } from './config.js';
import type { Address } from './protocol.js';
import { ANTHROPIC_SAMPLING } from './providers/dialects.js';

const loadOpenAI = () => import('openai/client');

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

export async function openAIRequest(model: Model, path: string): Promise<Address> {
  const { OpenAI } = await loadOpenAI();
  return new OpenAI(clientOptions(model)).buildRequest({ method: 'post', path, body: {} });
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
  return client.buildRequest({ method: 'post', path, body: {} });
}
