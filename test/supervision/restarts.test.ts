import { expect, test } from 'vitest';
import { latch, nextEvent, ofType, setUp } from '../support/harness.js';
import { aborted, calls, countdown, down, heldTool, never, quickTool, spawnMany } from '../support/scripts.js';

const supervised = (supervision = {}, more = {}) => ({
  retry: { attempts: 1 },
  supervision: { backoffMs: 1, ...supervision },
  ...more,
});
const ids = (events, type) => ofType(events, type).map(({ engineId }) => engineId.slice('lead/'.length));

test("a child restarts from its last finished step, and the caller's promise spans the restarts", async () => {
  let pushes = 0;
  const { engine, events, server } = await setUp(
    [calls('push'), down, down, 'done'],
    supervised({}, { tools: [quickTool('push', () => ++pushes)] }),
  );
  const result = await (await engine.spawnChild({ inheritTools: true })).runTask('go');
  expect(result).toMatchObject({ status: 'completed', rounds: 2, toolResults: [{ result: 1 }] });
  expect(ofType(events, 'engine_restarted')).toMatchObject([
    { attempt: 2, reason: expect.stringContaining('down') },
    { attempt: 3 },
  ]);
  expect(ofType(events, 'turn_complete')).toHaveLength(1);
  expect(server.requests[3].messages).toEqual(server.requests[1].messages);
});

test("restartFrom: 'start' forgets the failed attempt but not its cost, nor earlier tasks", async () => {
  const tools = [quickTool('read', () => 'text', { replay: 'safe' })];
  const usage = { inputTokens: 10, outputTokens: 1 };
  const { engine, server } = await setUp(
    ['earlier', { ...calls('read'), usage }, down, { text: 'done', usage }],
    supervised(),
  );
  const child = await engine.spawnChild({ tools, restartFrom: 'start' });
  await child.runTask('first');
  expect(await child.runTask('go')).toMatchObject({
    status: 'completed',
    rounds: 1,
    toolResults: [],
    usage: { inputTokens: 20 },
  });
  expect(server.requests[3].messages.map(({ content }) => content)).toEqual(['first', 'earlier', 'go']);
  expect(await child.messages()).toHaveLength(4);
});

test('a step timeout is a failure that a restart can cure', async () => {
  const { engine, events } = await setUp(
    () => (ids(events, 'engine_restarted').length ? 'done' : never()),
    supervised({}, { timeouts: { stepMs: 2_000 } }),
  );
  expect((await (await engine.spawnChild()).runTask('go')).status).toBe('completed');
});

test("errors that no restart can cure, restart: 'never' and roots are not restarted", async () => {
  const { engine, events, server } = await setUp(
    [{ error: { status: 401 } }, { error: { status: 400 } }, down, down],
    supervised(),
  );
  const child = await engine.spawnChild();
  const once = await engine.spawnChild({ restart: 'never' });
  const codes = [];
  for (const each of [child, child, once, engine]) codes.push((await each.runTask('go')).error.code);
  expect(codes).toEqual(['auth_failed', 'bad_request', 'server_error', 'server_error']);
  expect([ofType(events, 'engine_restarted'), child.state]).toEqual([[], 'idle']);
  server.assertDone();
});

test.each([
  ['one_for_one', ['c']],
  ['one_for_all', ['a', 'c', 'e']],
  ['rest_for_one', ['c', 'e']],
])('%s restarts the working children that OTP would, and no others', async (strategy, restarted) => {
  const busy = countdown(2);
  const finish = latch();
  const seen = new Set();
  const script = async ({ prompt }) => {
    const first = !seen.has(prompt) && seen.add(prompt);
    if (prompt === 'd') return 'd finished early';
    if (prompt === 'c' && first) return busy.opened.then(() => down);
    if (prompt === 'c') finish.open();
    else if (first) busy.tick();
    return finish.opened.then(() => `${prompt} finished`);
  };
  const { engine, events, server } = await setUp(script, supervised({ strategy }));
  const [a, _idle, c, d, e] = await Promise.all([...'abcde'].map((id) => engine.spawnChild({ id })));
  expect((await d.runTask('d')).status).toBe('completed');
  const results = await Promise.all([a.runTask('a'), c.runTask('c'), e.runTask('e')]);

  expect(results.map(({ text }) => text)).toEqual(['a finished', 'c finished', 'e finished']);
  expect(ids(events, 'engine_restarted')).toEqual(restarted);
  const halted = ofType(events, 'usage').filter(({ error }) => error === 'aborted');
  expect(ids(halted, 'usage')).toEqual(restarted.filter((id) => id !== 'c').reverse());
  expect(server.requests).toHaveLength(4 + restarted.length);
});

