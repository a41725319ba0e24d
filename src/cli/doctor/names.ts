// The server's own list of models, for when it does not know the one that was asked for.
import { isRecord } from '../../core/check.js';
import type { Model } from '../../core/model.js';
import { parseJson } from '../../core/text.js';
import { quote } from '../../models/complaint.js';
import { PROTOCOLS } from '../../models/protocols.js';
import { routeTo } from '../../models/route.js';
import { post } from '../../models/transport.js';

const MAX_LIST_CHARACTERS = 16 * 1024 * 1024;
const SUGGESTIONS = 3;

/** Asked with the headers, and through the proxy, of a model request. */
async function listModels(model: Model, signal: AbortSignal): Promise<string[]> {
  // Nothing is sent past a client of the user's own.
  if (model.hasClient) return [];
  const { url, headers } = await PROTOCOLS[model.api].address(model, PROTOCOLS[model.api].path);
  const address = new URL(url);
  address.pathname = address.pathname.replace(/(chat\/completions|responses|messages)$/, 'models');
  // Anthropic's list comes in pages of 20 by default.
  if (model.api === 'anthropic') address.searchParams.set('limit', '1000');
  const route = await routeTo(address, headers);
  let text = '';
  const reader = {
    read(piece: string) {
      text += piece;
      return text.length > MAX_LIST_CHARACTERS;
    },
    end: () => parseJson(text),
  };
  const body = await post(
    { ...route, options: { ...route.options, method: 'GET' } },
    { body: () => '', reader: () => reader, failure: (error) => error },
    signal,
  );
  const list = isRecord(body) ? body.data : body;
  return Array.isArray(list) ? list.map((entry) => entry?.id).filter((id) => typeof id === 'string') : [];
}

function pairsOf(name: string): Set<string> {
  const bare = name.slice(0, 200).toLowerCase();
  return new Set(Array.from(bare, (_, index) => bare.slice(index, index + 2)));
}

/** The server's names that share the most pairs of letters with the model's. None if the server gives no list. */
export async function nearNames(model: Model, signal: AbortSignal): Promise<string[]> {
  const wanted = pairsOf(model.name);
  const scored = (await listModels(model, signal).catch(() => [])).map((name) => {
    const pairs = [...pairsOf(name)];
    return { name, score: pairs.filter((pair) => wanted.has(pair)).length / (pairs.length + wanted.size) };
  });
  return scored
    .filter(({ name }) => name !== model.name)
    .sort((one, other) => other.score - one.score)
    .slice(0, SUGGESTIONS)
    .map(({ name }) => quote(name, model));
}
