// Calls that are cut short, taken up again or overtaken, and user code that never answers.
import { setImmediate } from 'node:timers/promises';
import { wallClockStop } from 'rookery';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { latch, nextEvent, ofType, setUp } from '../support/harness.js';
import { calls, down, heldTool, never, quickTool } from '../support/scripts.js';

const broke = { error: { status: 402 } };
const subAgents = { w: { description: 'w' } };
const delegate = (task) => ['delegate', { agent: 'w', task }];
const contents = ({ messages }) => messages.map(({ content }) => content);

test('an adapter that ends late, after its stall was retried, does not cut the retry short', async () => {
  const retrying = latch();
  const ended = latch();
  let tries = 0;
  async function* stream() {
    if (++tries === 1) return void (await retrying.opened.then(ended.open));
    retrying.open();
    await ended.opened.then(() => setImmediate());
    for (const text of 'abc') yield { type: 'text', text };
  }
  const { engine } = await setUp([], { model: undefined, adapter: { stream }, timeouts: { streamIdleMs: 1_000 } });
  expect((await engine.runTask('go')).text).toBe('abc');
});

test('a task that is continued after another has run is put to the model again', async () => {
  const { engine, server } = await setUp([{ error: { status: 400 } }, 'answer B', 'answer A']);
  await engine.runTask('A', { taskId: 'a' });
  await engine.runTask('B');
  expect((await engine.runTask('A', { taskId: 'a' })).text).toBe('answer A');
  expect(contents(server.requests[2])).toEqual(['A', 'B', 'answer B', 'A']);
});

test('a new prompt after a pause tells the model what the paused round had already done', async () => {
  const tools = [quickTool('push', () => 'pushed abc123')];
  const { engine, server } = await setUp([calls('push', delegate('x')), broke, 'noted'], { tools, subAgents });
  await engine.runTask('ship');
  const { messages } = await engine.runTask('status?');
  expect(contents(server.requests[2])).toEqual([
    'ship',
    expect.stringMatching(/push\(.*\): pushed abc123\n- delegate.*unknown/),
    'status?',
  ]);
  expect(messages[0].content).toBe('status?');
  await engine.cancel();
  expect(engine.children).toEqual([]);
});

test('resume takes up each of the calls that paused, oldest first', async () => {
  const { engine } = await setUp([broke, broke, 'one', 'two']);
  await Promise.all([engine.runTask('A'), engine.runTask('B')]);
  const results = [await engine.resume(), await engine.resume()];
  expect(results.map(({ messages, text }) => `${messages[0].content} ${text}`)).toEqual(['A one', 'B two']);
});

test('a paused stream is resumed as an ordinary call, whose cut replies are retried', async () => {
  const { engine } = await setUp([broke, { text: 'half', cut: 'close' }, 'whole']);
  await engine.stream('go').result;
  expect((await engine.resume()).text).toBe('whole');
});

test('a cancel during a group restart still puts the finished tool in the history', async () => {
  const push = heldTool('push');
  const script = ({ prompt }) => ({ pusher: calls('push'), after: 'ok' })[prompt] ?? push.entered.then(() => down);
  const { engine, events, server } = await setUp(script, {
    retry: { attempts: 1 },
    supervision: { strategy: 'one_for_all', backoffMs: 600_000 },
  });
  const [pusher, flaky] = await Promise.all([engine.spawnChild({ tools: [push.tool] }), engine.spawnChild()]);
  const running = Promise.all([pusher.runTask('pusher'), flaky.runTask('flaky')]);
  await nextEvent(pusher, 'state_changed', ({ to }) => to === 'idle');
  push.release('sha');
  await pusher.messages();
  await engine.cancel();
  await running;
  await pusher.runTask('after');
  expect([contents(server.requests.at(-1)).slice(-2), ofType(events, 'tool_end').length]).toEqual([
    ['sha', 'after'],
    1,
  ]);
});

test.each([
  ['a result check', (hang) => ({ outcomeChecks: [({ kind }) => (kind === 'result' ? hang() : undefined)] })],
  ['a tool schema', (hang) => ({ tools: [quickTool('t', () => 1, { parameters: z.object({}).refine(hang) })] })],
  ['a gate', (hang) => ({ gate: hang, tools: [quickTool('t', () => 1)] })],
  ['a guardrail', (hang) => ({ checkGuardrail: hang })],
])('a cancel ends a call that is waiting for %s that never answers', async (_, optionsWith) => {
  const hanging = latch();
  const { engine } = await setUp(
    ({ tools }) => (tools.length ? calls('t') : 'text'),
    optionsWith(() => hanging.open() ?? never()),
  );
  const running = engine.runTask('go');
  await hanging.opened;
  await engine.cancel();
  expect((await running).status).toBe('cancelled');
});

test('a guardrail may ask a model, even with one request at a time', async () => {
  const { engine, runtime, server } = await setUp(
    ({ prompt }) => (prompt === 'go' ? 'hello' : 'safe'),
    {},
    { limits: { maxConcurrentRequests: 1 } },
  );
  const checkGuardrail = async (text) => ({ safe: (await engine.runTask(`judge: ${text}`)).text === 'safe' });
  expect((await (await runtime.spawn({ model: server.model, checkGuardrail })).runTask('go')).text).toBe('hello');
});

test("a background child's approval does not stop the clock of a parent that is still working", async () => {
  const agents = { w: { description: 'w', tools: [quickTool('deploy', () => 1, { needsApproval: true })] } };
  const script = ({ prompt, round }) =>
    prompt === 'x'
      ? calls('deploy')
      : round
        ? never()
        : calls(['delegate', { agent: 'w', task: 'x', background: true }]);
  const { engine } = await setUp(script, { subAgents: agents, stopConditions: [wallClockStop(2_000)] }, { threads: 0 });
  expect((await engine.runTask('lead')).status).toBe('wall_clock');
});

test('an async onChunk is called one piece at a time, and is done by the result', async () => {
  const { engine } = await setUp(() => ({ text: ['a', 'b', 'c'] }));
  const heard = [];
  let turns = 3;
  const slowly = async (value) => {
    for (let turn = turns--; turn > 0; turn--) await setImmediate();
    heard.push(value);
  };
  await engine.runResponse('go', { onChunk: slowly });
  expect(heard).toEqual(['a', 'b', 'c']);
});
