import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { nextEvent, ofType, serve, start, tempDir } from '../support/harness.js';
import { answer, connect, data, spawn } from './streams.js';

afterEach(() => vi.unstubAllEnvs());

const quota = 'You exceeded your current quota, please check your plan and billing details.';

test.each([
  ['a rate limit', 429, { error: { code: 'rate_limit_exceeded' } }, 'rate_limited'],
  [
    'a rate limit worded like a bill',
    429,
    [{ error: { status: 'RESOURCE_EXHAUSTED', message: quota } }],
    'rate_limited',
  ],
  ['an overload', 529, { type: 'error', error: { type: 'overloaded_error' } }, 'server_error'],
  ["a gateway's page", 502, '<html>Bad gateway</html>', 'server_error'],
  ['a timeout', 408, '', 'server_error'],
])('%s is retried', async (_, status, body, code) => {
  const { engine, events } = await connect([answer(status, body), 'Hi.']);
  expect((await engine.runResponse('Go.')).text).toBe('Hi.');
  expect(ofType(events, 'model_retry')).toMatchObject([{ error: { code, status } }]);
});

test.each([
  [429, { error: { type: 'insufficient_quota', message: quota } }],
  [400, { error: { type: 'invalid_request_error', message: 'Your credit balance is too low.' } }],
  [402, { error: { message: 'Pay up.' } }],
  [200, data({ error: { code: 'insufficient_quota' } })],
])('a %i that means no credit pauses the call at once', async (status, body) => {
  const { engine, server } = await connect([answer(status, body)]);
  expect((await engine.runResponse('Go.')).status).toBe('credit_exhausted');
  server.assertDone();
});

test.each([
  { error: { code: 'context_length_exceeded' } },
  { error: { type: 'invalid_request_error', message: 'prompt is too long: 210000 tokens > 200000 maximum' } },
  { object: 'error', message: "This model's maximum context length is 4096 tokens." },
  { error: { type: 'exceed_context_size_error' } },
])('%j is read as a full context', async (body) => {
  const { engine } = await connect(() => answer(400, body));
  expect((await engine.runResponse('Go.')).status).toBe('context_limit');
});

test.each([
  ['a bad key', 401, { error: { message: 'Nope.' } }, 'auth_failed', /refused the API key: check OPENAI_API_KEY/],
  ['a bad key as a 400', 400, [{ error: { message: 'API key not valid.' } }], 'auth_failed', /refused the API key/],
  ['a denial', 403, { error: 'Wrong region' }, 'auth_failed', /denied access to gpt-4o \(Wrong region\)/],
  ['a wrong name', 404, 'Not found', 'model_not_found', /has no model named gpt-4o: check/],
  ['a wrong API', 404, 'Only supported in v1/audio', 'model_not_found', /gpt-4o: Only supported in v1.audio$/],
  ['a wrong name as a 400', 400, { message: 'Invalid model: gpt-4o' }, 'model_not_found', /has no model named/],
  ['a body with no error key', 400, { object: 'error', message: 'Too hot' }, 'bad_request', /answered 400: Too hot$/],
  ['a structured message', 422, { detail: [{ msg: 'Too hot' }] }, 'bad_request', /Too hot/],
  ['terminal codes', 400, '\x1b[2Jclear\nnext', 'bad_request', /^[ -~]+$/],
  ['a huge body', 400, 'x'.repeat(1e6), 'bad_request', /^.{1,700}$/],
  ['a web page', 200, '<!doctype html>', 'bad_request', /web page: check the base URL/],
  ['an error in a 200', 200, { error: { code: 400, message: 'Too hot' } }, 'bad_request', /Too hot/],
  ['a redirect', 308, '', 'bad_request', /redirects, \/v2/],
])('%s fails at once and says why', async (_, status, body, code, message) => {
  const { engine, server } = await connect([answer(status, body, { location: '/v2' })]);
  const result = await engine.runResponse('Go.');
  expect(result).toMatchObject({ status: 'failed', error: { code, message: expect.stringMatching(message) } });
  server.assertDone();
});

