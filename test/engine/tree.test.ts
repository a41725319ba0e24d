import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.js';
import { latch, nextEvent, ofType, serve, setUp, tempDir } from '../support/harness.js';
import { runProgram } from '../support/node.js';
import { calls, countdown, quickTool, spawnMany } from '../support/scripts.js';

const echo = quickTool('echo', (args) => args);
const oneTool = ({ round, prompt }) => (round === 0 ? calls(['echo', { prompt }]) : `did ${prompt}`);

test("each ancestor hears each descendant's events once, in that engine's order", async () => {
  const broadcast = [];
  const { engine, events } = await setUp(oneTool, { tools: [echo], broadcast: async (event) => broadcast.push(event) });
  const iterated = [];
  const iterating = (async () => {
    for await (const event of engine.events()) iterated.push(event);
  })();
  const child = await engine.spawnChild({ purpose: 'billing', inheritTools: true });
  const heardByChild = [];
  child.on('event', (event) => heardByChild.push(event));
  const grandchildren = await spawnMany(child, 3, { inheritTools: true });
  await Promise.all([engine, child, ...grandchildren].map((each) => each.runTask(each.id)));
  await engine.stop();
  await iterating;

  expect(grandchildren.map(({ id }) => id)).toEqual([1, 2, 3].map((n) => `lead/billing-1/child-${n}`));
  expect(new Set([child, ...grandchildren].map(({ threadId }) => threadId)).size).toBe(2);
  for (const { id } of grandchildren) {
    const own = events.filter(({ engineId }) => engineId === id);
    expect(own.map(({ seq }) => seq)).toEqual(own.map((_, index) => index + 1));
    expect(own[0]).toMatchObject({ type: 'engine_spawned', runId: 'lead', parentId: child.id, attempt: 1 });
    expect(heardByChild.filter(({ engineId }) => engineId === id)).toEqual(own);
  }
  expect(iterated).toEqual(events);
  expect(broadcast.slice(1)).toEqual(events);
  expect(ofType(events, 'engine_stopped').map(({ engineId }) => engineId)).toEqual(
    [engine, child, ...grandchildren].map(({ id }) => id).reverse(),
  );
});

test('a child inherits model, prompt and settings, and has only the tools it inherited or was given', async () => {
  const { engine, server } = await setUp(({ round }) => (round ? 'ok' : calls('echo')), {
    tools: [echo],
    systemPrompt: 'Lead.',
  });
  const bare = await engine.spawnChild({ model: 'gpt-4o-mini' });
  const both = await engine.spawnChild({
    inheritTools: true,
    tools: [quickTool('own', () => 1)],
    systemPrompt: 'Child.',
  });
  expect((await bare.runTask('a')).toolResults[0]).toMatchObject({
    isError: true,
    result: expect.stringMatching(/no tool named echo/),
  });
  await both.runTask('b');
  expect([0, 2].map((n) => server.requests[n]).map(({ body, system, tools }) => [body.model, system, tools])).toEqual([
    ['gpt-4o-mini', 'Lead.', []],
    ['gpt-4o', 'Child.', ['echo', 'own']],
  ]);
});

test("a parent's key does not follow a child to another server", async () => {
  const { engine, server } = await setUp([]);
  const other = await serve(['hi']);
  await (await engine.spawnChild({ model: { name: 'other', baseURL: other.url } })).runTask('go');
  expect(JSON.stringify(other.requests[0].headers)).not.toContain(server.model.apiKey);
});

test('usage rolls up the tree, and a result counts only the children started for it', async () => {
  const usage = { inputTokens: 1_000, outputTokens: 100 };
  const fan = quickTool('fan', async (_, { spawnChild }) => {
    const children = await Promise.all([spawnChild(), spawnChild()]);
    await Promise.all(children.map((child) => child.runTask('leaf')));
    return children.map(({ id }) => id);
  });
  const script = ({ prompt, round }) => ({
    ...(prompt === 'go' && round === 0 ? calls('fan') : { text: 'ok' }),
    usage,
  });
  const { engine } = await setUp(script, { tools: [fan], pricingMap: { 'gpt-4o': { inputPerM: 1, outputPerM: 10 } } });
  await (await engine.spawnChild()).runTask('aside');
  const result = await engine.runTask('go');
  expect(result.toolResults[0].result).toEqual(['lead/child-s3', 'lead/child-s3.2']);
  expect(result.usage).toEqual({
    inputTokens: 4_000,
    outputTokens: 400,
    cachedInputTokens: 0,
    costUsd: expect.closeTo(0.008),
  });
  expect((await engine.usage()).costUsd).toBeCloseTo(0.01, 9);
});

