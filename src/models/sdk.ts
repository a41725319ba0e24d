// The providers' SDKs build each model's request: its URL, authentication, version and account headers.
// They build it once, and the transport sends it with each body. Their retries, timeouts and stream readers are
// unused, because those retry exhausted credit, miss a stall and take a cut stream for a whole one.
import { loadPeer } from '../core/errors.js';
import type { Model } from '../core/model.js';

const loadOpenAI = () => import('openai/client');

const loadAnthropic = () =>
  loadPeer('@anthropic-ai/sdk', "A model with api: 'anthropic'", () => import('@anthropic-ai/sdk/client'));

function clientOptions({ baseURL, apiKey, headers }: Model) {
  const { origin, pathname, searchParams } = new URL(baseURL);
  return {
    baseURL: origin + pathname.replace(/\/+$/, ''),
    defaultQuery: Object.fromEntries(searchParams),
    // Given no key, an SDK refuses to start or looks for other credentials. A null header keeps this one unsent.
    apiKey: apiKey || 'none',
    defaultHeaders: { ...(apiKey ? {} : { authorization: null, 'x-api-key': null }), ...headers },
    logLevel: 'off' as const,
  };
}

export async function openAIRequest(model: Model, path: string) {
  const { OpenAI } = await loadOpenAI();
  return new OpenAI(clientOptions(model)).buildRequest({ method: 'post', path, body: {} });
}

export async function anthropicRequest(model: Model) {
  const { BaseAnthropic } = await loadAnthropic();
  const options = clientOptions(model);
  // Anthropic's base URL has no version, but people used to OpenAI's add one.
  const client = new BaseAnthropic({ ...options, baseURL: options.baseURL.replace(/\/v1$/, '') });
  return client.buildRequest({ method: 'post', path: '/v1/messages', body: {} });
}
