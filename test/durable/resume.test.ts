import { wallClockStop } from 'rookery';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { latch, nextEvent, ofType } from '../support/harness.js';
import { calls, down, heldTool, never, quickTool } from '../support/scripts.js';
import { durable } from './support.js';

const job = { taskId: 'job' };
const report = ({ round, last }, ...names) => (round ? last.content : calls(...names));

test('a completed task returns its stored result, and a call with no id is new', async () => {
  const { boot, server } = await durable([calls('now'), '{"n":1}', 'fresh'], {
    tools: [quickTool('now', () => ({ at: 5 }))],
  });
  const options = { ...job, output: z.object({ n: z.number() }) };
  const first = await boot();
  const result = await first.engine.runTask('go', options);
  await first.runtime.close();

  const { engine, events } = await boot();
  expect(await engine.runTask('go', options)).toEqual(result);
  expect(ofType(events, 'turn_complete')).toHaveLength(1);
  expect((await engine.runTask('go')).text).toBe('fresh');
  expect(server.requests[2].messages).toHaveLength(5);
});

test('an interrupted safe tool reruns with the same key, and an unsafe one is reported as unknown', async () => {
  const [read, push] = [heldTool('read', { replay: 'safe' }), heldTool('push')];
  const { boot } = await durable((request) => report(request, 'read', 'push'), {
    tools: [read.tool, push.tool],
    toolExecution: 'parallel',
  });
  const first = await boot();
  const interrupted = first.engine.runTask('go', job);
  await Promise.all([read.entered, push.entered]);
  await first.runtime.close();
  expect(await interrupted).toMatchObject({
    status: 'cancelled',
    messages: [{}, {}, { role: 'tool' }, { role: 'tool' }],
  });

  const { engine, runtime } = await boot();
  read.release('text');
  expect(await engine.resume()).toMatchObject({
    status: 'completed',
    toolResults: [{ result: 'text' }, { result: expect.stringContaining('unknown') }],
  });
  expect(read.contexts[1].idempotencyKey).toBe(read.contexts[0].idempotencyKey);
  expect(push.contexts.map(({ idempotencyKey }) => idempotencyKey === read.contexts[0].idempotencyKey)).toEqual([
    false,
  ]);
  await expect(engine.resume()).rejects.toMatchObject({ code: 'nothing_to_resume' });
  expect((await runtime.runs())[0].status).toBe('completed');
});

test('a drain lets the running tool finish, begins nothing more, and leaves the rest for the next run', async () => {
  const push = heldTool('push');
  const script = (request) =>
    request.prompt === 'lead'
      ? report(request, ['delegate', { agent: 'w', task: 'w' }])
      : report(request, 'push', 'push');
  const { boot, server } = await durable(script, { subAgents: { w: { description: 'w', tools: [push.tool] } } });
  const first = await boot();
  const drained = first.engine.runTask('lead', job);
  await push.entered;
  const closing = first.runtime.close({ drainMs: 600_000 });
  push.release('sha');
  await closing;
  expect([(await drained).status, push.contexts.length, server.requests.length]).toEqual(['cancelled', 1, 2]);

  expect((await (await boot()).engine.runTask('lead', job)).status).toBe('completed');
  expect(server.requests[2].messages.slice(-2).map(({ content }) => content)).toEqual(['sha', 'sha']);
});

test('background children and steering messages come back with their parent', async () => {
  const slow = heldTool('slow', { replay: 'safe' });
  const replies = [calls(['delegate', { agent: 'w', task: 'w', background: true }]), calls('wait_for_agents'), 'done'];
  const script = (request) =>
    request.messages[0].content === 'w'
      ? report(request, 'slow')
      : replies[request.messages.filter(({ role }) => role === 'assistant').length];
  const { boot, server } = await durable(script, { subAgents: { w: { description: 'w', tools: [slow.tool] } } });
  const first = await boot();
  void first.engine.runTask('lead', job);
  await Promise.all([slow.entered, nextEvent(first.engine, 'tool_start', ({ name }) => name === 'wait_for_agents')]);
  await first.engine.send('be quick');
  await first.runtime.close();

  slow.release('found');
  const { toolResults } = await (await boot()).engine.runTask('lead', job);
  expect(toolResults[1].result).toMatchObject([{ status: 'completed', report: 'found' }]);
  expect(server.requests.at(-1).messages.filter(({ content }) => content === 'be quick')).toHaveLength(1);
});

