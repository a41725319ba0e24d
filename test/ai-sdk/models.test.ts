import { createAnthropic } from '@ai-sdk/anthropic';
import { defaultSettingsMiddleware, wrapLanguageModel } from 'ai';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { answer, data, echoCall, spawn } from '../models/streams.js';
import { PDF, PNG } from '../support/files.js';
import { latch, ofType, serve, start } from '../support/harness.js';
import { connectTo, PROVIDERS } from './providers.js';

const retriesIn = (events) => ofType(events, 'model_retry').map(({ error }) => error.code);

describe.each(Object.keys(PROVIDERS))('%s', (name) => {
  const { events: eventsOf, limitIn } = PROVIDERS[name];

  test('reasons, calls tools and answers from a host thread, at its published price', async () => {
    const first = { reasoning: 'Hm.', calls: [echoCall(1), echoCall(2)] };
    const { engine, events, server, bodies } = await connectTo(name, [first, 'Done.'], {
      threads: 1,
      systemPrompt: 'Be brief.',
    });
    const result = await engine.runTask('Go.');
    server.assertDone();
    expect(result).toMatchObject({ status: 'completed', text: 'Done.', outcome: { status: 'ok' } });
    expect(result.toolResults.map((each) => each.result)).toEqual([{ n: 1 }, { n: 2 }]);
    expect(ofType(events, 'reasoning_delta').map(({ text }) => text)).toEqual(['Hm.']);
    const [input, output] = { anthropic: [3, 15], google: [0.3, 2.5] }[name] ?? [2.5, 10];
    const costUsd = expect.closeTo((1400 * input + 18 * output) / 1e6, 9);
    expect(result.usage).toEqual({ inputTokens: 1400, outputTokens: 18, cachedInputTokens: 0, costUsd });
    const sentBack = { anthropic: '"thinking":"Hm.","signature":"sig"', google: '"thoughtSignature":"sig"' }[name];
    expect(JSON.stringify(bodies()[1])).toContain(sentBack ?? '"reasoning_content":"Hm."');
    expect(JSON.stringify(bodies()[0])).toContain('Be brief.');
  });

  test('a rate limit, a server error and streams that break off are retried', async () => {
    const begun = eventsOf({ text: 'Half' }).slice(0, name === 'anthropic' ? 3 : 1);
    const failures = [
      answer(429, { error: { message: 'Slow down' } }, { 'retry-after-ms': '1' }),
      answer(503, { error: { message: 'Busy' } }),
      { raw: begun },
      { raw: begun, cut: true },
    ];
    const { engine, events } = await connectTo(name, [...failures, 'Whole.'], { retry: { attempts: 5, backoffMs: 1 } });
    expect((await engine.runTask('Go.')).text).toBe('Whole.');
    expect(retriesIn(events)).toEqual(['rate_limited', 'server_error', 'stream_cut', 'stream_cut']);
  });

  test.each([
    [401, 'Bad key', { status: 'failed', error: { code: 'auth_failed' } }],
    [404, 'No such model', { status: 'failed', error: { code: 'model_not_found' } }],
    [400, 'Your credit balance is too low', { status: 'credit_exhausted' }],
    [400, 'prompt is too long', { status: 'context_limit' }],
  ])('a %i that says "%s" is taken for what it is, and costs nothing', async (status, message, ending) => {
    const { engine, server } = await connectTo(name, [
      answer(status, { type: 'error', error: { type: 'x', message } }),
    ]);
    expect(await engine.runTask('Go.')).toMatchObject({ ...ending, usage: { inputTokens: 0 } });
    expect(server.requests).toHaveLength(1);
  });

  test('a reply that the limit cut is degraded, and a budget sets that limit', async () => {
    const stop = { anthropic: 'max_tokens', google: 'MAX_TOKENS' }[name] ?? 'length';
    const { engine, bodies } = await connectTo(name, [{ text: 'Cut', stop }, 'Fits.'], { tools: [] });
    expect((await engine.runTask('Go.')).outcome.status).toBe('degraded');
    await engine.setBudget({ tokens: 3000 });
    expect((await engine.runTask('Go.')).status).toBe('completed');
    expect(limitIn(bodies()[1])).toBeLessThan(3000 - 709);
  });

  test('gets images, PDFs, a tool choice and an output schema', async () => {
    const { engine, bodies } = await connectTo(name, [{ calls: [echoCall(1)] }, 'Seen.']);
    await engine.runTask('Look.', {
      images: [PNG],
      files: [{ data: PDF, name: 'a.pdf' }],
      toolChoice: { name: 'echo' },
    });
    const [first, second] = bodies();
    for (const bytes of [PNG, PDF]) expect(JSON.stringify(first)).toContain(bytes.toString('base64'));
    expect(JSON.stringify(first.tool_choice ?? first.toolConfig)).toContain('echo');
    expect(JSON.stringify(second.tool_choice ?? second.toolConfig)).not.toContain('echo');

    const plain = await connectTo(name, ['{"wings":2}'], { tools: [] });
    expect((await plain.engine.runTask('Count.', { output: z.object({ wings: z.number() }) })).output).toEqual({
      wings: 2,
    });
    const [body] = plain.bodies();
    expect(JSON.stringify(body.response_format ?? body.output_config ?? body.generationConfig)).toContain('wings');
  });
});

