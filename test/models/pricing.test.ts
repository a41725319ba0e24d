import { calcPrice } from '@pydantic/genai-prices';
import fc from 'fast-check';
import { llm } from 'rookery';
import { describe, expect, test } from 'vitest';
import { priceOf } from '../../src/models/pricing.js';
import { inputUpperBound } from '../../src/models/tokens.js';
import { callerOf, metered } from '../durable/callers.js';
import { runOne } from '../items/support.js';
import { start } from '../support/harness.js';
import { connect, data, modelServedBy, spawn } from './streams.js';

const usage = { inputTokens: 1000, outputTokens: 100, cachedInputTokens: 400 };
const own = { inputPerM: 10, outputPerM: 100 };

test.each([
  ['the published price', {}, undefined, 600 * 2.5 + 400 * 1.25 + 100 * 10],
  ['pricingMap before the published price', {}, { 'gpt-4o': { ...own, cachedInputPerM: 1 } }, 6000 + 400 + 10_000],
  ['the input price for cached tokens that have none', { name: 'mine' }, { mine: own }, 10_000 + 10_000],
])('a call costs %s', async (_, model, pricingMap, microdollars) => {
  const { engine } = await connect([{ text: 'Hi.', usage }], model, { pricingMap });
  expect((await engine.runResponse('Go.')).usage).toEqual({ ...usage, costUsd: expect.closeTo(microdollars / 1e6, 9) });
});

test('a model with no known price is marked, even one named like a method of Object', async () => {
  const { engine } = await connect([{ text: 'Hi.', usage }], { name: 'constructor' }, { pricingMap: {} });
  expect((await engine.runResponse('Go.')).usage).toEqual({ ...usage, costUsd: 0, unpriced: true });
});

test('a price that is not valid is refused by name', async () => {
  await expect(connect([], {}, { pricingMap: { mine: { inputPerM: 1 } } })).rejects.toThrow(
    'mine.outputPerM is required',
  );
});

test.each([
  { name: 'gpt-4o', params: { service_tier: 'priority' } },
  { name: 'claude-sonnet-4-5' },
  { name: 'gemini-2.5-pro' },
  { name: 'openai/gpt-4o', baseURL: 'https://openrouter.ai/api/v1' },
])("the cost of $name is the price library's, and never above the worst case", async (model) => {
  const price = await priceOf(model);
  const tokens = fc.nat(150_000);
  const property = fc.property(tokens, tokens, tokens, tokens, tokens, (plain, read, written, output, slack) => {
    const input = plain + read + written;
    const cost = price.cost({
      inputTokens: input,
      outputTokens: output,
      cachedInputTokens: read,
      cacheWriteTokens: written,
    });
    const counts = { input_tokens: input, output_tokens: output, cache_read_tokens: read, cache_write_tokens: written };
    const options = { providerApiUrl: model.baseURL, priceContext: model.params };
    expect(cost).toBeCloseTo(calcPrice(counts, model.name, options).total_price, 9);
    expect(cost).toBeLessThanOrEqual(price.worst(input + slack, output) + 1e-12);
  });
  fc.assert(property, { seed: 1 });
});

test('the bound on input covers a tokenizer that makes a token of every byte', () => {
  const words = fc.string({ unit: 'binary', maxLength: 2000, size: 'max' });
  const property = fc.property(words, words, words, words, (content, reasoning, args, description) => {
    const messages = [{ role: 'assistant', content, reasoning, toolCalls: [{ id: 'a', name: 'f', arguments: args }] }];
    const bound = inputUpperBound({ messages, tools: [{ name: 'f', description, parameters: {} }] });
    expect(bound).toBeGreaterThan(Buffer.byteLength(content + reasoning + args + description));
  });
  fc.assert(property, { seed: 1, numRuns: 20 });
});

