// The model as both of pi's libraries take it.
import { openAICompletionsApi } from '@earendil-works/pi-ai/api/openai-completions.lazy';
import { createModels, createProvider } from '@earendil-works/pi-ai/models';

export const PROVIDER = 'scripted';

export function modelsFor({ name, baseURL: baseUrl, apiKey }) {
  const model = {
    id: name,
    name,
    api: 'openai-completions',
    provider: PROVIDER,
    baseUrl,
    reasoning: false,
    input: ['text'],
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
    // Roomy, so that the long workload is never compacted.
    contextWindow: 1_000_000,
    maxTokens: 16_000,
  };
  const auth = { apiKey: { name: PROVIDER, resolve: async () => ({ auth: { apiKey } }) } };
  const models = createModels();
  models.setProvider(createProvider({ id: PROVIDER, baseUrl, auth, models: [model], api: openAICompletionsApi() }));
  return models;
}

export function textOf(message) {
  return message.content.map((part) => part.text ?? '').join('');
}