test('settings come from params or from middleware, and a reply need not be streamed', async () => {
  const server = await serve(() => ({ text: 'Whole.', reasoning: 'Hm.' }));
  const bare = PROVIDERS.compatible.model(server.url);
  const wrapped = wrapLanguageModel({
    model: bare,
    middleware: defaultSettingsMiddleware({ settings: { temperature: 0.1 } }),
  });
  const model = { languageModel: wrapped, name: 'house', maxOutputTokens: 300, params: { seed: 7 } };
  const { engine } = await spawn(model, { pricingMap: { house: { inputPerM: 1e6, outputPerM: 0 } } });
  const { text, usage, messages } = await engine.runResponse('Go.', { streaming: false });
  expect([text, messages[1].reasoning, usage.costUsd]).toEqual(['Whole.', 'Hm.', usage.inputTokens]);
  expect(server.requests[0].body).toMatchObject({ model: 'gpt-4o', temperature: 0.1, seed: 7, max_tokens: 300 });
  expect(server.requests[0].body.stream).toBeFalsy();
});

describe("Anthropic's provider", () => {
  test('keeps thinking within the output limit, and marks the prompt for caching', async () => {
    const params = { providerOptions: { anthropic: { thinking: { type: 'enabled', budgetTokens: 8000 } } } };
    const { engine, bodies } = await connectTo('anthropic', ['Done.'], {
      wrap: (languageModel) => ({ languageModel, params }),
      budget: { tokens: 6000 },
    });
    await engine.runTask('Go.');
    const [{ max_tokens, thinking, messages }] = bodies();
    expect(max_tokens).toBeLessThan(6000);
    expect(thinking.budget_tokens).toBe(Math.floor(max_tokens / 2));
    expect(messages[0].content[0].cache_control).toEqual({ type: 'ephemeral' });
  });

  test('has an error in mid-stream retried, and reasoning that has gone stale left out', async () => {
    const [start] = PROVIDERS.anthropic.events({});
    const overloaded = {
      raw: [start, data({ type: 'error', error: { type: 'overloaded_error', message: 'Overloaded' } })],
    };
    const stale = answer(400, {
      type: 'error',
      error: { type: 'invalid_request_error', message: 'Invalid `signature` in `thinking` block' },
    });
    const { engine, events, bodies } = await connectTo('anthropic', [
      overloaded,
      { reasoning: 'Hm.', calls: [echoCall(1)] },
      stale,
      'Done.',
    ]);
    expect((await engine.runTask('Go.')).text).toBe('Done.');
    expect(retriesIn(events)).toEqual(['server_error']);
    expect(bodies().map((body) => JSON.stringify(body).includes('"sig"'))).toEqual([false, false, true, false]);
  });

  test('runs a tool of its own, whose call and result go back to it', async () => {
    const found = {
      type: 'web_search_result',
      url: 'https://example.com/',
      title: 'Rooks',
      encrypted_content: 'sealed',
      page_age: null,
    };
    const blocks = [
      { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: { query: 'rooks' } },
      { type: 'web_search_tool_result', tool_use_id: 'srvtoolu_1', content: [found] },
    ].flatMap((content_block, n) => [
      data({ type: 'content_block_start', index: n + 5, content_block }),
      data({ type: 'content_block_stop', index: n + 5 }),
    ]);
    const raw = PROVIDERS.anthropic.events({ text: 'They nest.' }).toSpliced(1, 0, ...blocks);
    const tools = { web_search: createAnthropic().tools.webSearch_20250305({ maxUses: 2 }) };
    const { engine, bodies, runtime } = await connectTo('anthropic', [{ raw }, 'Yes.'], { tools });
    expect(await engine.runTask('Search.')).toMatchObject({
      text: 'They nest.',
      toolResults: [],
      outcome: { status: 'ok' },
    });
    await engine.runTask('Sure?');
    expect(bodies()[0].tools).toMatchObject([{ type: 'web_search_20250305', max_uses: 2 }]);
    expect(bodies()[1].messages[1].content.map(({ type }) => type)).toEqual([
      'server_tool_use',
      'web_search_tool_result',
      'text',
    ]);
    const model = { name: 'gpt-4o', apiKey: 'key' };
    await expect(runtime.spawn({ model, tools })).rejects.toThrow('web_search belongs to an AI SDK provider');
  });
});