describe.each(['engine', 'item'])('an %s is billed', (caller) => {
  const counts = { prompt_tokens: 1000, completion_tokens: 100 };
  const byok = { cost: 0.02, is_byok: true, cost_details: { upstream_inference_cost: 0.4 } };
  const priority = { params: { service_tier: 'priority' } };
  const cacheWrite = { prompt_tokens_details: { cache_write_tokens: 1000 } };

  test.each([
    ['for the tier that served it', {}, {}, 'priority', 1000 * 4.25 + 100 * 17],
    ['for the standard tier, when it asked for priority in vain', priority, {}, 'default', 1000 * 2.5 + 100 * 10],
    ['for the tier that it asked for, when none is reported', priority, {}, undefined, 1000 * 4.25 + 100 * 17],
    ['the reported cost, before the table', {}, { cost: 0.4 }, undefined, 400_000],
    ['the reported cost, before pricingMap', { price: own }, { cost: 0.4 }, undefined, 400_000],
    ['the reported cost of a model with no price', { name: 'mine' }, { cost: 0.4 }, undefined, 400_000],
    ['nothing, when that is the reported cost', {}, { cost: 0 }, undefined, 0],
    ["a gateway's fee and the cost on the user's own key", {}, byok, undefined, 420_000],
    ['a cost in ticks', {}, { cost_in_usd_ticks: 4e9 }, undefined, 400_000],
    ['by the table, when the reported cost is nonsense', {}, { cost: -1 }, undefined, 1000 * 2.5 + 100 * 10],
    ['for reasoning that only the total shows', { price: own }, { total_tokens: 2000 }, undefined, 110_000],
    ['cache writes at cacheWritePerM', { price: { ...own, cacheWritePerM: 30 } }, cacheWrite, undefined, 40_000],
  ])('%s', async (_, model, reported, service_tier, microdollars) => {
    const script = (request) => metered(request, { ...counts, ...reported }, { service_tier });
    const { run } = await callerOf({ caller }, script, { name: 'gpt-4o', price: null, ...model });
    const [{ usage }] = await run(undefined, 'go');
    expect([usage.costUsd, usage.unpriced]).toEqual([expect.closeTo(microdollars / 1e6, 9), undefined]);
  });
});

describe.each(['engine', 'item'])("on Anthropic's API, an %s is billed", (caller) => {
  const counts = { input_tokens: 1000, output_tokens: 100 };
  const written = { input_tokens: 0, cache_creation_input_tokens: 1000 };
  const iterations = [
    { type: 'compaction', input_tokens: 60_000, output_tokens: 900 },
    { type: 'message', ...counts },
  ];
  const name = 'claude-house';
  const pricingMap = { [name]: own };

  async function usageOf(usage) {
    if (caller === 'item') {
      const response = { content: [{ type: 'text', text: 'Hi.' }], stop_reason: 'end_turn', usage };
      const { runtime } = await start({ threads: 0 });
      return (await runOne(runtime, () => llm(() => response, { model: name }), { pricingMap })).usage;
    }
    const events = [
      { type: 'message_start', message: { usage: { ...usage, output_tokens: 1, iterations: undefined } } },
      { type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } },
      { type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text: 'Hi.' } },
      { type: 'content_block_stop', index: 0 },
      {
        type: 'message_delta',
        delta: { stop_reason: 'end_turn' },
        usage: { output_tokens: usage.output_tokens, iterations: usage.iterations },
      },
      { type: 'message_stop' },
    ];
    const model = await modelServedBy((_, response) =>
      response.writeHead(200, { 'content-type': 'text/event-stream' }).end(events.map(data).join('')),
    );
    const { engine } = await spawn({ ...model, name, api: 'anthropic', apiKey: 'test' }, { pricingMap });
    return (await engine.runResponse('Go.')).usage;
  }

  test.each([
    ['the plain price for standard service', { speed: 'standard', inference_geo: 'global' }, 1000, 20_000],
    ['twice as much for fast mode', { speed: 'fast' }, 1000, 40_000],
    ['a tenth more for inference in the US', { inference_geo: 'us' }, 1000, 22_000],
    ['a quarter more for a cache write', written, 1000, 22_500],
    ["double for an hour's write", { ...written, cache_creation: { ephemeral_1h_input_tokens: 1000 } }, 1000, 30_000],
    ['for a compaction that the totals leave out', { iterations }, 61_000, 710_000],
  ])('%s', async (_, reported, inputTokens, microdollars) => {
    const costUsd = expect.closeTo(microdollars / 1e6, 9);
    expect(await usageOf({ ...counts, ...reported })).toMatchObject({ inputTokens, costUsd });
  });
});

test.each([
  ['deepseek-r1:8b', 'http://127.0.0.1:11434/v1', false],
  ['deepseek-r1', 'http://localhost:8080/v1', false],
  ['deepseek-r1', 'http://192.168.1.20:8000/v1', false],
  ['deepseek-r1', 'http://[::1]:8000/v1', false],
  ['deepseek-r1:8b', 'https://gpu.example.com/v1', false],
  ['deepseek-r1', 'https://gateway.example.com/v1', true],
  ['gpt-4o', 'http://localhost:4000/v1', true],
])('whether %s at %s has a published price is %s', async (name, baseURL, isPriced) => {
  expect((await priceOf({ name, baseURL })) !== undefined).toBe(isPriced);
});