test('a redirect to nowhere names no place', async () => {
  const { engine } = await connect([answer(302, 'Moved')]);
  expect((await engine.runResponse('Go.')).error.message).toMatch(/answered 302: Moved$/);
});

test('a proxy that cannot be used is named, and costs nothing', async () => {
  vi.stubEnv('https_proxy', 'socks5://127.0.0.1');
  vi.stubEnv('no_proxy', 'example.invalid');
  const server = await serve([]);
  const { engine } = await spawn({ ...server.model, baseURL: server.url.replace('http:', 'https:') });
  const { error, usage } = await engine.runResponse('Go.');
  expect(error).toMatchObject({ code: 'invalid_option', message: expect.stringContaining('HTTPS_PROXY') });
  expect(usage).toEqual({ inputTokens: 0, outputTokens: 0, cachedInputTokens: 0, costUsd: 0 });
});

test('a server that is not running is named, and costs nothing', async () => {
  const { engine, server } = await connect([]);
  await server.close();
  const { error, usage } = await engine.runResponse('Go.');
  expect(error).toMatchObject({
    code: 'unreachable',
    message: expect.stringContaining(`${server.url} cannot be reached`),
  });
  expect(usage).toMatchObject({ inputTokens: 0, costUsd: 0 });
});

test.each([
  ['in seconds', () => ({ 'retry-after': '30' }), 30_000, 30_001],
  ['in milliseconds, which outrank seconds', () => ({ 'retry-after': '50', 'retry-after-ms': '7000' }), 7000, 7001],
  ['as a date', () => ({ 'retry-after': new Date(Date.now() + 50_000).toUTCString() }), 20_000, 50_001],
  ['up to a minute', () => ({ 'retry-after': '86400' }), 60_000, 60_000],
  ['unless it is nonsense', () => ({ 'retry-after': 'soon' }), 0, 1],
])('Retry-After is obeyed %s', async (_, headers, least, most) => {
  const { engine } = await connect(() => answer(429, {}, headers()));
  const running = engine.runResponse('Go.');
  const { delayMs } = await nextEvent(engine, 'model_retry');
  await engine.cancel();
  await running;
  expect(delayMs).toBeGreaterThanOrEqual(least);
  expect(delayMs).toBeLessThanOrEqual(most);
});

test('the wait doubles with each retry, less up to half for jitter', async () => {
  const { engine, events } = await connect(() => answer(500, {}), {}, { retry: { attempts: 4, backoffMs: 16 } });
  await engine.runResponse('Go.');
  const shares = ofType(events, 'model_retry').map(({ delayMs }, index) => delayMs / (16 * 2 ** index));
  expect(shares.map((share) => share >= 0.5 && share <= 1)).toEqual([true, true, true]);
});

test('secrets that a server quotes reach no result, event, log or ledger row', async () => {
  const server = await serve(({ headers, path }) => {
    const message = `${headers.authorization} ${headers['x-gateway-token'].split(' ')[1]} ${path}`;
    return server.requests.length === 1 ? { raw: [data({ error: { message } })] } : { error: { status: 400, message } };
  });
  const model = {
    name: 'gpt-4o',
    baseURL: `${server.url}?key=hush-query-1`,
    apiKey: 'hush-key-123',
    headers: { 'X-Gateway-Token': 'Bearer hush-header-1' },
  };
  const dir = tempDir();
  const { runtime, logs } = await start({ ledger: join(dir, 'ledger.db') });
  const engine = await runtime.spawn({ model, retry: { backoffMs: 1 } });
  const events = [];
  engine.on('event', (event) => events.push(event));
  const result = await engine.runResponse('Go.');
  await runtime.close();

  expect(result.error.message).toContain('Bearer [redacted] [redacted] /v1/chat/completions?key=[redacted]');
  const stored = readdirSync(dir, { withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ name }) => readFileSync(join(dir, name), 'latin1'));
  expect(JSON.stringify([result, events, logs, stored])).not.toContain('hush-');
});

