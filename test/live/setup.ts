import { configuredModels, PROVIDERS } from './providers.js';

export function setup() {
  if (configuredModels().length > 0) return;
  const variables = PROVIDERS.map(({ prefix }) => `${prefix}_API_KEY`);
  throw new Error(`No provider key is set, so nothing was tested. Set one or more of ${variables.join(', ')}.`);
}