test('a spent deadline stays spent', async () => {
  const { boot, server } = await durable(never, { stopConditions: [wallClockStop(300)] });
  const first = await boot();
  expect((await first.engine.runTask('go', job)).status).toBe('wall_clock');
  await first.runtime.close();
  const { engine, events } = await boot();
  expect((await engine.runTask('go', job)).status).toBe('wall_clock');
  expect([ofType(events, 'task_progressed'), server.requests.length <= 1]).toEqual([[], true]);
});

test('restart counts survive', async () => {
  const third = latch();
  const options = { retry: { attempts: 1 }, supervision: { maxRestarts: 3, backoffMs: 1, withinMs: 3_600_000 } };
  const { boot, server } = await durable(
    () => (server.requests.length === 3 ? (third.open() ?? never()) : down),
    options,
  );
  const first = await boot();
  void (await first.engine.spawnChild()).runTask('go', job);
  await third.opened;
  await first.runtime.close();

  const { engine, events } = await boot();
  expect((await (await engine.spawnChild()).runTask('go', job)).error.code).toBe('restarts_exhausted');
  expect(ofType(events, 'engine_restarted')).toHaveLength(1);
});

test('a changed prompt or a missing tool is reported before anything acts, and spoils nothing', async () => {
  const slow = heldTool('slow', { replay: 'safe' });
  const { boot, server } = await durable((request) => report(request, 'slow'), { tools: [slow.tool] });
  const first = await boot();
  void first.engine.runTask('go', job);
  await slow.entered;
  await first.runtime.close();

  const second = await boot({ tools: [] });
  await expect(second.engine.runTask('other', job)).rejects.toMatchObject({ code: 'task_changed' });
  await expect(second.engine.runTask('go', job)).rejects.toMatchObject({
    code: 'tool_missing',
    message: expect.stringContaining('slow'),
  });
  expect(server.requests).toHaveLength(1);
  await second.runtime.close();
  slow.release();
  expect((await (await boot()).engine.runTask('go', job)).text).toBe('released');
});

test("a live owner's run is refused, and a dead owner's is taken over at once", async () => {
  const asked = latch();
  const { boot, fanOut } = await durable(() => asked.open() ?? never());
  const owner = fanOut();
  await asked.opened;
  await expect(boot()).rejects.toMatchObject({
    code: 'run_owned',
    message: expect.stringContaining(String(owner.child.pid)),
  });
  owner.child.kill('SIGKILL');
  await owner;
  expect(await (await boot()).engine.usage()).toMatchObject({ estimated: true });
});

test('a continued task that ends before it comes back to a child leaves that child cancelled, not unfinished', async () => {
  const asked = latch();
  const script = ({ prompt }) =>
    prompt === 'lead' ? calls(['delegate', { agent: 'w', task: 'w' }]) : (asked.open() ?? never());
  const { boot } = await durable(script, { subAgents: { w: { description: 'w' } } });
  const first = await boot();
  void first.engine.runTask('lead', job);
  await asked.opened;
  await first.runtime.close();

  const { engine, runtime } = await boot({ stopConditions: [wallClockStop(1)] });
  await engine.runTask('lead', job);
  expect((await runtime.inspect('lead')).nodes.map(({ status }) => status)).toEqual(['wall_clock', 'cancelled']);
});

test('active time reaches the ledger while a call runs, so that a crash cannot give it back', async () => {
  const { boot } = await durable(never, { stopConditions: [wallClockStop(600_000)] });
  const { engine, runtime } = await boot();
  void engine.runTask('go', job);
  const saved = async () => (await runtime.inspect('lead')).nodes[0].tasks[0]?.activeMs ?? 0;
  await expect.poll(saved, { timeout: 30_000 }).toBeGreaterThanOrEqual(900);
});
