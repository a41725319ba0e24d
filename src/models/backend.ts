// What answers an engine's requests: a model at a server, an AI SDK model, or the user's adapter.
import { refuse } from '../core/check.js';
import type { Adapter, Model, ModelChoice, ModelOptions } from '../core/model.js';
import { isSdkModel, resolveSdkModel, type SdkModel } from './ai-sdk/options.js';
import { resolveModel } from './config.js';
import { defaultApi } from './providers/dialects.js';

/** Exactly one is set. The last two run on the main thread. */
export interface Backend {
  model?: Model;
  sdk?: SdkModel;
  adapter?: Adapter;
}

/** A backend as plain data, for a host. One with a `provider` is an AI SDK model, and one with neither that nor an `api` an adapter. */
export type ModelFacts =
  | (Model & { provider?: never })
  | (Omit<Adapter, 'stream'> & { name: string; provider?: string; api?: never; baseURL?: never });

export const isAdapter = (given: unknown): given is Adapter =>
  typeof given === 'object' && given !== null && 'stream' in given;

/** The options of a model that Rookery calls itself, if that is what this is. */
export function ownOptionsOf(given: ModelChoice | Adapter | undefined): ModelOptions | undefined {
  if (typeof given === 'string') return { name: given };
  return isSdkModel(given) || isAdapter(given) ? undefined : given;
}

/** Options that name no server inherit the server of `near`. The key of `near` is never sent to a different server. */
function modelFor(own: ModelOptions, near: Model | undefined): Model {
  if (!near || own.client || (own.baseURL ?? near.baseURL) !== near.baseURL) return resolveModel(own);
  if ((own.api ?? near.api) !== near.api && [own.api, near.api].includes('anthropic')) return resolveModel(own);
  const { baseURL, apiKey, headers, client } = near;
  if (client && (own.apiKey ?? own.headers) !== undefined && !own.baseURL)
    refuse("model.apiKey and model.headers cannot be used with the parent's model.client: give a client or a baseURL.");
  // An API that was chosen for the other model may not be the one for this.
  const api = near.api === defaultApi(near) ? undefined : near.api;
  const server = client ? { client: own.baseURL ? undefined : client } : { baseURL, apiKey, headers };
  const given = Object.entries(own).filter(([, value]) => value !== undefined);
  return resolveModel({ ...server, api, ...Object.fromEntries(given), name: own.name });
}

export function backendFor(given: ModelChoice | Adapter, near?: Model): Backend {
  const own = ownOptionsOf(given);
  return {
    model: own && modelFor(own, near),
    sdk: isSdkModel(given) ? resolveSdkModel(given) : undefined,
    adapter: isAdapter(given) ? given : undefined,
  };
}

export function modelNameOf({ model, sdk, adapter }: Backend): string {
  return (model ?? sdk ?? adapter)?.name ?? 'adapter';
}

export function factsOf(backend: Backend): ModelFacts {
  const { model, sdk, adapter } = backend;
  if (model) return model.client ? { ...model, client: undefined } : model;
  const { maxOutputTokens, contextWindow } = sdk ?? adapter ?? {};
  return { name: modelNameOf(backend), maxOutputTokens, contextWindow, provider: sdk?.languageModel.provider };
}