function modelOf(stream) {
  const doStream = async (options) => ({ stream: stream(options) });
  return { specificationVersion: 'v4', provider: 'test', modelId: 'test', doStream, doGenerate: doStream };
}

const finish = {
  type: 'finish',
  finishReason: { unified: 'stop', raw: 'stop' },
  usage: { inputTokens: {}, outputTokens: {} },
};

test('parts cross to the host in batches, and a part that comes alone is not held back', async () => {
  const heard = latch();
  let turns = 0;
  let done = false;
  const count = () => {
    turns++;
    if (!done) setImmediate(count);
  };
  const model = modelOf(async function* () {
    yield { type: 'text-delta', id: 'a', delta: 'First.' };
    await heard.opened;
    count();
    const seen = new Set();
    for (let i = 0; i < 2000; i++) {
      seen.add(turns);
      yield { type: 'text-delta', id: 'a', delta: '.' };
    }
    done = true;
    yield { type: 'text-delta', id: 'a', delta: String(seen.size) };
    yield finish;
  });
  const { engine } = await spawn(model, { threads: 1 });
  engine.on('text_delta', heard.open);
  const [, dots, batches] = /^First\.(\.+)(\d+)$/.exec((await engine.runTask('Go.')).text);
  expect(dots).toHaveLength(2000);
  expect(Number(batches)).toBeLessThan(20);
});

test("a cancel aborts the provider's request", async () => {
  const { engine, server } = await connectTo('compatible', [
    { raw: PROVIDERS.compatible.events({ text: 'So' }).slice(0, 1), stall: true },
  ]);
  engine.on('text_delta', () => engine.cancel());
  expect((await engine.runTask('Go.')).status).toBe('cancelled');
  await expect.poll(() => server.requests[0].signal.aborted, { timeout: 30_000 }).toBe(true);
});

test('what is no language model of these specifications is refused by name', async () => {
  const { runtime } = await start({ threads: 0 });
  const model = modelOf(() => []);
  await expect(runtime.spawn({ model: { ...model, specificationVersion: 'v2' } })).rejects.toThrow('specification v2');
  await expect(runtime.spawn({ model: { ...model, doStream: undefined } })).rejects.toThrow('must be a language model');
  await expect(runtime.spawn({ model: createAnthropic() })).rejects.toThrow('options.model');
  await expect(runtime.spawn({ model: { languageModel: model, params: { top_p: 1 } } })).rejects.toThrow(
    'Did you mean topP?',
  );
});
