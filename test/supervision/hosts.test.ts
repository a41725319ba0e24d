import { once } from 'node:events';
import { expect, test } from 'vitest';
import { latch, nextEvent, ofType, serve, setUp } from '../support/harness.js';
import { runProgram } from '../support/node.js';
import { calls, countdown, heldTool, never, quickTool, spawnMany } from '../support/scripts.js';
import { hangThread, keepPorts, watchThreads } from '../support/threads.js';

/** With no restarts allowed, a child that completes cannot have been charged one. */
const noRestarts = { supervision: { maxRestarts: 0 } };

test('a host is killed under 100 busy engines: all complete, and no finished call is sent again', async () => {
  const threads = watchThreads();
  const busy = countdown(100);
  const killed = latch();
  const runs = new Map();
  const work = quickTool('work', async ({ n }) => {
    runs.set(n, (runs.get(n) ?? 0) + 1);
    if (n % 2) busy.tick();
    return n % 2 ? killed.opened.then(() => n) : n;
  });
  const script = ({ prompt, round }) => {
    const n = Number(prompt);
    if (round === 0) return calls(['work', { n }]);
    return { text: ['did ', prompt], beforePiece: (index) => index && killed.opened };
  };
  const { engine, events, server, logs } = await setUp(script, { tools: [work], ...noRestarts }, { threads: 1 });
  engine.on('text_delta', busy.tick);
  const children = await spawnMany(engine, 100, { inheritTools: true });
  const running = Promise.all(children.map((child, n) => child.runTask(String(n))));
  await busy.opened;
  const dead = engine.threadId;
  await threads.kill(dead);
  killed.open();
  const results = await running;

  for (const [n, { id, threadId }] of children.entries()) {
    const own = events.filter(({ engineId }) => engineId === id);
    const since = own.slice(own.findLastIndex(({ type }) => type === 'text_reset'));
    expect(results[n]).toMatchObject({ status: 'completed', text: `did ${n}`, toolResults: [{ result: n }] });
    expect(
      ofType(since, 'text_delta')
        .map(({ text }) => text)
        .join(''),
    ).toBe(`did ${n}`);
    expect(
      ['tool_start', 'tool_end', 'engine_restarted', 'text_reset', 'turn_complete'].map(
        (type) => ofType(own, type).length,
      ),
    ).toEqual([1, 1, 1, 1, 1]);
    expect(results[n].usage.estimated).toBe(n % 2 ? undefined : true);
    expect([runs.get(n), threadId === dead]).toEqual([1, false]);
  }
  expect(server.requests.filter(({ round }) => round === 0)).toHaveLength(100);
  expect(logs.filter(({ level }) => level === 'warn')).toMatchObject([{ threadId: dead }]);
  expect((await engine.runSingleTurn('0', { toolsEnabled: false })).status).toBe('completed');
});

test('a close does not wait for a replacement host that has yet to boot', async () => {
  keepPorts();
  const threads = watchThreads();
  const asked = latch();
  const script = () => {
    asked.open();
    return { text: 'unheard', beforePiece: never };
  };
  const { engine, runtime } = await setUp(script, {}, { threads: 1 });
  const running = engine.runTask('go');
  await asked.opened;
  const booting = once(process, 'worker');
  await threads.kill(engine.threadId);
  await booting;
  await runtime.close();
  expect((await running).status).toBe('cancelled');
});

test('a host that stops answering is replaced', async () => {
  const slow = heldTool('slow');
  const { engine } = await setUp([calls('slow'), 'done'], { tools: [slow.tool] }, { threads: 1, watchdogMs: 2_000 });
  const running = engine.runTask('go');
  await slow.entered;
  hangThread(engine.threadId);
  expect((await nextEvent(engine, 'engine_restarted')).reason).toContain('did not answer');
  slow.release();
  expect(await running).toMatchObject({ status: 'completed', toolResults: [{ result: 'released' }] });
});

