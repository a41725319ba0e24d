// Asks a self-hosted server for the model's context window, and whether the model accepts images.
import type { Model } from '../core/model.js';
import { cached, memoize } from './memo.js';
import { isLocal, isSelfHosted } from './providers/models.js';

export interface Discovered {
  server?: 'llama.cpp' | 'Ollama';
  contextWindow?: number;
  /** The server says that the model cannot see images. */
  textOnly?: boolean;
}

type Ask = <Body>(path: string, body?: object) => Promise<Body | undefined>;

const TIMEOUT_MS = 5_000;
/** A server may be started again with another window. */
const FRESH_MS = 60_000;

/** The estimate takes a token for four characters, and prose may have five to a token. */
const MAX_OVERESTIMATE = 1.3;

const size = (value: unknown) => (Number.isSafeInteger(value) && Number(value) > 0 ? Number(value) : undefined);

/** All are sent at once, and the first in this list that returns a result is used. */
const PROBES: ((ask: Ask, name: string) => Promise<Discovered | undefined>)[] = [
  async (ask) => {
    const props = await ask<{ default_generation_settings?: { n_ctx?: number } }>('/props');
    const contextWindow = size(props?.default_generation_settings?.n_ctx);
    return contextWindow ? { server: 'llama.cpp', contextWindow } : undefined;
  },
  async (ask, name) => {
    const running = await ask<{ models: { name: string; context_length?: number }[] }>('/api/ps');
    if (!running?.models) return undefined;
    const loaded = running.models.find((model) => [name, `${name}:latest`].includes(model.name));
    const shown = await ask<{ parameters?: string; capabilities?: string[] }>('/api/show', { model: name });
    const written = /^num_ctx\s+(\d+)/m.exec(shown?.parameters ?? '')?.[1];
    const textOnly = shown?.capabilities?.includes('vision') === false;
    return { server: 'Ollama', contextWindow: size(loaded?.context_length ?? Number(written)), textOnly };
  },
  // vLLM and SGLang.
  async (ask, name) => {
    const list = await ask<{ data?: { id: string; max_model_len?: number }[] }>('/v1/models');
    const contextWindow = size(list?.data?.find(({ id }) => id === name)?.max_model_len);
    return contextWindow ? { contextWindow } : undefined;
  },
];

async function probe({ name, baseURL, apiKey, headers }: Model): Promise<Discovered> {
  const { origin, pathname, search } = new URL(baseURL);
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const ask: Ask = async (path, body) => {
    const response = await fetch(origin + pathname.replace(/(\/v1)?\/*$/, '') + path + search, {
      method: body ? 'POST' : 'GET',
      body: JSON.stringify(body),
      headers: { ...(apiKey && { authorization: `Bearer ${apiKey}` }), ...headers },
      redirect: 'manual',
      signal,
    });
    return (response.ok ? response.json() : response.body?.cancel()) as never;
  };
  // A server that cannot answer has nothing to report. The model request that follows will say what is wrong with it.
  const answers = await Promise.all(PROBES.map((each) => each(ask, name).catch(() => undefined)));
  return answers.find(Boolean) ?? {};
}

type Discovery = { answer?: Promise<Discovered>; until: number };

const discoveries = new Map<string, Discovery>();

const discoveryOf = memoize((model: Model) =>
  !model.hasClient && isSelfHosted(model) && isLocal(model.baseURL)
    ? cached<Discovery>(discoveries, JSON.stringify([model.baseURL, model.name, model.apiKey]), () => ({ until: 0 }))
    : undefined,
);

/** Never rejects. Returns `undefined` for a hosted model, or one that only the user's client may reach. */
export function discover(model: Model): Promise<Discovered> | undefined {
  const discovery = discoveryOf(model);
  if (!discovery || Date.now() < discovery.until) return discovery?.answer;
  discovery.until = Date.now() + FRESH_MS;
  discovery.answer = probe(model).then((found) => {
    // Ollama chooses the window when it loads the model, which the next request will make it do.
    if (found.server && !found.contextWindow) discovery.until = 0;
    return found;
  });
  return discovery.answer;
}

/**
 * Whether the server answered from only part of a request of about `estimate` tokens. Ollama says nothing when it cuts a
 * prompt to its window or drops the oldest messages, but its count of the input then fills the window or falls far short.
 * `known` is the part of the estimate that the server has counted before, and that therefore has no error in it.
 */
export function wasTruncated(
  { server, contextWindow }: Discovered,
  estimate: number,
  counted: number,
  known: number,
): boolean {
  if (server !== 'Ollama' || contextWindow === undefined || counted === 0 || counted > contextWindow) return false;
  return (
    counted >= contextWindow - 1 ||
    (estimate > contextWindow && estimate - known > (counted - known) * MAX_OVERESTIMATE)
  );
}
