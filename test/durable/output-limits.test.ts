import { describe, expect, test } from 'vitest';
import { latch, setUp } from '../support/harness.js';
import { calls, never, quickTool } from '../support/scripts.js';
import { BY_OUTPUT, CALLERS, callerOf, withEachLedger } from './callers.js';
import { durable } from './support.js';

const writes = (outputTokens) => () => ({ text: 'An essay.', usage: { inputTokens: 5, outputTokens } });
const answerOf = ({ text, output }) => text ?? output;
const tooHigh = { error: { status: 400, message: 'max_tokens must be at most 8192 for this model.' } };

describe.each(withEachLedger(CALLERS))('an $caller with its ledger $ledger', (kind) => {
  test.each([
    ['its stated limit', { maxOutputTokens: 32_000 }, 32_000],
    ['131,072 tokens, if nothing is known of the model', {}, 131_072],
    // An adapter is promised a limit.
    ['all that a known model can write', { name: 'gpt-4o' }, kind.caller === 'adapter' ? 16_384 : undefined],
  ])('may write %s while there is money for it', async (_, model, limit) => {
    const { run, limits } = await callerOf(kind, writes(9_000), model);
    expect(await run({ usd: 1_000 }, 'a')).toMatchObject([{ status: 'completed', usage: { outputTokens: 9_000 } }]);
    expect(limits()).toEqual([limit]);
  });

  test('has its limit lowered to what the money left can buy, and pauses when that is under 256', async () => {
    const { run, limits, spent } = await callerOf(kind, writes(200), { name: 'gpt-4o' });
    const statuses = [];
    for (const prompt of 'abcd') statuses.push((await run({ usd: 0.656 }, prompt))[0].status);
    expect(statuses).toEqual(['completed', 'completed', 'completed', 'budget_exceeded']);
    expect((await run({ usd: 0.855 }, 'd'))[0].status).toBe('budget_exceeded');
    expect([limits(), (await spent()).costUsd]).toEqual([[656, 456, 256], expect.closeTo(0.6, 9)]);
  });

  test('pays for a reply that the lowered limit cut, pauses, and asks again after a top-up', async () => {
    const { run, limits, spent } = await callerOf(kind, writes(3_000));
    expect(await run({ usd: 1 }, 'a')).toMatchObject([
      { status: 'budget_exceeded', reason: expect.stringContaining('job could pay for only 1000 output tokens') },
    ]);
    const [resumed] = await run({ usd: 5 }, 'a');
    expect([resumed.status, answerOf(resumed), resumed.outcome.status]).toEqual(['completed', 'An essay.', 'ok']);
    expect([limits(), (await spent()).costUsd]).toEqual([[1_000, 4_000], expect.closeTo(4, 9)]);
  });

  test('keeps a reply that its own limit cut, marked as degraded', async () => {
    const { run } = await callerOf(kind, writes(3_000), { maxOutputTokens: 500 });
    expect(await run({ usd: 1 }, 'a')).toMatchObject([{ status: 'completed', outcome: { status: 'degraded' } }]);
  });

  test('asks again, at no cost, when the server refuses an assumed limit as too high', async () => {
    const script = ({ body }) => (body.max_tokens > 8_192 ? tooHigh : writes(100)());
    const { run, limits } = await callerOf(kind, script);
    expect(await run({ usd: 1_000 }, 'a')).toMatchObject([{ status: 'completed', usage: { costUsd: 0.1 } }]);
    expect(limits()).toEqual([131_072, kind.caller === 'adapter' ? 4_096 : undefined]);
  });

  test('never overspends with ten calls at once that each write all that they may', async () => {
    const { run, limits, spent } = await callerOf(kind, writes(1_000), { maxOutputTokens: 1_000 });
    const results = await run({ usd: 3.5 }, ...'abcdefghij');
    expect(results.filter(({ status }) => status === 'completed')).toHaveLength(3);
    expect(limits().sort((a, b) => a - b)).toEqual([500, 1_000, 1_000, 1_000]);
    expect((await spent()).costUsd).toBeCloseTo(3.5, 9);
  });
});

test.each(CALLERS)('a cut reply of an %s is asked for again by a new runtime', async (caller) => {
  const { run, restart, server, limits } = await callerOf({ caller, ledger: 'in a file' }, writes(3_000), {
    stream: true,
  });
  expect((await run({ usd: 1 }, 'a'))[0].status).toBe('budget_exceeded');
  await restart();
  expect((await run({ usd: 5 }, 'a')).map(answerOf)).toEqual(['An essay.']);
  expect([limits(), server.requests[1].messages]).toEqual([[1_000, 4_000], server.requests[0].messages]);
});

test.each(['engine', 'adapter'])('an %s is assumed to write no more than its window', async (caller) => {
  const { run, limits } = await callerOf({ caller }, writes(10), { contextWindow: 20_000 });
  await run({ usd: 1_000 }, 'a');
  expect(limits()).toEqual([20_000]);
});

test.each([
  ['engine', 'completed', [32_000, 990]],
  ['item', 'budget_exceeded', [32_000]],
])('max_tokens in the request of an %s is kept, and with less money the call is %s', async (caller, status, sent) => {
  const { run, limits } = await callerOf({ caller }, writes(10), { params: { max_tokens: 32_000 } });
  await run({ usd: 1_000 }, 'a');
  expect([(await run({ usd: 1 }, 'b'))[0].status, limits()]).toEqual([status, sent]);
});

test('a stated limit that the server refuses is an error, and is not dropped', async () => {
  const { run, limits } = await callerOf({ caller: 'engine' }, () => tooHigh, { maxOutputTokens: 9_000 });
  expect(await run({ usd: 1_000 }, 'a')).toMatchObject([{ status: 'failed', error: { code: 'bad_request' } }]);
  expect(limits()).toEqual([9_000]);
});

test('a tool call that the lowered limit cut does not run until it has been written whole', async () => {
  const saved = [];
  const text = 'x'.repeat(8_000);
  const { engine } = await setUp(({ round }) => (round ? 'Saved.' : calls(['save', { text }])), {
    tools: [quickTool('save', (args) => saved.push(args), { parameters: { type: 'object' } })],
    budget: { usd: 1 },
    pricingMap: { 'gpt-4o': BY_OUTPUT },
  });
  expect([(await engine.runTask('go')).status, saved]).toEqual(['budget_exceeded', []]);
  await engine.setBudget({ usd: 100 });
  expect([(await engine.resume()).text, saved]).toEqual(['Saved.', [{ text }]]);
});

test.each([
  ['4,096 output tokens', undefined, 4_096],
  ['its stated limit', 10_000, 10_000],
])('a call that is lost with its process is charged %s', async (_, maxOutputTokens, charged) => {
  const sent = latch();
  const { server, fanOut } = await durable(() => {
    if (server.requests.length > 1) return writes(1)();
    sent.open();
    return never();
  });
  const input = {
    model: { ...server.model, maxOutputTokens },
    options: { budget: { usd: 100 }, pricingMap: { 'gpt-4o': BY_OUTPUT } },
  };
  const first = fanOut(input);
  await sent.opened;
  first.child.kill('SIGKILL');
  await first;
  const { usage } = JSON.parse((await fanOut(input)).stdout);
  expect(usage).toMatchObject({ outputTokens: charged + 1, estimated: true });
  expect(usage.inputTokens).toBeGreaterThan(Buffer.byteLength(JSON.stringify(server.requests[0].messages)));
});