test('a closure that blocks the main thread gets no host blamed', async () => {
  const block = quickTool('block', () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3_000));
  const { engine, events } = await setUp([calls('block'), 'done'], { tools: [block] }, { watchdogMs: 2_000 });
  expect((await engine.runTask('go')).status).toBe('completed');
  expect(ofType(events, 'engine_restarted')).toEqual([]);
});

test('an engine that keeps killing its host ends failed, and its neighbours complete', {
  timeout: 180_000,
}, async () => {
  const threads = watchThreads();
  const over = latch();
  const script = async ({ prompt }) => {
    if (prompt !== 'killer') return over.opened.then(() => 'survived');
    await threads.kill(children[0].threadId);
    return never();
  };
  const { engine } = await setUp(script, noRestarts, { threads: 1 });
  const children = await spawnMany(engine, 6);
  const [killer, ...others] = children.map((child, n) => child.runTask(n ? 'bystander' : 'killer'));
  expect(await killer).toMatchObject({ status: 'failed', error: { code: 'host_lost' } });
  over.open();
  expect((await Promise.all(others)).map(({ text }) => text)).toEqual(Array(5).fill('survived'));
});

test('a reader who has had part of a reply is told when its host dies', async () => {
  const threads = watchThreads();
  const { engine, server } = await setUp([{ text: ['half'], stall: true }]);
  const stream = engine.stream('go');
  await stream.next();
  await threads.kill(engine.threadId);
  expect(await stream.result).toMatchObject({ status: 'failed', error: { code: 'stream_cut' } });
  server.assertDone();
});

test("a dead host's places at the limiter and in the budget are freed", async () => {
  const threads = watchThreads();
  const script = async () => (server.requests.length === 1 ? threads.kill(engine.threadId).then(never) : 'done');
  const { engine, server } = await setUp(
    script,
    { budget: { tokens: 9_000 } },
    { limits: { maxConcurrentRequests: 1 } },
  );
  const { status, usage } = await engine.runTask('go');
  expect([status, usage.estimated, usage.outputTokens > 4_096]).toEqual(['completed', true, true]);
});

test('a replacement that dies while it starts is replaced in turn', async () => {
  const threads = watchThreads();
  const script = async () => {
    if (server.requests.length > 1) return 'done';
    process.once('worker', (worker) => worker.terminate());
    return threads.kill(engine.threadId).then(never);
  };
  const { engine, server } = await setUp(script, {}, { threads: 1 });
  expect((await engine.runTask('go')).text).toBe('done');
});

test('a host that dies during a drain is not replaced to begin new steps', async () => {
  const threads = watchThreads();
  const asked = latch();
  const { engine, runtime, server } = await setUp(() => asked.open() ?? never());
  const running = engine.runTask('go');
  await asked.opened;
  const closing = runtime.close({ drainMs: 600_000 });
  await threads.kill(engine.threadId);
  await closing;
  expect([(await running).status, server.requests.length]).toEqual(['cancelled', 1]);
});

test('a stop waits only until its deadline for a child whose host is stuck, and a close ends the call', async () => {
  const { engine, runtime, events } = await setUp(
    () => ({ text: 'a', stall: true }),
    {},
    { threads: 1, watchdogMs: 600_000 },
  );
  const child = await engine.spawnChild();
  const running = child.runTask('go');
  await nextEvent(child, 'text_delta');
  await hangThread(child.threadId);
  await engine.stop();
  expect([child.state, ofType(events, 'turn_complete')]).toEqual(['stopped', []]);
  await runtime.close();
  expect((await running).status).toBe('cancelled');
});

test('the calls that a dead host never answered are not kept in memory', async () => {
  const { model } = await serve(never);
  const { stdout } = await runProgram(new URL('fixtures/dead-host.js', import.meta.url), { model }, ['--expose-gc']);
  expect(stdout).toBe('freed\n');
});