test("a group restart lets a sibling's running tool finish, once, and ends a sibling that never restarts", async () => {
  const push = heldTool('push');
  const seen = new Set();
  const script = async ({ prompt, round }) => {
    if (prompt === 'temporary') return never();
    if (prompt === 'pusher') return round ? 'pushed' : calls('push');
    return !seen.has(prompt) && seen.add(prompt) ? push.entered.then(() => down) : 'ok';
  };
  const { engine, events } = await setUp(script, supervised({ strategy: 'one_for_all' }));
  const children = await Promise.all(
    [{ tools: [push.tool] }, { restart: 'never' }, {}].map((options) => engine.spawnChild(options)),
  );
  const results = ['pusher', 'temporary', 'flaky'].map((prompt, n) => children[n].runTask(prompt));
  await results[2];
  push.release('sha');
  expect(await Promise.all(results)).toMatchObject([
    { toolResults: [{ result: 'sha' }] },
    { status: 'cancelled' },
    { status: 'completed' },
  ]);
  expect([push.contexts.length, ofType(events, 'tool_start').length]).toEqual([1, 1]);
});

test('one hopeless child among 200 fails alone by default', async () => {
  const { engine, server } = await setUp(({ prompt }) => (prompt === '7' ? down : 'ok'), supervised());
  const children = await spawnMany(engine, 200);
  const results = await Promise.all(children.map((child, n) => child.runTask(String(n))));
  expect(results.filter(({ status }) => status === 'completed')).toHaveLength(199);
  expect(results[7]).toMatchObject({
    status: 'failed',
    error: { code: 'restarts_exhausted', cause: { code: 'server_error', status: 500 } },
  });
  expect([children[7].state, engine.state, engine.children.length, server.requests.length]).toEqual([
    'stopped',
    'idle',
    199,
    203,
  ]);
});

test('told to escalate, it stops the other 199, last first, and their idle parent', async () => {
  const { engine, events } = await setUp(
    ({ prompt }) => (prompt === '7' ? down : never()),
    supervised({ onExhausted: 'escalate' }),
  );
  const children = await spawnMany(engine, 200);
  const stopped = nextEvent(engine, 'engine_stopped', ({ engineId }) => engineId === 'lead');
  const results = await Promise.all(children.map((child, n) => child.runTask(String(n))));
  expect((await stopped).reason).toContain('lead/child-8 failed for good');
  expect(results.map(({ status }) => status)).toEqual(children.map((_, n) => (n === 7 ? 'failed' : 'cancelled')));
  expect(ofType(events, 'engine_stopped').map(({ engineId }) => engineId)).toEqual(
    [engine, ...children].map(({ id }) => id).reverse(),
  );
});

test("an escalation fails the parent's call, which the grandparent's supervisor then restarts", async () => {
  const script = ({ prompt, round }) => {
    if (prompt === 'manage')
      return round
        ? 'coped'
        : calls(['delegate', { agent: 'w', task: 'hopeless' }], ['delegate', { agent: 'w', task: 'slow' }]);
    return prompt === 'slow' ? never() : down;
  };
  const { engine, events } = await setUp(script, supervised());
  const manager = await engine.spawnChild({
    id: 'manager',
    supervision: { onExhausted: 'escalate', maxRestarts: 1 },
    subAgents: { w: { description: 'works' } },
  });
  const result = await manager.runTask('manage');
  expect(result).toMatchObject({
    text: 'coped',
    toolResults: [{ result: { status: 'failed' } }, { result: { status: 'cancelled' } }],
  });
  expect(ofType(events, 'engine_restarted').at(-1)).toMatchObject({
    engineId: 'lead/manager',
    reason: expect.stringContaining('failed for good'),
  });
  expect(manager.children).toEqual([]);
});

test('an escalation that comes while the parent waits for its own restart is not lost', async () => {
  const restarts = () => ofType(events, 'engine_restarted').map(({ reason }) => reason);
  const script = ({ prompt }) => {
    if (prompt === 'hopeless' || restarts().length === 0) return down;
    return restarts().length === 1 ? never() : 'coped';
  };
  const { engine, events } = await setUp(script, supervised({ backoffMs: 500 }));
  const manager = await engine.spawnChild({ supervision: { onExhausted: 'escalate', maxRestarts: 0 } });
  const worker = await manager.spawnChild();
  const managing = manager.runTask('manage');
  await nextEvent(manager, 'state_changed', ({ to }) => to === 'idle');
  await worker.runTask('hopeless');
  expect((await managing).text).toBe('coped');
  expect(restarts()).toEqual([expect.stringContaining('down'), expect.stringContaining('failed for good')]);
});

