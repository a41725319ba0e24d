// The official client does OAuth. This adds a single token refresh for concurrent calls, and collects the tokens so
// that they can be redacted.
import {
  type AuthProvider,
  auth,
  extractWWWAuthenticateParams,
  type FetchLike,
  OAuthClientFlowError,
  type OAuthClientProvider,
  OAuthError,
  UnauthorizedError,
} from '@modelcontextprotocol/client';
import { isRecord } from '../../core/check.js';
import type { HttpMcpServer } from '../../core/mcp.js';
import type { WireContext } from '../wire.js';

/** The provider's methods that hand out a secret, or an object with some. */
const SECRET_SOURCES: unknown[] = ['token', 'tokens', 'clientInformation', 'codeVerifier'];

/** Every call waits for a renewal, so an authorization server that hangs must not hold it for long. */
const AUTH_REQUEST_MS = 30_000;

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
    has: (_, key) => key in provider,
    get(_, key) {
      const member: unknown = Reflect.get(provider, key);
      if (key === 'sdkLogger') return member ?? { debug, warn };
      if (typeof member !== 'function') return member;
      if (!SECRET_SOURCES.includes(key)) return member.bind(provider);
      return async (...args: unknown[]) => note(await member.apply(provider, args));
    },
  });
}

/** Each provider's renewal that is under way. */
const renewals = new WeakMap<object, Promise<void>>();

/**
 * When a token expires, the client has every call in flight refresh it. But a refresh token may be good for one use, and
 * a second would sign the user out. So this takes the 401 first: one call renews the token, and all are sent again.
 */
export function renewingOnce(fetch: FetchLike, server: HttpMcpServer, provider: OAuthClientProvider): FetchLike {
  const bearer = async () => `Bearer ${(await provider.tokens())?.access_token}`;
  const fetchFn: FetchLike = (url, init) => fetch(url, { ...init, signal: AbortSignal.timeout(AUTH_REQUEST_MS) });

  async function renew(refused: string, response: Response): Promise<void> {
    const isRenewed = (await provider.tokens()) && (await bearer()) !== refused;
    if (isRenewed) return;
    const { resourceMetadataUrl, scope } = extractWWWAuthenticateParams(response);
    const outcome = await auth(provider, { serverUrl: server.url, resourceMetadataUrl, scope, fetchFn });
    if (outcome !== 'AUTHORIZED') throw new UnauthorizedError();
  }

  // The user's own object, which several connections may share.
  const key = server.authProvider ?? provider;
  return async (url, init) => {
    const response = await fetch(url, init);
    const headers = new Headers(init?.headers);
    const sent = headers.get('authorization');
    // Ending a session is not worth a sign-in.
    if (response.status !== 401 || !sent?.startsWith('Bearer ') || init?.method === 'DELETE') return response;
    if (!renewals.has(key))
      renewals.set(
        key,
        renew(sent, response).finally(() => renewals.delete(key)),
      );
    await Promise.all([renewals.get(key), response.body?.cancel()]);
    headers.set('authorization', await bearer());
    return fetch(url, { ...init, headers });
  };
}
