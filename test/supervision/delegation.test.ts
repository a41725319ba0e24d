import { expect, test } from 'vitest';
import { latch, ofType, setUp } from '../support/harness.js';
import { calls, countdown, heldTool, never } from '../support/scripts.js';

const subAgents = { w: { description: 'Works on anything.', inheritTools: true } };
const delegate = (task, more = {}) => ['delegate', { agent: 'w', task, ...more }];
/** The lead's replies in order; a function among them is called. Children's come from `child`. */
const leading = (replies, child) => (request) => {
  if (request.messages[0].content !== 'lead') return child(request);
  const reply = replies[request.round];
  return typeof reply === 'function' ? reply(request) : reply;
};

test("delegations in one reply run in parallel, and each report carries the child's true status", async () => {
  const together = countdown(3);
  const child = async ({ prompt }) => {
    together.tick();
    await together.opened;
    return { good: 'found it', bad: { error: { status: 401 } }, shy: { refusal: 'No.' } }[prompt];
  };
  const { engine, events, server } = await setUp(
    leading([calls(delegate('good'), delegate('bad'), delegate('shy')), 'done'], child),
    { subAgents },
  );
  const { toolResults } = await engine.runTask('lead');
  expect(toolResults).toMatchObject([
    { isError: false, result: { id: 'w-s3', status: 'completed', report: 'found it' } },
    { isError: true, result: { id: 'w-s4', status: 'failed', reason: expect.any(String) } },
    { result: { status: 'completed', degraded: 'refusal' } },
  ]);
  expect([ofType(events, 'engine_stopped').length, engine.children]).toEqual([3, []]);
  expect(JSON.stringify(server.requests[0].body.tools)).toContain('w: Works on anything.');
});

test('a long report arrives as a preview, and read_report gives the rest', async () => {
  const report = Array.from({ length: 3_000 }, (_, n) => n).join(',');
  const replies = [calls(delegate('long')), calls(['read_report', { id: 'w-s3', offset: 4_000 }]), 'done'];
  const { engine } = await setUp(
    leading(replies, () => report),
    { subAgents },
  );
  const [preview, rest] = (await engine.runTask('lead')).toolResults.map(({ result }) => result);
  expect(preview.more).toContain('read_report with offset 4000');
  expect(preview.report + rest.report).toBe(report);
});

test('a model can inspect, message, wait for and stop its background children, and no other engine', async () => {
  const slow = heldTool('slow');
  const stuck = latch();
  const replies = [
    calls(delegate('steer me', { background: true }), delegate('stuck', { background: true })),
    async () =>
      (await Promise.all([slow.entered, stuck.opened])) &&
      calls(
        ['inspect_agent', { id: 'w-s3' }],
        ['message_agent', { id: 'w-s3', text: 'hurry' }],
        ['wait_for_agents', { timeoutMs: 0 }],
      ),
    () => slow.release() ?? calls(['stop_agent', { id: 'w-s4' }], ['stop_agent', { id: 'own' }], 'wait_for_agents'),
    'done',
  ];
  const child = ({ prompt }) => ({ 'steer me': calls('slow'), hurry: 'hurried' })[prompt] ?? stuck.open() ?? never();
  const { engine } = await setUp(leading(replies, child), { subAgents, tools: [slow.tool] });
  const own = await engine.spawnChild({ id: 'own' });
  const { toolResults } = await engine.runTask('lead');
  expect(toolResults.map(({ result }) => result)).toMatchObject([
    { id: 'w-s3', status: 'running' },
    { id: 'w-s4', status: 'running' },
    { status: 'running', rounds: 1, latestTools: ['slow: begun'] },
    { sent: true },
    [{ status: 'running' }, { status: 'running' }],
    { status: 'cancelled' },
    expect.stringContaining('no agent with the id own'),
    [{ status: 'completed', report: 'hurried' }, { status: 'cancelled' }],
  ]);
  expect(own.state).toBe('idle');
});

const BACKGROUND = calls(delegate('x', { background: true }));
/** As `leading`, but a reminder does not start the lead's replies over. */
const inTurn = (replies, child) => (request) =>
  leading(replies, child)({ ...request, round: request.messages.filter(({ role }) => role === 'assistant').length });

test('a lead that leaves a background child behind is reminded once, and then its outcome says so', async () => {
  const { engine, events } = await setUp(inTurn([BACKGROUND, 'soon', 'done'], never), { subAgents });
  expect(await engine.runTask('lead')).toMatchObject({
    status: 'completed',
    text: 'done',
    outcome: { status: 'degraded', reason: 'unread_agents' },
  });
  expect([engine.children, events.at(-1).type]).toEqual([[], 'turn_complete']);
});

test('a lead that heeds the reminder gets the report', async () => {
  const replies = [BACKGROUND, 'soon', calls('wait_for_agents'), ({ last }) => last.content];
  const { engine } = await setUp(
    inTurn(replies, () => 'found it'),
    { subAgents },
  );
  const { text, outcome, messages } = await engine.runTask('lead');
  expect(messages[4].content).toContain('no report yet from w-s3');
  expect([JSON.parse(text)[0].report, outcome]).toEqual(['found it', { status: 'ok' }]);
});

