import { describe, expect, test } from 'vitest';
import { CALLERS, callerOf, metered, withEachLedger } from './callers.js';

const price = { inputPerM: 100, outputPerM: 100 };
const budget = { usd: 3.4 };

/** Each call costs $1 with a limit of 100 tokens, which is many times what its bounds suggest. */
const OVERRUNS = [
  { what: 'input beyond the bound', usage: { prompt_tokens: 9_990, completion_tokens: 10 }, callers: CALLERS },
  { what: 'output beyond the limit', usage: { prompt_tokens: 10, completion_tokens: 9_990 }, callers: CALLERS },
  {
    what: 'reasoning that only the total shows',
    usage: { prompt_tokens: 10, completion_tokens: 10, total_tokens: 10_000 },
    callers: ['engine', 'item'],
  },
];

describe.each(OVERRUNS)('$what', ({ usage, callers }) => {
  const overrunning = (kind) => callerOf(kind, (request) => metered(request, usage), { price, maxOutputTokens: 100 });

  test.each(withEachLedger(callers))('is reserved for once an $caller has met it, $ledger', async (kind) => {
    const { run, spent, server } = await overrunning(kind);
    await run(budget, 'first');
    const results = await run(budget, ...'abcdefghij');
    expect(results.filter(({ status }) => status === 'budget_exceeded')).toHaveLength(9);
    expect([server.requests.length, (await spent()).costUsd]).toEqual([2, expect.closeTo(2, 9)]);
  });

  test.each(callers)('is still reserved for by an %s in a new runtime', async (caller) => {
    const { run, restart, server } = await overrunning({ caller, ledger: 'in a file' });
    await run({ usd: 1.9 }, 'first');
    await restart();
    expect([(await run({ usd: 1.9 }, 'second'))[0].status, server.requests.length]).toEqual(['budget_exceeded', 1]);
    expect((await run(budget, 'second'))[0].status).toBe('completed');
  });
});

test.each(withEachLedger(['engine', 'item']))(
  'a dearer tier than an $caller asked for lowers its next limit, $ledger',
  async (kind) => {
    const usage = { prompt_tokens: 1_000, completion_tokens: 1_000 };
    const limitsOn = async (service_tier) => {
      const script = (request) => metered(request, usage, { service_tier });
      const { run, limits } = await callerOf(kind, script, { name: 'gpt-4o', price: null });
      const [first] = await run({ usd: 1 }, 'first');
      await run({ usd: first.usage.costUsd + 0.2 }, 'second');
      return limits();
    };
    // $0.20 buys all 16,384 tokens at the standard $10 a million, and under 11,765 at the priority tier's $17.
    expect(await limitsOn('default')).toEqual([undefined, undefined]);
    const [first, second] = await limitsOn('priority');
    expect([first, second > 10_000 && second < 11_765]).toEqual([undefined, true]);
  },
);

test.each(withEachLedger(['engine', 'item']))(
  'the cost that a provider reports to an $caller is charged and reserved for, $ledger',
  async (kind) => {
    const script = (request) => metered(request, { prompt_tokens: 10, completion_tokens: 100, cost: 0.4 });
    const { run, limits, spent } = await callerOf(kind, script, { maxOutputTokens: 1_000 });
    await run({ usd: 2.4 }, 'first');
    await run({ usd: 2.4 }, 'second');
    expect([limits(), (await spent()).costUsd]).toEqual([[1_000, 500], expect.closeTo(0.8, 9)]);
  },
);

test.each(withEachLedger(CALLERS))('a count that an $caller is not told is estimated, $ledger', async (kind) => {
  const reported = { 'no-input': { completion_tokens: 7 }, 'no-output': { prompt_tokens: 7, total_tokens: 7 } };
  const { run } = await callerOf(kind, (request) => metered(request, reported[request.prompt]));
  const [noInput, noOutput] = await run({ usd: 1_000 }, 'no-input', 'no-output');
  expect(noInput.usage).toMatchObject({ outputTokens: 7, estimated: true });
  expect(noInput.usage.inputTokens).toBeGreaterThan(0);
  expect(noOutput.usage).toMatchObject({ inputTokens: 7, outputTokens: 100, costUsd: 0.1, estimated: true });
});

test.each(withEachLedger(['engine', 'item']))(
  "downloaded weights on this machine are not given a provider's price for an $caller, $ledger",
  async (kind) => {
    const { run, server } = await callerOf(kind, () => 'ok', { name: 'deepseek-r1:8b', price: null });
    expect(await run({ tokens: 1e6 }, 'a')).toMatchObject([{ usage: { costUsd: 0, unpriced: true } }]);
    const refusal = await run({ usd: 1 }, 'b').then(
      ([{ error }]) => error,
      (error) => error,
    );
    expect([refusal.code, server.requests.length]).toEqual(['price_unknown', 1]);
  },
);
