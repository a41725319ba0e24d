import { setTimeout as sleep } from 'node:timers/promises';
import { wallClockStop } from 'rookery';
import { expect, test } from 'vitest';
import { nextEvent, ofType, setUp, start } from '../support/harness.js';
import { calls, countdown, quickTool } from '../support/scripts.js';
import { durable } from './support.js';

function deployer(options = { needsApproval: true }) {
  const deployed = [];
  return { deployed, tools: [quickTool('deploy', ({ to }) => deployed.push(to) && `to ${to}`, options)] };
}

const deployOnce = ({ round, last }) => (round ? last.content : calls(['deploy', { to: 'prod' }]));

function requests(engine, n) {
  const all = countdown(n);
  const events = [];
  engine.on('approval_requested', (event) => events.push(event) && all.tick());
  return all.opened.then(() => events.sort((a, b) => a.args.to.localeCompare(b.args.to)));
}

test('three parallel approvals, answered in reverse after a restart, one of them twice, run each approved call once', async () => {
  const { deployed, tools } = deployer();
  const script = ({ round }) => (round ? 'done' : calls(...['a', 'b', 'c'].map((to) => ['deploy', { to }])));
  const { boot, ledger, server } = await durable(script, { tools, toolExecution: 'parallel' });
  const first = await boot();
  void first.engine.runTask('go', { taskId: 'job' });
  const [a, b, c] = await requests(first.engine, 3);
  await first.runtime.close();

  const { engine, runtime, events } = await boot();
  const running = engine.runTask('go', { taskId: 'job' });
  expect((await requests(engine, 3)).map(({ approvalId }) => approvalId)).toEqual(
    [a, b, c].map(({ approvalId }) => approvalId),
  );
  const { runtime: elsewhere } = await start({ ledger });
  const ran = nextEvent(engine, 'tool_end');
  await elsewhere.approve(c.approvalId);
  await ran;
  await runtime.approve(c.approvalId);
  await runtime.deny(b.approvalId, 'not on a Friday');
  await expect(elsewhere.approve(b.approvalId)).rejects.toMatchObject({ code: 'already_decided' });
  await runtime.approve(a.approvalId);

  expect((await running).toolResults.map(({ result }) => result)).toEqual([
    'to a',
    expect.stringContaining('not on a Friday'),
    'to c',
  ]);
  expect([deployed, server.requests.length, ofType(events, 'approval_decided').length]).toEqual([['c', 'a'], 2, 3]);
  expect((await runtime.inspect('lead')).approvals.map(({ args, status }) => `${args.to} ${status}`).sort()).toEqual([
    'a approved',
    'b denied',
    'c approved',
  ]);
});

test('a decision made while no process runs the job is found by the next', async () => {
  const { deployed, tools } = deployer();
  const { boot } = await durable(deployOnce, { tools });
  const first = await boot();
  void first.engine.runTask('go', { taskId: 'job' });
  const [{ approvalId }] = await requests(first.engine, 1);
  await first.runtime.close({ drainMs: 600_000 });
  const { engine, runtime } = await boot();
  await runtime.approve(approvalId);
  expect([(await engine.resume()).text, deployed]).toEqual(['to prod', ['prod']]);
});

test("the root's gate holds a delegated child's call, and the wait counts against no one's wall clock", async () => {
  const { tools } = deployer({});
  const script = (request) =>
    request.prompt === 'lead' && !request.round ? calls(['delegate', { agent: 'w', task: 'w' }]) : deployOnce(request);
  const gate = async ({ name, engineId }) => (name === 'deploy' && engineId !== 'lead' ? 'ask' : 'allow');
  const { engine, runtime } = await setUp(
    script,
    { gate, subAgents: { w: { description: 'w', tools } } },
    { threads: 0 },
  );
  await engine.runSingleTurn('warm up', { toolsEnabled: false });
  const running = engine.addStopCondition(wallClockStop(3_000)).runTask('lead');
  const [request] = await requests(engine, 1);
  expect((await runtime.inspect('lead')).nodes.map(({ waitingFor }) => waitingFor)).toEqual(['tool', 'approval']);
  // The passing of time is the very thing under test.
  await sleep(3_100);
  await runtime.approve(request.approvalId);
  expect(await running).toMatchObject({ status: 'completed', toolResults: [{ result: { report: 'to prod' } }] });
});

test.each([
  ['throws', () => Promise.reject(new Error('boom'))],
  ['answers nonsense', () => true],
])('a gate that %s denies', async (_, gate) => {
  const { deployed, tools } = deployer({});
  const { engine } = await setUp(deployOnce, { tools, gate });
  expect([(await engine.runTask('go')).text, deployed]).toEqual([expect.stringContaining('denied'), []]);
});

test('a cancel withdraws a pending approval, which a gate cannot waive', async () => {
  const { deployed, tools } = deployer();
  const { engine, runtime } = await setUp(deployOnce, { tools, gate: () => 'allow' });
  const running = engine.runTask('go');
  const [{ approvalId }] = await requests(engine, 1);
  await engine.cancel();
  expect(await running).toMatchObject({ status: 'cancelled', toolResults: [{ isError: true }] });
  await expect(runtime.approve(approvalId)).rejects.toMatchObject({ code: 'approval_withdrawn' });
  await expect(runtime.approve('ap-nothing')).rejects.toMatchObject({ code: 'not_found' });
  expect(deployed).toEqual([]);
});