test.each([
  'sig=hush%2Bhush%2Fhush%3D',
  'sig=hush+hush/hush=',
  'sig=hush+hush%2fhush/hush',
  'key=hush-hush#part',
  'next=a?b&key=hush-hush',
])('the secret in the query %s is hidden, decoded or not', async (query) => {
  const server = await serve(({ path }) => answer(400, `${path} ${decodeURIComponent(path)}`));
  const { engine } = await spawn({ ...server.model, baseURL: `${server.url}?${query}` });
  const { error } = await engine.runResponse('Go.');
  expect(error.message).toMatch(/=\[redacted\] .*=\[redacted\]$/);
  expect(JSON.stringify(error)).not.toContain('hush');
});

test.each([
  ['chat', 'OPENAI_CUSTOM_HEADERS', 'OPENAI_BASE_URL'],
  ['anthropic', 'ANTHROPIC_CUSTOM_HEADERS', 'ANTHROPIC_BASE_URL'],
])('a secret that the %s API takes from %s is hidden', async (api, variable, urlVariable) => {
  vi.stubEnv(variable, 'X-Team: corvid-lovers\nX-Gateway-Key: hush:hush');
  const script = ({ headers }) => answer(400, `${headers['x-team']} ${headers['x-gateway-key']}`);
  vi.stubEnv(urlVariable, (await serve(script)).url);
  const { engine } = await spawn({ name: 'gpt-4o', api });
  expect((await engine.runResponse('Go.')).error.message).toMatch(/: corvid-lovers \[redacted\]$/);
});

describe('model options', () => {
  test.each([
    [{ baseUrl: 'http://localhost' }, /model\.baseUrl is not an option. Did you mean baseURL/],
    [{ baseURL: 'localhost:11434' }, /model\.baseURL must be an http or https URL/],
    [{ baseURL: 'http://me:hush-password@localhost' }, /no user name or password, not a string\.$/],
    [{ apiKey: 'hush\nkey' }, /model\.apiKey must be one line of Latin-1 text, not a string\.$/],
    [{ headers: { 'a b': 'c' } }, /model\.headers has a name/],
    [{ headers: { 'Content-Length': '3' } }, /model\.headers\.Content-Length cannot be set/],
    [{ api: 'gemini' }, /model\.api must be one of/],
    [{ api: 'anthropic', params: { cache_control: {} } }, /model\.params\.cache_control cannot be set/],
    [{ params: { n: 5 } }, /model\.params\.n cannot be set/],
    [{ params: { max_tokens: -1 } }, /model\.params\.max_tokens must be a whole number/],
    [{ params: { seed: 1n } }, /model\.params\.seed cannot be written as JSON/],
  ])('%o are refused by name', async (options, message) => {
    await expect(spawn({ name: 'gpt-4o', apiKey: 'key', ...options })).rejects.toThrow(message);
  });

  test.each([
    ['chat', 'OPENAI'],
    ['anthropic', 'ANTHROPIC'],
  ])('with no key for the hosted %s API say which variable to set', async (api, prefix) => {
    vi.stubEnv(`${prefix}_API_KEY`, '');
    vi.stubEnv(`${prefix}_BASE_URL`, '');
    await expect(spawn({ name: 'some-model', api })).rejects.toThrow(`set ${prefix}_API_KEY`);
  });

  test.each([
    [' sk-from-env\n', 'Bearer sk-from-env'],
    ['', undefined],
  ])('come from the environment, where the key is %j', async (key, authorization) => {
    const server = await serve(['Hi.']);
    vi.stubEnv('OPENAI_BASE_URL', server.url);
    vi.stubEnv('OPENAI_API_KEY', key);
    const { engine } = await spawn('llama3');
    expect((await engine.runResponse('Go.')).text).toBe('Hi.');
    expect(server.requests[0].headers.authorization).toBe(authorization);
  });
});
