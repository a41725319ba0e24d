import { expect, test } from 'vitest';
import { latch, nextEvent, ofType, setUp } from '../support/harness.js';
import { calls, never, spawnMany } from '../support/scripts.js';
import { durable } from './support.js';

/** Only output costs, so a call's worst case is $1 and the usual reply costs $0.90. */
const pricingMap = { 'gpt-4o': { inputPerM: 0, outputPerM: 10_000 } };
const paid = (reply) => ({ ...reply, usage: { inputTokens: 10, outputTokens: 90 } });
const priced = (server, options) => ({ model: { ...server.model, maxOutputTokens: 100 }, pricingMap, ...options });
const delegate = (task, agent = 'w') => ['delegate', { agent, task }];

async function setUpPriced(script, options) {
  const context = await setUp(script);
  return { ...context, engine: await context.runtime.spawn({ id: 'lead', ...priced(context.server, options) }) };
}

test('fifty children under a budget for about ten calls never overspend, and finish after a top-up', async () => {
  const { engine, server } = await setUpPriced(() => paid({ text: 'ok' }), { budget: { usd: 10 } });
  const children = await spawnMany(engine, 50, { budget: { usd: 1_000 } });
  const results = await Promise.all(children.map((child) => child.runTask('go')));
  const paused = children.filter((_, n) => results[n].status === 'budget_exceeded');
  expect([server.requests.length, paused.length]).toEqual([11, 39]);
  expect((await engine.usage()).costUsd).toBeCloseTo(9.9, 6);
  expect(results.find(({ reason }) => reason).reason).toMatch(/lead has spent \$9\.9.* budget of \$10/);

  await engine.setBudget({ usd: 50 });
  expect(new Set((await Promise.all(paused.map((child) => child.resume()))).map(({ status }) => status))).toEqual(
    new Set(['completed']),
  );
  expect(server.requests).toHaveLength(50);
});

test('across a crash too, since calls that died in flight are charged their worst case', async () => {
  const dying = latch();
  let crashed = false;
  // With this output limit a call's worst case is $1, and every call here costs just that.
  const usage = { inputTokens: 10, outputTokens: 4_096 };
  const script = ({ prompt, round }) => {
    const work = calls(...Array.from({ length: 50 }, (_, n) => delegate(String(n))));
    if (server.requests.length === 7) dying.open();
    if (server.requests.length > 4 && !crashed) return never();
    return { ...(prompt === 'lead' && !round ? work : { text: 'done' }), usage };
  };
  const { server, fanOut } = await durable(script);
  const options = (usd) => ({
    model: { ...server.model, maxOutputTokens: 4_096 },
    budget: { usd },
    pricingMap: { 'gpt-4o': { inputPerM: 0, outputPerM: 1e6 / 4_096 } },
  });
  const first = fanOut({ options: options(10) });
  await dying.opened;
  first.child.kill('SIGKILL');
  await first;
  crashed = true;

  const second = JSON.parse((await fanOut({ options: options(10) })).stdout);
  expect(second).toMatchObject({ status: 'budget_exceeded', usage: { costUsd: expect.closeTo(10), estimated: true } });
  expect(server.requests.length).toBeLessThanOrEqual(10);
  const third = JSON.parse((await fanOut({ options: options(100) })).stdout);
  expect(third.toolResults.map(({ result }) => result.status)).toEqual(Array(50).fill('completed'));
});

test('a small budget sends an output limit with the request, and reserves no less than the input can be', async () => {
  const { engine, server } = await setUp(() => 'ok');
  await engine.runTask('free');
  await engine.setBudget({ tokens: 10_000 });
  await engine.runTask('bounded');
  // The rest of the 10,000 is the first call's usage and the bound on the second's input.
  expect(server.requests.map(({ body }) => body.max_completion_tokens ?? body.max_tokens)).toEqual([undefined, 9_812]);
  expect((await engine.runTask('語'.repeat(3_300))).status).toBe('budget_exceeded');
});