test('eight children on two threads share a conversation: nothing is lost and every request is valid', async () => {
  const turns = new Map();
  const script = ({ system }) => {
    const turn = (turns.get(system) ?? 0) + 1;
    turns.set(system, turn);
    const toolCalls = [1, 2].map((part) => ({ id: `same${part}`, name: 'echo', args: { system, turn, part } }));
    return system && turn <= 4 ? { toolCalls } : `${system} is done`;
  };
  const { engine, server } = await setUp(script, { tools: [echo] });
  await engine.runTask('the plan');
  const children = await Promise.all(
    Array.from({ length: 8 }, (_, n) =>
      engine.spawnChild({ sharedConversation: true, inheritTools: true, systemPrompt: `c${n}` }),
    ),
  );
  const results = await Promise.all(children.map((child) => child.runTask(`task of ${child.id}`)));
  await engine.runTask('sum up');

  server.assertDone();
  const log = await engine.messages();
  for (const [n, child] of children.entries()) {
    expect(log.filter(({ author }) => author === child.id)).toEqual(
      results[n].messages.map((message) => ({ ...message, author: child.id })),
    );
    for (const { messages, last } of server.requests.filter(({ system }) => system === `c${n}`)) {
      expect(messages[1].content).toBe('the plan');
      expect(last.content).toMatch(new RegExp(`^task of ${child.id}$|"c${n}"`));
    }
  }
  const { messages } = server.requests.at(-1);
  expect(messages).toHaveLength(log.length - 1);
  expect(messages.map(({ content }) => content)).toContain('[Agent child-1]\nc0 is done');
  expect(new Set(log.flatMap(({ callId }) => callId ?? [])).size).toBe(64);
});

test('a parent in mid-call sees what a sharing child wrote, at its next request', async () => {
  const ask = quickTool('ask', async (_, { spawnChild }) => {
    await (await spawnChild({ sharedConversation: true, systemPrompt: 'child' })).runTask('look');
    return 'asked';
  });
  const { engine, server } = await setUp([calls('ask'), 'a finding', 'done'], { tools: [ask] });
  await engine.runTask('go');
  expect(server.requests[2].messages.map(({ content }) => content || null)).toEqual([
    'go',
    '[Said to agent child-s3]\nlook',
    '[Agent child-s3]\na finding',
    null,
    'asked',
  ]);
});

test('spawning a live id gives the same engine, and a stopped one comes back with its conversation', async () => {
  const { engine, events } = await setUp(({ messages }) => `${messages.length} so far`);
  const child = await engine.spawnChild({ id: 'src/a.ts' });
  expect(child.id).toBe('lead/src%2Fa.ts');
  expect(await engine.spawnChild({ id: 'src/a.ts' })).toBe(child);
  await child.runTask('one');
  await child.stop();
  expect([child.state, engine.children]).toEqual(['stopped', []]);
  await expect(child.runTask('no')).rejects.toMatchObject({ code: 'engine_stopped' });
  expect((await (await engine.spawnChild({ id: 'src/a.ts' })).runTask('two')).text).toBe('3 so far');
  const seqs = events.map(({ seq }) => seq);
  expect(seqs).toEqual([...new Set(seqs)].sort((a, b) => a - b));
});

test('a stalled subscriber is told what it missed, and misses no turn_complete', async () => {
  const unstall = latch();
  const got = [];
  const broadcast = (event) => got.push(event) && unstall.opened;
  const { engine, events } = await setUp(() => ({ text: Array(6_000).fill('x') }), { broadcast });
  const iterator = engine.events();
  for (const prompt of ['a', 'b', 'c']) await engine.runTask(prompt);
  unstall.open();
  await engine.stop();
  const iterated = [];
  for await (const event of iterator) iterated.push(event);

  for (const heard of [got.slice(1), iterated]) {
    const notices = ofType(heard, 'events_dropped');
    expect(heard.length).toBeLessThan(10_020);
    expect(ofType(heard, 'turn_complete')).toHaveLength(3);
    expect(heard.length - notices.length + notices.reduce((sum, { count }) => sum + count, 0)).toBe(events.length);
  }
});

