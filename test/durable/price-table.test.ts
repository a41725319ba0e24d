import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { serve, tempDir } from '../support/harness.js';
import { runProgram } from '../support/node.js';

const name = 'gpt-99';
const tableOf = (model) =>
  JSON.stringify([
    { id: 'openai', name: 'OpenAI', api_pattern: 'none', model_match: { starts_with: 'gpt-' }, models: [model] },
  ]);
const listed = { id: name, match: { equals: name }, prices: { input_mtok: 3, output_mtok: 7 } };

/** The cost or the error of an engine's call and of an item's. A `table` of `null` names a file that is not there. */
async function callWith(table, budget) {
  const server = await serve(() => ({ text: 'ok', usage: { inputTokens: 100, outputTokens: 10 } }));
  const prices = table === undefined ? '' : join(tempDir(), 'prices.json');
  if (typeof table === 'string') writeFileSync(prices, table);
  const input = { model: { ...server.model, name }, prices, budget };
  const { stdout } = await runProgram(new URL('fixtures/priced.js', import.meta.url), input);
  return { endings: JSON.parse(stdout), requests: server.requests.length };
}

test('a dollar budget on a model newer than the price table says how to load a newer one', async () => {
  const error = expect.stringMatching(/^price_unknown: .*gpt-99.*ROOKERY_PRICES/);
  expect(await callWith(undefined, { usd: 1 })).toEqual({ endings: [error, error], requests: 0 });
});

test('the table that ROOKERY_PRICES names prices engines and items', async () => {
  const cost = expect.closeTo(370e-6, 12);
  expect(await callWith(tableOf(listed), { usd: 1 })).toEqual({ endings: [cost, cost], requests: 2 });
});

test.each([
  ['is missing', null, { usd: 1 }],
  ['is not JSON', '[{"id":', undefined],
  ['is not a table', '{"gpt-99":3}', { usd: 1 }],
  ['has a model with no rule to match it by', tableOf({ ...listed, match: undefined }), { usd: 1 }],
  ['has a price that is not a number', tableOf({ ...listed, prices: { input_mtok: 'free' } }), { usd: 1 }],
])('a price table that %s is named in the error, and nothing is spent', async (_, table, budget) => {
  const error = expect.stringMatching(/^invalid_option: .*prices\.json, which ROOKERY_PRICES names, cannot be used/);
  expect(await callWith(table, budget)).toEqual({ endings: [error, error], requests: 0 });
});