test('a shared budget pauses the tree once running work has drained, and resume continues it', async () => {
  const script = ({ prompt, round }) =>
    paid(
      prompt === 'lead' && !round ? calls(...'abcd'.split('').map((task) => delegate(task))) : { text: `${prompt} ok` },
    );
  const { engine, server, events } = await setUpPriced(script, {
    budget: { usd: 3 },
    subAgents: { w: { description: 'w' } },
  });
  const paused = await engine.runTask('lead');
  expect(paused).toMatchObject({
    status: 'budget_exceeded',
    toolResults: [{}, {}],
    usage: { costUsd: expect.closeTo(2.7) },
  });
  expect([engine.children.length, events.at(-1).engineId]).toEqual([2, 'lead']);

  await engine.setBudget({ usd: 10 });
  const resumed = await engine.resume();
  expect(resumed.toolResults.map(({ result }) => result.report)).toEqual(['a ok', 'b ok', 'c ok', 'd ok']);
  expect([resumed.usage.costUsd, server.requests.length, engine.children]).toEqual([expect.closeTo(5.4), 6, []]);
});

test('a cancel that overtakes a pause closes the round and stops the paused child', async () => {
  const script = ({ prompt, round }) =>
    prompt === 'lead' && !round
      ? calls(delegate('broke'), delegate('slow'))
      : ({ broke: { error: { status: 402 } }, after: 'ok' }[prompt] ?? never());
  const { engine, server } = await setUp(script, { subAgents: { w: { description: 'w' } } });
  const running = engine.runTask('lead');
  await nextEvent(engine, 'turn_complete');
  await engine.cancel();
  expect([(await running).status, engine.children]).toEqual(['cancelled', []]);
  await engine.runTask('after');
  expect(server.requests.at(-1).messages.map(({ role }) => role)).toEqual([
    'user',
    'assistant',
    'tool',
    'tool',
    'user',
  ]);
});

test('a child that exhausts its own budget reports that, and its parent goes on', async () => {
  const script = ({ round }) => paid(round ? { text: 'coped' } : calls(delegate('x')));
  const { engine } = await setUpPriced(script, { subAgents: { w: { description: 'w', budget: { usd: 0.5 } } } });
  expect(await engine.runTask('lead')).toMatchObject({
    text: 'coped',
    toolResults: [{ isError: true, result: { status: 'budget_exceeded' } }],
  });
});

test('exhausted credit pauses the tree without a retry, and resume goes on from the held call', async () => {
  const broke = { error: { status: 429, type: 'insufficient_quota' } };
  const { engine, server } = await setUp([calls(delegate('x')), broke, 'child ok', 'done'], {
    subAgents: { w: { description: 'w' } },
  });
  expect((await engine.runTask('lead')).status).toBe('credit_exhausted');
  expect(await engine.resume()).toMatchObject({ text: 'done', toolResults: [{ result: { report: 'child ok' } }] });
  server.assertDone();
});

test('cut and unmetered calls are charged an estimate, marked as one, and refused ones nothing', async () => {
  const { engine, events } = await setUp([
    { error: { status: 503 } },
    { text: 'x'.repeat(40), cut: 'close' },
    { text: 'ok', usage: null },
  ]);
  await engine.runTask('go');
  expect(ofType(events, 'usage').map(({ usage }) => [usage.outputTokens, usage.estimated, usage.costUsd > 0])).toEqual([
    [0, undefined, false],
    [10, true, true],
    [1, true, true],
  ]);
});

test('a dollar budget with an unknown price is an error, at the spawn or at the call', async () => {
  const { runtime, server } = await setUp([]);
  const model = { ...server.model, name: 'home-made' };
  await expect(runtime.spawn({ id: 'a', model, budget: { usd: 1 } })).rejects.toMatchObject({ code: 'price_unknown' });
  const engine = await runtime.spawn({ id: 'a', model });
  await engine.setBudget({ usd: 1 });
  expect(await engine.runTask('go')).toMatchObject({ status: 'failed', error: { code: 'price_unknown' } });
});

test('a top-up survives a rerun of the program that gave the first budget', async () => {
  const { boot } = await durable(['ok'], { budget: { tokens: 10 } });
  const first = await boot();
  expect((await first.engine.runTask('go', { taskId: 'job' })).status).toBe('budget_exceeded');
  await first.engine.setBudget({ tokens: 10_000 });
  await first.runtime.close();
  expect((await (await boot()).engine.runTask('go', { taskId: 'job' })).status).toBe('completed');
});

test('a cancel ends a paused tree in the ledger too', async () => {
  const { engine, runtime } = await setUp([calls(delegate('x')), { error: { status: 402 } }], {
    subAgents: { w: { description: 'w' } },
  });
  await engine.runTask('lead');
  await engine.cancel();
  expect((await runtime.inspect('lead')).nodes.map(({ status }) => status)).toEqual(['cancelled', 'cancelled']);
});
