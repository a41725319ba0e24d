import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ClientCredentialsProvider } from '@modelcontextprotocol/client';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { expect, onTestFinished, test, vi } from 'vitest';
import { latch, serve, start, tempDir } from '../support/harness.js';
import { officialServer } from './fixtures/official.js';
import { connect, originOf } from './support.js';

/** An MCP server behind an authorization server whose refresh tokens are good for one use. Every secret starts `hush`. */
async function protectedServer() {
  const state = { access: '', refresh: '', challenge: '', grants: [], keys: [], onRefused: async () => {} };
  const issuer = await originOf(async (request) => {
    const { pathname, searchParams } = new URL(request.url);
    state.keys.push(request.headers.get('x-key'));
    if (pathname === '/register') return Response.json({ ...(await request.json()), client_id: 'app' });
    if (pathname === '/authorize') {
      state.challenge = searchParams.get('code_challenge');
      return Response.redirect(`${searchParams.get('redirect_uri')}?code=hush-code`);
    }
    if (pathname === '/token') return grant(new URLSearchParams(await request.text()), request.headers);
    const endpoints = ['authorize', 'token', 'register'].map((path) => `${issuer}/${path}`);
    const [authorization_endpoint, token_endpoint, registration_endpoint] = endpoints;
    const supported = { response_types_supported: ['code'], code_challenge_methods_supported: ['S256'] };
    return Response.json({ issuer, authorization_endpoint, token_endpoint, registration_endpoint, ...supported });
  });

  function grant(form, headers) {
    const challenge = createHash('sha256')
      .update(form.get('code_verifier') ?? '')
      .digest('base64url');
    const isGood = {
      authorization_code: form.get('code') === 'hush-code' && challenge === state.challenge,
      refresh_token: form.get('refresh_token') === state.refresh,
      client_credentials: headers.get('authorization') === `Basic ${btoa('app:hush-secret')}`,
    }[form.get('grant_type')];
    const count = state.grants.push(form.get('grant_type'));
    if (!isGood) return Response.json({ error: 'invalid_grant', error_description: `Bad: ${form}` }, { status: 400 });
    Object.assign(state, { access: `hush-access-${count}`, refresh: `hush-refresh-${count}` });
    return Response.json({ token_type: 'Bearer', access_token: state.access, refresh_token: state.refresh });
  }

  const mcp = createMcpHandler(officialServer);
  const url = await originOf(async (request) => {
    if (request.url.includes('.well-known')) return Response.json({ resource: url, authorization_servers: [issuer] });
    const token = request.headers.get('authorization')?.replace('Bearer ', '');
    if (token === state.access) return mcp.fetch(request, { authInfo: { token, clientId: 'app', scopes: [] } });
    await state.onRefused();
    return new Response(`Bad token ${token}`, { status: 401 });
  });
  return { url, issuer, state };
}

/** With private fields, as a user's class may have. */
class Provider {
  #saved = {};
  visits = [];
  redirectUrl = 'http://127.0.0.1/callback';
  clientMetadata = { redirect_uris: [this.redirectUrl] };
  clientInformation() {
    return this.#saved.client;
  }
  saveClientInformation(client) {
    this.#saved.client = client;
  }
  tokens() {
    return this.#saved.tokens;
  }
  saveTokens(tokens) {
    this.#saved.tokens = tokens;
  }
  codeVerifier() {
    return this.#saved.verifier;
  }
  saveCodeVerifier(verifier) {
    this.#saved.verifier = verifier;
  }
  invalidateCredentials(what) {
    delete this.#saved[what];
  }
  redirectToAuthorization(url) {
    this.visits.push(url);
  }
}

/** Does what the user's browser would, and gives the query that it comes back with. */
async function authorize({ visits }) {
  const response = await fetch(visits.at(-1), { redirect: 'manual' });
  return new URL(response.headers.get('location')).searchParams;
}

