import Anthropic from '@anthropic-ai/sdk';
import OpenAI, { AzureOpenAI } from 'openai';
import { instrument, tool } from 'rookery';
import { expect, onTestFinished, test, vi } from 'vitest';
import { latch, serve, start } from '../support/harness.js';

const apiKey = 'sk-not-for-the-ledger';
const usage = { inputTokens: 100, outputTokens: 20 };
const served = (...events) => ({
  raw: events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`),
  error: { status: 200, headers: { 'content-type': 'text/event-stream' } },
});
const openai = (server, options = {}) => new OpenAI({ baseURL: server.url, apiKey, ...options });

async function setUp(script, clientFor: (server) => object = openai, { model = {}, threads = 0, ...options } = {}) {
  const server = await serve(script);
  const { runtime } = await start({ threads });
  const engine = await runtime.spawn({
    id: 'lead',
    model: { name: 'gpt-4o', client: clientFor(server), ...model },
    retry: { attempts: 4, backoffMs: 1 },
    ...options,
  });
  return { server, runtime, engine };
}

test("an Azure client sends every round from a host, with its tokens and its fetch, and none of the environment's key", async () => {
  vi.stubEnv('OPENAI_API_KEY', 'sk-from-the-environment');
  onTestFinished(() => void vi.unstubAllEnvs());
  const urls = [];
  const azure = (server) =>
    new AzureOpenAI({
      baseURL: server.url,
      apiVersion: '1',
      azureADTokenProvider: async () => `token-${urls.length}`,
      fetch(url, init) {
        urls.push(String(url).slice(server.url.length));
        return fetch(`${server.url}/chat/completions`, init);
      },
    });
  const tools = [tool({ name: 'ping', description: 'Pings', execute: () => 'pong' })];
  const script = [
    { toolCalls: [{ name: 'ping' }], usage },
    { text: ['Hé', 'llo'], usage },
  ];
  const { server, engine } = await setUp(script, azure, { threads: 1, tools } as object);
  expect(await engine.runTask('Go')).toMatchObject({ text: 'Héllo', usage: { inputTokens: 200, outputTokens: 40 } });
  expect(urls).toEqual(Array(2).fill('/deployments/gpt-4o/chat/completions?api-version=1'));
  expect(server.requests.map(({ headers }) => headers.authorization)).toEqual(['Bearer token-0', 'Bearer token-1']);
});

test('an Anthropic client chooses its API, runs its middleware, and has its errors read', async () => {
  const middleware = [vi.fn((request, next) => next(request))];
  const { server, engine } = await setUp(
    [
      { error: { status: 529 } },
      served(
        { type: 'message_start', message: { usage: { input_tokens: 10 } } },
        { type: 'content_block_start', index: 0, content_block: { type: 'text', text: 'Hello' } },
        { type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage: { output_tokens: 7 } },
        { type: 'message_stop' },
      ),
    ],
    ({ url }) => new Anthropic({ baseURL: new URL(url).origin, apiKey, middleware }),
  );
  expect(await engine.runTask('Go')).toMatchObject({ text: 'Hello', usage: { inputTokens: 10, outputTokens: 7 } });
  expect(server.requests[1]).toMatchObject({ path: '/v1/messages', headers: { authorization: `Bearer ${apiKey}` } });
  expect(middleware[0]).toHaveBeenCalledTimes(2);
});

test("only Rookery's retries are made", async () => {
  const { server, engine } = await setUp(() => ({ error: { status: 500 } }), openai, {
    retry: { attempts: 2, backoffMs: 1 },
  } as object);
  expect((await engine.runTask('Go')).error.code).toBe('server_error');
  expect(server.requests).toHaveLength(2);
});

test.each([
  ['a dropped stream', { text: 'Half', cut: true }],
  ['a stream that closes early', { text: 'Half', cut: 'close' }],
  ['a field that the server refuses', { error: { status: 400, message: 'Unknown field stream_options' } }],
])('the request is sent again after %s', async (_name, first) => {
  const { server, engine } = await setUp([first, 'Whole']);
  expect((await engine.runTask('Go')).text).toBe('Whole');
  server.assertDone();
});

test('a stalled stream is noticed', async () => {
  const options = { timeouts: { streamIdleMs: 50 }, retry: { attempts: 1 } };
  const { engine } = await setUp([{ text: 'Half', stall: true }], openai, options as object);
  expect((await engine.runTask('Go')).error.code).toBe('stream_stalled');
});

test('a cancelled task hangs up', async () => {
  const [asked, hungUp] = [latch(), latch()];
  const { engine } = await setUp(({ signal }) => {
    signal.addEventListener('abort', hungUp.open);
    asked.open();
    return { text: 'Half', stall: true };
  });
  const abort = new AbortController();
  const running = engine.runTask('Go', { signal: abort.signal });
  await asked.opened;
  abort.abort();
  await hungUp.opened;
  expect((await running).status).toBe('cancelled');
});

test('a budget limits the request, and exhausted credit pauses the task', async () => {
  const script = [{ error: { status: 429, code: 'insufficient_quota' } }];
  const { server, engine } = await setUp(script, openai, { budget: { tokens: 3000 } } as object);
  expect((await engine.runTask('Go')).status).toBe('credit_exhausted');
  expect(server.requests[0].body.max_tokens).toBeLessThan(3000);
});

test('what the client throws names its cause, and costs nothing', async () => {
  const failing = (server) => openai(server, { apiKey: () => Promise.reject(new Error('Signed out')) });
  const offline = (server) => openai(server, { fetch: () => Promise.reject(new Error('No route')) });
  for (const [client, code, said] of [
    [failing, 'adapter_error', 'Signed out'],
    [offline, 'unreachable', 'No route'],
  ] as const) {
    const { engine } = await setUp([], client);
    expect(await engine.runTask('Go')).toMatchObject({
      error: { code, message: expect.stringContaining(said) },
      usage: { inputTokens: 0 },
    });
  }
});

test.each([
  ['an HTTP error', (message) => ({ error: { status: 400, message } })],
  ['a stream', (message) => served({ type: 'error', error: { message, status: 400 } })],
])('credentials that %s quotes reach neither the result nor the ledger', async (_name, reply) => {
  const client = (server) =>
    openai(server, { apiKey: async () => apiKey, defaultHeaders: { 'x-token': 'of-a-gateway' } });
  const { runtime, engine } = await setUp(() => reply(`Neither ${apiKey} nor of-a-gateway`), client);
  const result = await engine.runTask('Go');
  expect(result.error.message).toContain('Neither [redacted] nor [redacted]');
  expect(JSON.stringify([result, await runtime.inspect('lead')])).not.toMatch(/sk-not|of-a-gateway/);
});

test("a child uses its parent's client, unless it names another server", async () => {
  const { server, engine } = await setUp(({ body }) => String(body.model));
  const other = await serve(['Elsewhere']);
  const texts = [];
  for (const model of [undefined, 'gpt-4o-mini', { name: 'qwen3', baseURL: other.url }])
    texts.push((await (await engine.spawnChild({ model })).runTask('Go')).text);
  expect(texts).toEqual(['gpt-4o', 'gpt-4o-mini', 'Elsewhere']);
  expect(server.requests.map(({ headers }) => headers.authorization)).toEqual(Array(2).fill(`Bearer ${apiKey}`));
  expect(other.requests[0].headers.authorization).toBeUndefined();
  await expect(engine.spawnChild({ model: { name: 'm', apiKey } })).rejects.toThrow("the parent's model.client");
});

test('an instrumented client that an engine uses inside an item is not recorded a second time', async () => {
  const server = await serve(['Hello']);
  const { runtime } = await start({ threads: 0 });
  const model = { name: 'gpt-4o', client: instrument(openai(server)) };
  const fn = async () => (await (await runtime.spawn({ model })).runTask('Go')).text;
  expect(await runtime.map([1], fn, { runId: 'job' })).toMatchObject([{ output: 'Hello' }]);
  const { steps } = await runtime.inspect('job');
  expect(steps.filter(({ kind }) => kind === 'model')).toHaveLength(1);
});

test('options that conflict with a client are refused by name', async () => {
  const server = await serve([]);
  const { runtime } = await start({ threads: 0 });
  for (const [options, message] of [
    [{ baseURL: server.url }, 'model.baseURL cannot be used with'],
    [{ apiKey }, 'model.apiKey cannot be used with'],
    [{ headers: {} }, 'model.headers cannot be used with'],
    [{ api: 'anthropic' }, "model.api cannot be 'anthropic' with an OpenAI client"],
    [{ client: {} }, 'model.client must be an OpenAI or Anthropic client'],
  ] as const) {
    await expect(runtime.spawn({ model: { name: 'm', client: openai(server), ...options } })).rejects.toThrow(message);
  }
});
