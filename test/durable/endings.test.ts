// What has been cancelled, overtaken or given up does not act again.
import { expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/ledger/open.js';
import { latch, nextEvent, start } from '../support/harness.js';
import { runProgram } from '../support/node.js';
import { calls, heldTool, never, quickTool } from '../support/scripts.js';
import { durable } from './support.js';

/** A second connection, as the command line and the dashboard have. */
async function canceller(path) {
  const ledger = await openLedger(path, { thread: false });
  onTestFinished(() => ledger.close());
  return (id) => ledger.call('cancel', { id });
}

function counted(name, options = {}) {
  const runs = [];
  return { runs, tool: quickTool(name, () => `receipt ${runs.push(name)}`, options) };
}

const DELEGATE = calls(['delegate', { agent: 'w', task: 'work' }]);
const NO_CREDIT = { error: { status: 429, code: 'insufficient_quota' } };

test.each(['closed', 'paused'])(
  'a child cancelled while its run is %s stays so, and its parent is told',
  async (how) => {
    const deploy = counted('deploy', { needsApproval: true });
    const { boot, ledger, server } = await durable(
      ({ prompt, round, last }) => {
        if (prompt === 'go') return round ? last.content : DELEGATE;
        return how === 'paused' ? NO_CREDIT : calls('deploy');
      },
      { subAgents: { w: { description: 'Works', tools: [deploy.tool] } } },
    );
    const first = await boot();
    const asked = nextEvent(first.engine, 'approval_requested');
    const result = first.engine.runTask('go');
    await (how === 'paused' ? result : asked);
    await first.runtime.close();
    await (await canceller(ledger))('lead/w-s3');

    const { engine, runtime } = await boot();
    expect(JSON.parse((await engine.resume()).text)).toMatchObject({ id: 'w-s3', status: 'cancelled' });
    expect(server.requests.filter(({ prompt }) => prompt === 'work')).toHaveLength(1);
    expect((await runtime.inspect('lead')).approvals.filter(({ status }) => status === 'pending')).toEqual([]);
    expect(deploy.runs).toEqual([]);
  },
);

test.each([
  ['tool call', calls('push')],
  ['final reply', 'done'],
])('a %s that arrives after a cancel counts for nothing, until the task is asked for again', async (_, reply) => {
  const push = counted('push');
  const [asked, cancelled] = [latch(), latch()];
  let again = false;
  const { boot, ledger } = await durable(
    () => (again ? 'done' : (asked.open() ?? cancelled.opened.then(() => reply))),
    { tools: [push.tool] },
  );
  const { engine, runtime } = await boot();
  const result = engine.runTask('go', { taskId: 'go' });
  await asked.opened;
  await (await canceller(ledger))('lead');
  cancelled.open();
  expect([(await result).status, (await runtime.inspect('lead')).nodes[0].status]).toEqual(['cancelled', 'cancelled']);
  again = true;
  expect((await engine.runTask('go', { taskId: 'go' })).status).toBe('completed');
  expect(push.runs).toEqual([]);
});

test('children started after a cancel end at once, until their parent is asked for again', async () => {
  const { boot, ledger, server } = await durable(() => 'done');
  const { engine, runtime } = await boot();
  const next = async () => (await engine.spawnChild()).runTask('part');
  await (await canceller(ledger))('lead');
  expect((await next()).status).toBe('cancelled');
  expect(await next()).toMatchObject({ status: 'cancelled', reason: expect.stringContaining('lead was cancelled') });
  expect(server.requests).toEqual([]);
  await runtime.spawn({ id: 'lead', model: server.model });
  expect((await next()).status).toBe('completed');
});

test('a cancelled batch begins no other step or item, and a rerun goes on', async () => {
  const { ledger } = await durable([]);
  const { runtime } = await start({ ledger, threads: 0 });
  const [wait, acted] = [heldTool('wait'), []];
  const work = async (n, item) => {
    await wait.tool.execute({}, {});
    await item.step('act', () => acted.push(n));
  };
  const statuses = async () =>
    (await runtime.map([1, 2], work, { runId: 'batch', concurrency: 1 })).map(({ status }) => status);
  const first = statuses();
  await wait.entered;
  await (await canceller(ledger))('batch');
  wait.release();
  expect([await first, acted]).toEqual([['cancelled', 'cancelled'], []]);
  expect([await statuses(), acted]).toEqual([
    ['completed', 'completed'],
    [1, 2],
  ]);
});

test.each(['its own', "a child's"])('a new task is told of %s held call, which then never runs', async (whose) => {
  const refund = counted('refund', { needsApproval: true });
  const { boot, server } = await durable(
    ({ prompt, messages }) => {
      if (prompt === 'news?' || messages.some(({ role }) => role === 'tool')) return 'done';
      return prompt === 'go' && whose !== 'its own' ? DELEGATE : calls(['refund', { order: 4711 }]);
    },
    { tools: [refund.tool], subAgents: { w: { description: 'Works', inheritTools: true } } },
  );
  const first = await boot();
  const asked = nextEvent(first.engine, 'approval_requested');
  void first.engine.runTask('go', { taskId: 'go' });
  const { approvalId } = await asked;
  await first.runtime.close();

  const { engine, runtime } = await boot();
  await engine.runTask('news?');
  const { messages } = server.requests.find(({ prompt }) => prompt === 'news?');
  expect(messages.at(-2).content).toContain('refund({"order":4711}): Not run');
  await expect(runtime.approve(approvalId)).rejects.toMatchObject({ code: 'approval_withdrawn' });
  expect((await engine.runTask('go', { taskId: 'go' })).status).toBe('completed');
  expect(refund.runs).toEqual([]);
});

test('a message that a cancelled task never read comes before the next prompt', async () => {
  const asked = latch();
  const { boot, server } = await durable(({ prompt }) => (prompt === 'tidy' ? (asked.open() ?? never()) : 'done'));
  const { engine } = await boot();
  void engine.runTask('tidy');
  await asked.opened;
  await engine.send('delete them too');
  await engine.cancel();
  await engine.send('briefly');
  expect((await engine.runTask('only list them')).messages[0].content).toBe('only list them');
  expect(server.requests[1].messages.map(({ content }) => content)).toEqual([
    'tidy',
    expect.stringMatching(/previous task.*\ndelete them too/),
    'only list them',
    'briefly',
  ]);
});

test.each([
  ['tool', 3, 'given up'],
  ['step', 10, '10 crashes'],
])('a replayed %s that kills its process is given up after %i tries', async (kind, tries, words) => {
  const { ledger, server } = await durable(({ round, last }) => (round ? last.content : calls('load')));
  const input = { ledger, model: kind === 'tool' ? server.model : undefined };
  const run = () => runProgram(new URL('fixtures/fatal-step.js', import.meta.url), input);
  for (let n = 0; n < tries; n++) expect((await run()).signal).toBe('SIGKILL');
  expect(await run()).toMatchObject({ code: 0, stdout: expect.stringContaining(words) });
});
