// What items share with engines: the limiter, events, and paying for the engines inside them.
import { expect, test } from 'vitest';
import { latch, ofType, serve, start } from '../support/harness.js';
import { ask, clientOf, never, runOne } from './support.js';

const pricingMap = { 'gpt-4o': { inputPerM: 0, outputPerM: 250 } };
const usage = { inputTokens: 5, outputTokens: 10 };

test("an item's request waits at the limiter behind an engine's, and says so", async () => {
  const [asked, answer] = [latch(), latch()];
  const server = await serve(({ prompt }) => {
    asked.open();
    return prompt === 'engine' ? answer.opened : 'Second.';
  });
  const { runtime } = await start({ limits: { maxConcurrentRequests: 1 } });
  const first = (await runtime.spawn({ model: server.model })).runTask('engine');
  await asked.opened;
  const second = runOne(runtime, () => ask(clientOf(server), 'item'));
  const waitingFor = async () => (await runtime.inspect('job').catch(() => {}))?.nodes[1]?.waitingFor;
  await expect.poll(waitingFor, { timeout: 30_000 }).toBe('limiter');
  expect(server.requests).toHaveLength(1);
  answer.open('First.');
  expect([(await first).text, (await second).output]).toEqual(['First.', 'Second.']);
});

test('an item tells of its steps, of the engines inside it, and of its result', async () => {
  const server = await serve(() => ({ text: 'Hello', usage }));
  const { runtime } = await start();
  const events = [];
  const result = await runOne(
    runtime,
    async (item) => {
      await item.step('read', () => 1);
      await ask(clientOf(server), 'Hi');
      return (await (await runtime.spawn({ id: 'writer', model: server.model })).runTask('Go')).text;
    },
    { broadcast: (event) => void events.push(event) },
  );
  const own = events.filter(({ engineId }) => engineId === 'job/0');
  expect(own.map(({ type, label }) => [type, label].join(' ').trim())).toEqual([
    'task_started',
    'step_start read',
    'step_end read',
    'step_start gpt-4o',
    'step_end gpt-4o',
    'usage',
    'item_complete',
  ]);
  expect(events.at(-1).result).toEqual(result);
  expect(ofType(events, 'turn_complete')).toMatchObject([
    { engineId: 'job/0/writer', parentId: 'job/0', runId: 'job' },
  ]);
  expect(result.usage).toMatchObject({ inputTokens: 10, outputTokens: 20 });
});

test.each([{}, { id: 'named' }])(
  'engines %j spend the budget of their item, which pauses and later goes on',
  async (named) => {
    const server = await serve(() => ({ text: 'Done.', usage }));
    const { runtime } = await start();
    const work = async () => {
      const lead = await runtime.spawn({ ...named, model: { ...server.model, maxOutputTokens: 10 }, pricingMap });
      for (let i = 0; i < 6; i++) await (await lead.spawnChild()).runTask('Work');
      return 'all six';
    };
    const paused = await runOne(runtime, work, { budget: { usd: 0.01 } });
    expect(paused).toMatchObject({ status: 'budget_exceeded', usage: { costUsd: expect.closeTo(0.01, 9) } });
    expect(server.requests).toHaveLength(4);

    expect(await runOne(runtime, work, { budget: { usd: 1 } })).toMatchObject({ output: 'all six' });
    const run = await runtime.inspect('job');
    expect(run).toMatchObject({ status: 'completed', live: false });
    expect(run.usage.costUsd).toBeCloseTo(server.requests.length * 0.0025, 9);
  },
);

test("an engine's own budget is the item's code's concern", async () => {
  const server = await serve([]);
  const { runtime } = await start();
  const spawn = () => runtime.spawn({ model: server.model, budget: { tokens: 1 } });
  const result = await runOne(runtime, async () => (await (await spawn()).runTask('Go')).status);
  expect(result).toMatchObject({ status: 'completed', output: 'budget_exceeded' });
});

test('cancelling an item stops the engines inside it', async () => {
  const controller = new AbortController();
  const server = await serve(() => {
    controller.abort();
    return never();
  });
  const { runtime } = await start();
  const started = latch();
  const work = async () => {
    const engine = await runtime.spawn({ model: server.model });
    started.open({ engine, running: engine.runTask('Go') });
    await never();
  };
  expect((await runOne(runtime, work, { signal: controller.signal })).status).toBe('cancelled');
  const { engine, running } = await started.opened;
  expect([engine.state, (await running).status]).toEqual(['stopped', 'cancelled']);
});
