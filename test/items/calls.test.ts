import Anthropic from '@anthropic-ai/sdk';
import OpenAI, { AzureOpenAI } from 'openai';
import { instrument, llm, tool } from 'rookery';
import { describe, expect, test, vi } from 'vitest';
import { latch, serve, start } from '../support/harness.js';
import { ask, asking, clientOf, interruptedOnce, runOne } from './support.js';

const usage = { inputTokens: 100, outputTokens: 20 };
const pricingMap = { 'gpt-4o': { inputPerM: 1000, outputPerM: 5000 } };

const served = (type, ...raw) => ({ raw, error: { status: 200, headers: { 'content-type': type } } });
const json = (body) => served('application/json', JSON.stringify(body));
const sse = (...events) =>
  served('text/event-stream', ...events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`));

/** Calls `call` in an item that is then interrupted and rerun, and gives what each run saw. */
async function twice(call, options?) {
  const seen = [];
  const runs = await interruptedOnce(async (_item, interrupt) => {
    seen.push(await call());
    await interrupt();
  }, options);
  expect(runs.second.error).toBeUndefined();
  expect(seen[1]).toEqual(seen[0]);
  return { ...runs, value: seen[0] };
}

async function collect(stream, limit = Infinity) {
  const pieces = [];
  for await (const chunk of await stream) if (pieces.push(chunk.choices[0].delta.content ?? '') === limit) break;
  return pieces;
}

describe('instrument', () => {
  test('a call is recorded with its model, tokens, cost and timing, and is not bought again', async () => {
    const server = await serve([{ text: 'Hello', usage }]);
    const client = instrument(clientOf(server));
    const { runtime, second, value } = await twice(() => ask(client, 'Hi'), { pricingMap });
    expect(value).toBe('Hello');
    expect(second.usage).toEqual({ ...usage, cachedInputTokens: 0, costUsd: 0.2 });
    expect((await runtime.inspect('job')).steps).toMatchObject([
      { kind: 'model', label: 'gpt-4o', status: 'done', usage, endedAt: expect.any(Number) },
    ]);
    expect(server.requests[0].body).toEqual(asking('Hi'));
    server.assertDone();
  });

  test("the SDK's helpers work on a first run and on a replay, on a copy of the client too", async () => {
    const server = await serve(['one', '{"n":2}', 'three and more', 'four']);
    const { completions } = clientOf(server).withOptions({ timeout: 60_000 }).chat;
    const format = { type: 'json_schema', json_schema: { name: 'n', schema: { type: 'object' } } };
    const { value } = await twice(async () => {
      const { data, response } = await completions.create(asking('1')).withResponse();
      const parsed = await completions.parse({ ...asking('2'), response_format: format });
      const streamed = await completions.stream(asking('3')).finalContent();
      const raw = await (await completions.create(asking('4')).asResponse()).json();
      return [
        response.status,
        data.choices[0].message.content,
        parsed.choices[0].message.parsed,
        streamed,
        raw.choices[0].message.content,
      ];
    });
    expect(value).toEqual([200, 'one', { n: 2 }, 'three and more', 'four']);
    server.assertDone();
  });

  test('a client keeps its own fetch, token provider and deployment, and a replay needs none of them', async () => {
    const server = await serve([{ text: 'Hello', usage }]);
    const seen = [];
    const azure = new AzureOpenAI({
      baseURL: server.url,
      apiVersion: '1',
      deployment: 'blue',
      azureADTokenProvider: async () => `token-${seen.push('token')}`,
      fetch(url, init) {
        seen.push(new URL(String(url)).pathname);
        return fetch(`${server.url}/chat/completions`, init);
      },
    });
    expect(instrument(azure)).toBe(azure);
    expect((await twice(() => ask(azure, 'Hi'))).second.usage).toMatchObject(usage);
    expect(seen).toEqual(['token', '/v1/deployments/blue/chat/completions']);
    expect(server.requests[0].headers.authorization).toBe('Bearer token-1');
  });

  test('a stream arrives live, is metered without showing an extra chunk, and replays', async () => {
    const heard = latch();
    const server = await serve([{ text: ['a', 'b'], usage, beforePiece: (index) => index === 1 && heard.opened }]);
    const client = clientOf(server);
    const { value, second } = await twice(async () => {
      let text = '';
      for await (const chunk of await client.chat.completions.create({ ...asking('Hi'), stream: true })) {
        text += chunk.choices[0].delta.content ?? '';
        if (text) heard.open();
      }
      return text;
    });
    expect(value).toBe('ab');
    expect(second.usage).toMatchObject(usage);
    server.assertDone();
  });

  test('a stream that was left early is charged an estimate, and replays as far as it went', async () => {
    const server = await serve([{ text: ['a', 'b', 'c'], stall: true }]);
    const client = clientOf(server);
    const { second } = await twice(() => collect(client.chat.completions.create({ ...asking('Hi'), stream: true }), 2));
    expect(second.usage.estimated).toBe(true);
    server.assertDone();
  });

  test('a dropped stream fails its reader, and one that closes early is degraded', async () => {
    const server = await serve(({ prompt }) => ({ text: 'Half of', cut: prompt === 'drop' || 'close' }));
    const client = clientOf(server);
    const { runtime } = await start();
    const [dropped, closed] = await runtime.map(['drop', 'close'], (how) =>
      collect(client.chat.completions.create({ ...asking(how), stream: true })),
    );
    expect(dropped).toMatchObject({ status: 'failed', usage: { estimated: true } });
    expect(closed.outcome).toEqual({ status: 'degraded', reason: 'stop_reason:incomplete' });
  });

  test('a stream that ends with [DONE] is whole without a finish reason', async () => {
    const chunk = JSON.stringify({ choices: [{ delta: { content: 'Whole' } }] });
    const server = await serve([served('text/event-stream', `data: ${chunk}\n\ndata: [DONE]\n\n`)]);
    const { runtime } = await start();
    const fn = () => collect(clientOf(server).chat.completions.create({ ...asking('Hi'), stream: true }));
    expect(await runOne(runtime, fn)).toMatchObject({ output: ['Whole'], outcome: { status: 'ok' } });
  });

  test("the SDK's retries and errors are its own, and only the try that worked is paid and replayed", async () => {
    const busy = { error: { status: 429, headers: { 'retry-after-ms': '1' } } };
    const server = await serve([
      busy,
      { text: 'Hello', usage },
      { error: { status: 401 } },
      { error: { status: 401 } },
    ]);
    const client = clientOf(server);
    const { value, second } = await twice(async () => [
      await ask(client, 'Hi'),
      await ask(client, 'Again').catch((error) => error instanceof OpenAI.AuthenticationError),
    ]);
    expect(value).toEqual(['Hello', true]);
    expect(second.usage).toMatchObject(usage);
    server.assertDone();
  });

  test('a key that a server quotes in an error reaches neither the result nor the ledger', async () => {
    const apiKey = 'sk-not-for-the-ledger';
    const error = { message: `The key ${apiKey} is revoked` };
    const server = await serve([{ error: { status: 401, ...error } }, sse({ type: 'error', error })]);
    const { completions } = instrument(new OpenAI({ baseURL: server.url, apiKey })).chat;
    const { runtime } = await start();
    const fn = (stream) => collect(completions.create({ ...asking('Hi'), stream }));
    const results = await runtime.map([false, true], fn, { runId: 'job', concurrency: 1 });
    expect(JSON.stringify([results, await runtime.inspect('job')])).not.toContain(apiKey);
    for (const { reason } of results) expect(reason).toContain('The key [redacted] is revoked');
  });

  test('an error that comes with status 200 is not replayed', async () => {
    const server = await serve([json({ error: { code: 502, message: 'Provider returned error' } }), 'Hello']);
    const { runtime } = await start();
    const fn = () => ask(clientOf(server), 'Hi');
    expect((await runOne(runtime, fn)).status).toBe('failed');
    expect(await runOne(runtime, fn, { rerun: 'failed' })).toMatchObject({
      output: 'Hello',
      outcome: { status: 'ok' },
    });
  });

  test('a response too large to store is bought once, and its error says so', async () => {
    const server = await serve(() => json({ text: 'x'.repeat(2 ** 24) }));
    const { runtime } = await start();
    const { error } = await runOne(runtime, () => ask(clientOf(server), 'Hi'));
    expect([error.code, server.requests.length]).toEqual(['unstorable_value', 1]);
  });

  test('reasoning tokens that only the total shows are counted as output', async () => {
    const server = await serve([
      json({ choices: [], usage: { prompt_tokens: 10, completion_tokens: 5, total_tokens: 95 } }),
    ]);
    const { runtime } = await start();
    const result = await runOne(runtime, () => clientOf(server).chat.completions.create(asking('Hi')));
    expect(result.usage).toMatchObject({ inputTokens: 10, outputTokens: 85 });
  });

  test('Anthropic messages and streams are recorded, cached tokens included', async () => {
    const message = { type: 'message', role: 'assistant', model: 'claude-sonnet-4-5', content: [] };
    const input = { input_tokens: 10, cache_read_input_tokens: 90, output_tokens: 1 };
    const server = await serve([
      json({ ...message, content: [{ type: 'text', text: 'Whole' }], stop_reason: 'end_turn', usage: input }),
      sse(
        { type: 'message_start', message: { ...message, usage: input } },
        { type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } },
        { type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text: 'Cut sh' } },
        { type: 'content_block_stop', index: 0 },
        { type: 'message_delta', delta: { stop_reason: 'max_tokens' }, usage: { output_tokens: 7 } },
        { type: 'message_stop' },
      ),
    ]);
    const client = instrument(new Anthropic({ baseURL: new URL(server.url).origin, apiKey: 'test' }));
    const request = { ...asking('Hi'), model: 'claude-test', max_tokens: 7 };
    const { value, second } = await twice(async () => [
      (await client.messages.create(request)).content[0].text,
      await client.messages.stream(request).finalText(),
    ]);
    expect(value).toEqual(['Whole', 'Cut sh']);
    expect(second.usage).toMatchObject({ inputTokens: 200, cachedInputTokens: 180, outputTokens: 8 });
    expect(second.outcome.reason).toBe('stop_reason:max_tokens');
    server.assertDone();
  });

  test('Responses streams and embeddings are recorded, and a zero embedding is noticed', async () => {
    const output = [{ type: 'message', content: [{ type: 'output_text', text: 'Hello' }] }];
    const response = { object: 'response', status: 'completed', output, usage: { input_tokens: 5, output_tokens: 2 } };
    const server = await serve([
      sse(
        { type: 'response.created', response: { ...response, output: [] } },
        { type: 'response.completed', response },
      ),
      json({ object: 'list', data: [{ embedding: Buffer.alloc(12).toString('base64') }], usage: { prompt_tokens: 3 } }),
    ]);
    const client = clientOf(server);
    const { value, second } = await twice(async () => [
      (await client.responses.stream({ model: 'gpt-4o', input: 'Hi' }).finalResponse()).output[0].content[0].text,
      (await client.embeddings.create({ model: 'text-embedding-3-small', input: 'Hi' })).data[0].embedding,
    ]);
    expect(value).toEqual(['Hello', [0, 0, 0]]);
    expect(second).toMatchObject({ usage: { inputTokens: 8, outputTokens: 2 }, outcome: { reason: 'zero_embedding' } });
    server.assertDone();
  });

  test('steps that follow concurrent calls get their own values on a replay', async () => {
    const turns = { a: latch(), b: latch(), c: latch() };
    const server = await serve(({ prompt }) => turns[prompt].opened.then(() => prompt.toUpperCase()));
    const client = clientOf(server);
    turns.c.open();
    const { second } = await interruptedOnce(async (item, interrupt) => {
      const branch = async (name, next?) => {
        const streamed = name === 'b' && client.chat.completions.stream(asking(name)).finalContent();
        const text = await (streamed || ask(client, name));
        return item.step('save', () => text).finally(turns[next]?.open);
      };
      const saved = await Promise.all([branch('a'), branch('b', 'a'), branch('c', 'b')]);
      await interrupt();
      return saved;
    });
    expect(second.output).toEqual(['A', 'B', 'C']);
    expect(server.requests).toHaveLength(3);
  });

  test('outside an item, a client and llm only pass through', async () => {
    const server = await serve(['one', 'two']);
    const { runtime } = await start();
    const client = clientOf(server);
    expect([await ask(client, 'Hi'), await llm(() => ask(client, 'Hi'))]).toEqual(['one', 'two']);
    expect(await runtime.runs()).toEqual([]);
    expect(() => instrument({})).toThrow('client must be an OpenAI or Anthropic client');
  });
});

test("an engine's tools do not belong to the item that started their host", async () => {
  const server = await serve(({ tools, round }) =>
    tools.length > 0 && round === 0 ? { toolCalls: [{ name: 'ask' }] } : 'Hello',
  );
  const tools = [tool({ name: 'ask', description: 'Asks', execute: () => ask(clientOf(server), 'Hi') })];
  const { runtime } = await start();
  const spawn = () => runtime.spawn({ model: server.model, tools });
  // The first host starts with the runtime, so this fills it.
  await spawn();
  await runOne(runtime, async () => void (await spawn()));
  // The second host, which that item started, now has the least to do.
  expect((await (await spawn()).runTask('Go')).toolResults).toMatchObject([{ result: 'Hello' }]);
});

describe('llm', () => {
  test('it reads usage from the response, and replays it', async () => {
    const server = await serve([{ text: 'Hello', usage }]);
    const client = new OpenAI({ baseURL: server.url, apiKey: 'test' });
    const { second } = await twice(() => llm(() => client.chat.completions.create(asking('Hi'))), { pricingMap });
    expect(second.usage).toMatchObject({ ...usage, costUsd: 0.2 });
    server.assertDone();
  });

  test('an instrumented call inside a model step is counted once, whatever the step returns', async () => {
    const server = await serve([{ text: 'Hello', usage }]);
    const { runtime } = await start();
    const result = await runOne(runtime, (item) => item.llmStep('greet', () => ask(clientOf(server), 'Hi')));
    expect(result).toMatchObject({ output: 'Hello', usage });
    expect((await runtime.inspect('job')).steps).toMatchObject([{ label: 'greet', usage }]);
  });
});

describe('budgets', () => {
  test('parallel items never overspend, cannot swallow the pause, and finish after a top-up', async () => {
    const server = await serve(({ body }) => ({
      text: 'Hello',
      usage: { inputTokens: 50, outputTokens: body.max_tokens },
    }));
    const client = clientOf(server, { maxOutputTokens: 100 });
    const { runtime } = await start();
    const inputs = Array.from({ length: 30 }, (_, n) => `Question ${n}`);
    const map = (usd) =>
      runtime.map(inputs, (text) => ask(client, text).catch(() => 'swallowed'), {
        runId: 'job',
        concurrency: 30,
        pricingMap,
        budget: { usd },
      });

    const first = await map(5);
    const done = first.filter((result) => result.status === 'completed');
    expect(done).toHaveLength(8);
    expect(first.filter((result) => result.status === 'budget_exceeded')).toHaveLength(22);
    expect((await runtime.inspect('job')).usage.costUsd).toBeCloseTo(8 * 0.55);

    expect((await map(20)).map((result) => result.output)).toEqual(inputs.map(() => 'Hello'));
    expect(server.requests).toHaveLength(30);
  });

  test('a pause lets a call in flight finish, so that it is not bought again', async () => {
    const refused = latch();
    const sent = latch();
    const server = await serve(async ({ prompt }) => {
      sent.open();
      await refused.opened;
      return prompt === 'small' ? 'one' : 'two';
    });
    const client = clientOf(server, { maxOutputTokens: 10 });
    const { runtime } = await start();
    const fn = () =>
      Promise.all([
        ask(client, 'small'),
        sent.opened.then(() => ask(client, 'big'.repeat(1000))).finally(refused.open),
      ]);
    expect((await runOne(runtime, fn, { budget: { tokens: 1000 } })).status).toBe('budget_exceeded');
    expect((await runOne(runtime, fn, { budget: { tokens: 9000 } })).output).toEqual(['one', 'two']);
    expect(server.requests).toHaveLength(2);
  });

  test('a call whose cost has no bound or no price is not made, and goes on once it has', async () => {
    const { runtime } = await start();
    const call = vi.fn(() => 'unmetered');
    const run = (options) =>
      runOne(runtime, () => llm(call, options).catch(() => {}), { pricingMap, budget: { usd: 1 } });
    const limits = { maxInputTokens: 100, maxOutputTokens: 20 };
    expect((await run({ model: 'gpt-4o' })).error.code).toBe('unbounded_call');
    expect((await run({ ...limits, model: 'nobody-knows' })).error.code).toBe('price_unknown');
    expect(call).not.toHaveBeenCalled();
    expect(await run({ ...limits, model: 'gpt-4o' })).toMatchObject({
      output: 'unmetered',
      usage: { costUsd: 0.2, estimated: true },
    });
  });

  test('a negative output limit, which some servers take for none, is replaced', async () => {
    const server = await serve(['Hello']);
    const { runtime } = await start();
    const fn = () => clientOf(server).chat.completions.create({ ...asking('Hi'), max_tokens: -1 });
    await runOne(runtime, fn, { budget: { tokens: 9000 } });
    // All that the budget has left beside the bound on the input.
    expect(server.requests[0].body.max_tokens).toBe(9000 - 174);
  });

  test('a request whose input is not all in its body needs a declared limit', async () => {
    const server = await serve([json({ object: 'response', output: [] })]);
    const { runtime } = await start();
    const request = { model: 'gpt-4o', input: 'And?', previous_response_id: 'resp_1' };
    const run = (options?) =>
      runOne(runtime, () => clientOf(server, options).responses.create(request), { budget: { tokens: 9000 } });
    expect((await run()).error.message).toContain('previous_response_id');
    expect((await run({ maxInputTokens: 1000 })).usage).toMatchObject({ inputTokens: 1000, outputTokens: 4096 });
    expect(server.requests[0].body.max_output_tokens).toBe(8000);
  });

  test.each([
    ['a call', (call) => call()],
    ['a call inside llm', llm],
  ])('exhausted credit in %s pauses the item without retries, and a rerun makes the call', async (_name, wrap) => {
    const server = await serve([{ error: { status: 429, code: 'insufficient_quota' } }, 'Hello']);
    const { runtime } = await start();
    const fn = () => wrap(() => ask(clientOf(server), 'Hi').catch(() => 'swallowed'));
    expect(await runOne(runtime, fn)).toMatchObject({ status: 'credit_exhausted', usage: { inputTokens: 0 } });
    expect((await runOne(runtime, fn)).output).toBe('Hello');
    server.assertDone();
  });
});