test('waiting for a working child is no stall, and waiting for one that has ended is', async () => {
  const finish = latch();
  const poll = calls(['wait_for_agents', { timeoutMs: 0 }]);
  const wait = () => finish.open('found it') ?? calls('wait_for_agents');
  const replies = [BACKGROUND, ...Array(8).fill(poll), ...Array(8).fill(wait)];
  const { engine } = await setUp(
    inTurn(replies, () => finish.opened),
    { subAgents },
  );
  expect(await engine.runTask('lead')).toMatchObject({ status: 'stalled', rounds: 1 + 8 + 7 });
});

test.each([
  [2, { report: expect.stringMatching(/^Paid twice\..*Understood\.$/s) }],
  [1, { report: 'Paid twice.', unreadMessages: 'in euros' }],
])(
  'a child with maxRounds %i that is steered as it answers loses neither answer nor message',
  async (maxRounds, report) => {
    const [asked, sent] = [latch(), latch()];
    const replies = [
      BACKGROUND,
      () => asked.opened.then(() => calls(['message_agent', { id: 'w-s3', text: 'in euros' }])),
      () => sent.open('Paid twice.') ?? calls('wait_for_agents'),
      'done',
    ];
    const child = ({ prompt }) => (prompt === 'x' ? (asked.open() ?? sent.opened) : 'Understood.');
    const { engine } = await setUp(inTurn(replies, child), { subAgents: { w: { ...subAgents.w, maxRounds } } });
    expect((await engine.runTask('lead')).toolResults[2].result).toEqual([
      { id: 'w-s3', status: 'completed', ...report },
    ]);
  },
);

test('maxDelegations counts for each task', async () => {
  const script = ({ prompt, round }) =>
    prompt === 'x' || round ? 'ok' : calls(delegate('x'), delegate('x'), delegate('x'));
  const { engine } = await setUp(script, { subAgents }, { limits: { maxDelegations: 2 } });
  for (const prompt of ['one', 'two'])
    expect((await engine.runTask(prompt)).toolResults.map(({ isError }) => isError)).toEqual([false, false, true]);
});

const threeMore = ({ round, last }) => (round ? last.content : calls(delegate('a'), delegate('b'), delegate('c')));

test('a model that always delegates three more is stopped by the depth cap', async () => {
  const { engine, events } = await setUp(threeMore, { subAgents });
  expect((await engine.runTask('go')).text).toMatch(/only 4 levels deep.*Do the task yourself/);
  expect(ofType(events, 'engine_spawned')).toHaveLength(3 + 9 + 27 + 81);
});

test('and, however deep it may go, by the cap on engines', async () => {
  const { engine, events } = await setUp(
    ({ round }) => (round ? 'ok' : threeMore({ round })),
    { subAgents },
    { limits: { maxDepth: 99 } },
  );
  expect((await engine.runTask('go')).status).toBe('completed');
  expect(ofType(events, 'engine_spawned')).toHaveLength(200);
  expect(ofType(events, 'tool_end').find(({ isError }) => isError).result).toMatch(/limit of 200 agents/);
  expect((await engine.spawnChild()).state).toBe('idle');
});

test("a child's gate can be stricter than its parent's, but not looser", async () => {
  const gate = ({ name }) => (name === 'slow' ? { deny: 'the parent says no' } : 'allow');
  const slow = heldTool('slow');
  const child = ({ round, last }) => (round ? last.content : calls('slow'));
  const agents = { w: { ...subAgents.w, gate: () => 'allow' } };
  const { engine } = await setUp(leading([calls(delegate('x')), 'done'], child), {
    subAgents: agents,
    tools: [slow.tool],
    gate,
  });
  expect((await engine.runTask('lead')).toolResults[0].result.report).toContain('the parent says no');
  expect(slow.contexts).toEqual([]);
});

test('a tool that follows a delegation in one reply waits for it', async () => {
  const { engine, events } = await setUp(
    leading([calls(delegate('x'), 'wait_for_agents'), 'done'], () => 'ok'),
    { subAgents },
  );
  await engine.runTask('lead');
  expect(events.filter(({ type }) => type.startsWith('tool_')).map(({ type }) => type)).toEqual([
    'tool_start',
    'tool_end',
    'tool_start',
    'tool_end',
  ]);
});

test('a gate given to a live parent covers the children that it already has', async () => {
  const slow = heldTool('slow');
  const { engine, runtime, server } = await setUp([calls('slow'), 'done']);
  const child = await engine.spawnChild({ tools: [slow.tool] });
  await runtime.spawn({ id: 'lead', model: server.model, gate: () => ({ deny: 'no' }) });
  expect((await child.runTask('go')).toolResults).toMatchObject([{ isError: true }]);
});
