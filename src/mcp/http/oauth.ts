// The official client does OAuth. This adds what many engines on one connection, and a ledger, need of it.
import {
  type AuthProvider,
  type FetchLike,
  OAuthClientFlowError,
  type OAuthClientProvider,
  OAuthError,
  UnauthorizedError,
} from '@modelcontextprotocol/client';
import { isRecord } from '../../core/check.js';
import { parseJson } from '../../core/text.js';
import type { WireContext } from '../wire.js';

/** The provider's methods that hand out a secret, or an object with some. */
const SECRET_SOURCES: unknown[] = ['token', 'tokens', 'clientInformation', 'codeVerifier'];

export function isAuthFailure(error: unknown): boolean {
  return [UnauthorizedError, OAuthError, OAuthClientFlowError].some((kind) => error instanceof kind);
}

/** The provider, with each secret noted on its way to the client, and the client's warnings kept off the console. */
export function watched(provider: object, { secrets, debug, warn }: WireContext): OAuthClientProvider | AuthProvider {
  const note = (found: unknown) => {
    const fields = isRecord(found) ? Object.entries(found) : [['_token', found] as const];
    for (const [key, value] of fields)
      if (/_(token|secret)$/.test(key) && typeof value === 'string') secrets.addToken(value);
    return found;
  };
  // The target is a stand-in, so that a frozen provider, or one with private fields, works too.
  return new Proxy({} as AuthProvider, {
    get(_, key) {
      const member: unknown = Reflect.get(provider, key);
      if (key === 'sdkLogger') return member ?? { debug, warn, error: warn };
      if (typeof member !== 'function') return member;
      if (!SECRET_SOURCES.includes(key)) return member.bind(provider);
      return async (...args: unknown[]) => note(await member.apply(provider, args));
    },
  });
}

/** The latest refresh of each provider: its URL and token, and its response. */
const refreshes = new WeakMap<object, { key: string; response: Promise<Response> }>();

/**
 * When a token expires, every call in flight tries to refresh it. A refresh token may be good for one use, and a second
 * would sign the user out. So those who send the same one share the first's response.
 */
export function sharingRefreshes(fetch: FetchLike, provider: object): FetchLike {
  return async (url, init) => {
    const token = init?.body instanceof URLSearchParams ? init.body.get('refresh_token') : null;
    if (token === null) return fetch(url, init);
    const key = `${url} ${token}`;
    let refresh = refreshes.get(provider);
    if (refresh?.key !== key) {
      const started = { key, response: fetch(url, init) };
      refreshes.set(provider, started);
      void isSpent(token, started.response).then((spent) => {
        if (!spent && refreshes.get(provider) === started) refreshes.delete(provider);
      });
      refresh = started;
    }
    return (await refresh.response).clone();
  };
}

/** Whether the response replaces the token. If so, a late caller that still has the old one needs this response too. */
async function isSpent(token: string, response: Promise<Response>): Promise<boolean> {
  const answer = await response.then((each) => each.clone().text()).then(parseJson, () => undefined);
  return isRecord(answer) && typeof answer.refresh_token === 'string' && answer.refresh_token !== token;
}
