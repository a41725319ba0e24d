import { calcPrice } from '@pydantic/genai-prices';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { priceOf } from '../../src/models/pricing.js';
import { inputUpperBound } from '../../src/models/tokens.js';
import { connect } from './streams.js';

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