test('a user authorizes, calls share one refresh, and no token is recorded or shown', async () => {
  const printed = vi.spyOn(console, 'warn');
  onTestFinished(() => printed.mockRestore());
  const { url, state } = await protectedServer();
  const dir = tempDir();
  const { runtime, logs } = await start({ threads: 0, ledger: join(dir, 'ledger.db') });
  const model = await serve(({ round }) => (round === 0 ? { toolCalls: [{ name: 'whoami', args: {} }] } : 'Done.'));
  const authProvider = new Provider();
  const options = { url, authProvider, headers: { 'x-key': 'for the MCP server' } };

  const refusal = await runtime.mcp(options).catch((error) => error);
  expect([refusal.code, authProvider.visits.length]).toEqual(['mcp_unauthorized', 1]);
  expect(refusal.message).toContain('the user must authorize first');
  const tools = await runtime.mcp({ ...options, authCallback: await authorize(authProvider) });

  const events = [];
  async function call() {
    const engine = await runtime.spawn({ model: model.model, tools });
    engine.on('event', (event) => events.push(event));
    const [{ result, error }] = (await engine.runResponse('Go')).toolResults;
    return error?.code ?? result;
  }
  expect(await call()).toBe('You sent [redacted]');

  const together = latch();
  let refused = 0;
  state.access = 'expired';
  state.onRefused = () => (++refused === 3 ? together.open() : together.opened);
  expect(await Promise.all([call(), call(), call()])).toEqual(Array(3).fill('You sent [redacted]'));
  expect(state.grants).toEqual(['authorization_code', 'refresh_token']);

  Object.assign(state, { access: 'revoked', refresh: 'revoked' });
  expect([await call(), authProvider.visits.length]).toEqual(['mcp_unauthorized', 2]);
  await runtime.mcp({ ...options, authCallback: await authorize(authProvider) });
  expect(await call()).toBe('You sent [redacted]');

  await runtime.close();
  const ledger = readdirSync(dir, { withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ name }) => readFileSync(join(dir, name), 'latin1'))
    .join();
  const bodies = model.requests.map(({ body }) => body);
  for (const record of [ledger, JSON.stringify(events), JSON.stringify(logs), JSON.stringify(bodies)]) {
    expect(record).toContain('[redacted]');
    expect(record).not.toContain('hush');
  }
  expect(printed).not.toHaveBeenCalled();
  expect(new Set(state.keys)).toEqual(new Set([null]));
});

test('a code that is refused, or a user who declines, is an error with no secret in it', async () => {
  const { url } = await protectedServer();
  const { runtime } = await start({ threads: 0 });
  const authProvider = new Provider();
  const failure = (query?) =>
    runtime.mcp({ url, authProvider, authCallback: query && new URLSearchParams(query) }).catch((error) => error);
  await failure();
  const [wrong, declined] = [await failure('code=hush-wrong'), await failure('error=access_denied')];
  expect([wrong.code, declined.code]).toEqual(['mcp_unauthorized', 'mcp_unauthorized']);
  expect(wrong.message).toContain('code=[redacted]&code_verifier=[redacted]');
  expect(declined.message).toContain('access_denied');
});

test("the official client's ClientCredentialsProvider signs in with no user", async () => {
  const { url, issuer } = await protectedServer();
  const authProvider = new ClientCredentialsProvider({
    clientId: 'app',
    clientSecret: 'hush-secret',
    expectedIssuer: issuer,
  });
  expect((await (await connect({ url, authProvider })).call('whoami')).text).toBe('You sent [redacted]');
});

test('a provider may be only a token', async () => {
  const { url, state } = await protectedServer();
  state.access = 'hush-given';
  const { call } = await connect({ url, authProvider: Object.freeze({ token: async () => 'hush-given' }) });
  expect((await call('whoami')).text).toBe('You sent [redacted]');
  state.access = 'changed';
  expect((await call('whoami')).error).toMatchObject({
    code: 'mcp_unauthorized',
    message: expect.stringContaining('refused the token'),
  });
});

test.each([
  [
    { authProvider: {} },
    'server.authProvider must be an object with tokens() and clientInformation(), or with token()',
  ],
  [{ authCallback: new URLSearchParams() }, 'server.authCallback needs an authProvider'],
])('wrong options are refused (%#)', async (options, message) => {
  const { runtime } = await start({ threads: 0 });
  await expect(runtime.mcp({ url: 'http://127.0.0.1', ...options })).rejects.toThrow(message);
});