test('a steering message appears once, after the pending tool results', async () => {
  const steer = quickTool('steer', () => void engine.send('use metric units'));
  const { engine, server } = await setUp([calls('steer', 'echo'), calls('echo'), 'done'], { tools: [steer, echo] });
  await engine.runTask('go');
  expect(server.requests[1].messages.map(({ role }) => role)).toEqual(['user', 'assistant', 'tool', 'tool', 'user']);
  expect(server.requests[2].messages.filter(({ content }) => content === 'use metric units')).toHaveLength(1);
});

test('a message sent during the last reply is answered, and one sent to an idle engine waits for its next call', async () => {
  const sent = latch();
  const { engine, server } = await setUp([
    { text: ['a', 'b'], beforePiece: (n) => n && sent.opened },
    'steered',
    'later',
  ]);
  const running = engine.runTask('go');
  await nextEvent(engine, 'text_delta');
  await engine.send('wait');
  sent.open();
  expect((await running).text).toBe('steered');
  await engine.send('note');
  await engine.runTask('next');
  expect(server.requests[2].messages.slice(-2).map(({ content }) => content)).toEqual(['next', 'note']);
});

test('a message from another process is answered too, though the last reply ends before word of it comes', async () => {
  const ledger = join(tempDir(), 'ledger.db');
  const steer = () => runCli(['send', 'lead', 'wait', '--ledger', ledger]).then(() => 'unaware');
  const { engine } = await setUp(
    ({ messages }) => (messages.length > 1 ? messages.at(-1).content : steer()),
    {},
    { ledger },
  );
  expect((await engine.runTask('go')).messages.map(({ content }) => content)).toEqual([
    'go',
    'unaware',
    'wait',
    'wait',
  ]);
});

test('1,000 engines run at once on two threads with silent stderr, and the process then exits by itself', async () => {
  const everyone = countdown(1_000);
  const server = await serve(
    async ({ round }) => {
      if (round > 0) return 'done';
      everyone.tick();
      await everyone.opened;
      return calls('work');
    },
    { record: false },
  );
  const { stdout, stderr, code } = await runProgram(
    new URL('fixtures/waves.js', import.meta.url),
    { model: server.model, waves: 1, size: 1_000 },
    ['--expose-gc'],
  );
  expect({ stderr, code }).toEqual({ stderr: '', code: 0 });
  expect(JSON.parse(stdout)).toMatchObject({ completed: 1_000, threads: 2 });
});

test.each([2, 0])(
  'fifty waves of 200 children leave the heap flat and stderr silent (%i threads)',
  { timeout: 300_000 },
  async (threads) => {
    const server = await serve(() => 'done', { record: false });
    // With no threads the hosts' heap is the one that is measured, and fewer waves tell as much.
    const waves = threads ? 50 : 18;
    const { stdout, stderr } = await runProgram(
      new URL('fixtures/waves.js', import.meta.url),
      { model: server.model, waves, size: 200, threads },
      ['--expose-gc'],
    );
    expect(stderr).toBe('');
    const { completed, heaps } = JSON.parse(stdout);
    expect(completed).toBe(waves * 200);
    const bytesPerChild = (heaps.at(-1) - heaps[9]) / ((waves - 10) * 200);
    expect(bytesPerChild).toBeLessThan(200);
  },
);

test('a named child that serves several tasks is charged to each for its part', async () => {
  const ask = quickTool(
    'ask',
    async (_, { spawnChild }) => (await (await spawnChild({ id: 'expert' })).runTask('leaf')).text,
  );
  const script = ({ prompt, round }) => ({
    ...(prompt !== 'leaf' && !round ? calls('ask') : { text: 'ok' }),
    usage: { inputTokens: 100, outputTokens: 1 },
  });
  const { engine } = await setUp(script, { tools: [ask] });
  const spent = [];
  for (const taskId of ['a', 'b', 'a']) spent.push((await engine.runTask(taskId, { taskId })).usage.inputTokens);
  expect(spent).toEqual([300, 300, 300]);
});