test('a cancel ends a child that is waiting for its restart', async () => {
  const { engine } = await setUp(() => down, supervised({ backoffMs: 600_000 }));
  const child = await engine.spawnChild();
  const running = child.runTask('go');
  await nextEvent(child, 'state_changed', ({ to }) => to === 'idle');
  await child.messages();
  await engine.cancel();
  expect((await running).status).toBe('cancelled');
});

test('cancelling a three-level tree ends every call and request, and the next prompt is accepted', async () => {
  const leaves = countdown(4);
  const script = ({ prompt }) => {
    if (prompt === 'after') return 'still here';
    if (prompt !== '2')
      return calls(...[1, 2].map(() => ['delegate', { agent: 'w', task: String(Number(prompt) + 1) }]));
    leaves.tick();
    return { text: 'working', stall: true };
  };
  const { engine, events, server } = await setUp(script, {
    subAgents: { w: { description: 'works', inheritTools: true } },
  });
  const own = await engine.spawnChild({ tools: [] });
  const results = [engine.runTask('0'), engine.runTask('queued')];
  await leaves.opened;
  await engine.cancel();

  expect(ofType(events, 'turn_complete').map(({ result }) => result.status)).toEqual(Array(8).fill('cancelled'));
  expect((await Promise.all(results)).map(({ status }) => status)).toEqual(['cancelled', 'cancelled']);
  await Promise.all(server.requests.filter(({ prompt }) => prompt === '2').map(({ signal }) => aborted(signal)));
  expect([engine.state, own.state, engine.children]).toEqual(['idle', 'idle', [own]]);
  expect((await engine.runTask('after')).text).toBe('still here');
  expect([server.requests.length, server.rejected]).toEqual([8, []]);
});

test("a call's signal reaches the children that its inline tool started", async () => {
  const asked = latch();
  let leaf: Promise<unknown>;
  const fan = quickTool('fan', async (_, { spawnChild }) => {
    leaf = (await spawnChild()).runTask('leaf');
    return leaf;
  });
  const { engine } = await setUp(({ prompt }) => (prompt === 'go' ? calls('fan') : (asked.open() ?? never())), {
    tools: [fan],
  });
  const abort = new AbortController();
  const running = engine.runTask('go', { signal: abort.signal });
  await asked.opened;
  abort.abort();
  expect(await Promise.all([running, leaf])).toMatchObject([{ status: 'cancelled' }, { status: 'cancelled' }]);
});

test('failures too slow to fill the window do not restart for ever', async () => {
  const { engine, events } = await setUp(() => down, supervised({ withinMs: 1, backoffMs: 3 }));
  expect((await (await engine.spawnChild()).runTask('go')).error.code).toBe('restarts_exhausted');
  expect(ofType(events, 'engine_restarted')).toHaveLength(10);
});

test('a steering message survives a restart from the start', async () => {
  const { engine, server } = await setUp([down, 'done'], supervised());
  const child = await engine.spawnChild({ restartFrom: 'start' });
  await child.send('in French');
  await child.runTask('go');
  expect(server.requests[1].messages.map(({ content }) => content)).toEqual(['go', 'in French']);
});

test('a group restart leaves a pending approval as it was', async () => {
  const asked = latch();
  let failed = false;
  const script = ({ prompt, round }) => {
    if (prompt === 'deployer') return round ? 'deployed' : calls('deploy');
    if (failed) return 'ok';
    failed = true;
    return asked.opened.then(() => down);
  };
  const { engine, events, runtime } = await setUp(script, supervised({ strategy: 'one_for_all' }));
  engine.on('approval_requested', asked.open);
  const [deployer, flaky] = await spawnMany(engine, 2, {
    tools: [quickTool('deploy', () => 1, { needsApproval: true })],
  });
  const running = deployer.runTask('deployer');
  await flaky.runTask('flaky');
  await runtime.approve((await asked.opened).approvalId);
  expect([(await running).text, ofType(events, 'approval_requested').length]).toEqual(['deployed', 1]);
});
