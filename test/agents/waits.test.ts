import { sleep, toolsFrom, waitFor, wallClockStop } from 'rookery';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { latch, nextEvent, ofType, setUp, start, tempDir } from '../support/harness.js';
import { calls, heldTool, never, quickTool } from '../support/scripts.js';
import { atRest, codeOf, desk, eventually, obedient, onBothStores, say, travelTo, usualTools } from './support.js';

const delegate = (agent, task, more = {}) => ['delegate', { agent, task, ...more }];

/** The lead and the manager each pass a prompt such as `pay 1|ask 2` down in parts. The clerks do what it says. */
function chain(request) {
  const { system, round, prompt } = request;
  if (system === 'clerk' || round > 0) return obedient(request);
  const parts = system === 'lead' ? prompt.split('||') : prompt.split('|');
  return calls(...parts.map((part) => delegate(system === 'lead' ? 'manager' : 'clerk', part)));
}

function hierarchy(tools, events) {
  const clerk = { description: 'Acts', systemPrompt: 'clerk', tools };
  const manager = { description: 'Manages', systemPrompt: 'manager', subAgents: { clerk } };
  return { systemPrompt: 'lead', tools: [], subAgents: { manager }, broadcast: (event) => events.push(event) };
}

onBothStores((newLedger) => {
  test('a waiting conversation has no owner, and another runtime goes on after the answer', async () => {
    const { chat, runtime, again, ran, client } = await desk(await newLedger());
    await chat.post('ask+pay now', { context: { user: 'ann' } });
    const waiting = await atRest(runtime, chat);
    const asked = { kind: 'answer', name: 'ask', engineId: 'support:ann', args: { text: 'ask+pay now' } };

    expect(waiting).toMatchObject({ status: 'waiting', waits: [{ ...asked, data: { question: 'ask+pay now' } }] });
    expect(await runtime.runs()).toMatchObject([{ status: 'suspended', live: false, pendingApprovals: 0 }]);
    expect(await runtime.conversations()).toMatchObject([{ status: 'waiting' }]);
    await runtime.close();
    const far = await client();
    const own = far.conversation('support', 'ann');
    const [{ id }] = waiting.waits;
    await far.answer(id, { ok: true });
    await far.answer(id, { ok: true });
    expect(await codeOf(far.answer(id, 'else'))).toBe('already_decided');
    expect(await own.waits()).toEqual([]);

    await again();
    const { waits } = await own.result();
    expect(waits).toMatchObject([{ kind: 'approval', name: 'pay' }]);
    expect(await codeOf(far.answer(waits[0].id, true))).toBe('invalid_answer');
    await far.approve(waits[0].id, { args: { text: 'less' } });
    const result = await own.result();

    expect(result.text).toBe('got {"ok":true} and [The approver changed the arguments to {"text":"less"}]\npaid');
    expect(result.toolResults).toMatchObject([{ result: { ok: true } }, { args: { text: 'less' }, result: 'paid' }]);
    expect(ran).toEqual([
      { name: 'ask', args: { text: 'ask+pay now' }, context: { user: 'ann' } },
      { name: 'pay', args: { text: 'less' }, context: { user: 'ann' } },
    ]);
  });

  test('a tree parks when its grandchildren wait, and an answer brings back only the engines above that one', async () => {
    const events = [];
    const { tools, ran } = usualTools();
    const { chat, runtime } = await desk(await newLedger(), { script: chain, agent: hierarchy(tools, events) });
    await chat.post('pay 1|ask 2||ask 3|note 4', { context: 'ann' });
    const { waits } = await atRest(runtime, chat);
    const by = (text) => waits.find(({ args }) => args.text === text);
    expect(waits).toHaveLength(3);
    expect((await runtime.runs())[0].live).toBe(false);

    events.length = 0;
    await runtime.answer(by('ask 2').id, 'two');
    expect((await atRest(runtime, chat)).waits).toEqual(waits.filter((wait) => wait !== by('ask 2')));
    const { engineId } = by('ask 2');
    expect(ofType(events, 'engine_spawned').map((event) => event.engineId)).toEqual([
      'support:ann',
      engineId.replace(/\/[^/]+$/, ''),
      engineId,
    ]);

    await Promise.all([runtime.approve(by('pay 1').id), runtime.answer(by('ask 3').id, 'three')]);
    const result = await chat.result();
    expect(result.text).toMatch(/got paid.*got two.*got three.*got noted/s);
    expect(result.usage).toEqual(await chat.usage());
    expect(ran.map(({ args, context }) => `${args.text} ${context}`).sort()).toEqual([
      'ask 2 ann',
      'ask 3 ann',
      'note 4 ann',
      'pay 1 ann',
    ]);
  });

  test('while part of a tree still works, an answer is acted on at once, and a parked child is roused', async () => {
    const held = heldTool('hold', { needsApproval: true });
    const { tools } = usualTools();
    const events = [];
    const { chat, runtime, client } = await desk(await newLedger(), {
      script: chain,
      agent: hierarchy([...tools, held.tool], events),
    });
    await chat.post('hold||ask+pay 2');
    const { waits } = await atRest(runtime, chat);
    await runtime.approve(waits.find(({ name }) => name === 'hold').id);
    await held.entered;
    const far = await client();
    await far.answer(waits.find(({ name }) => name === 'ask').id, 'two');
    const next = await chat.result();
    expect(next.waits).toMatchObject([{ name: 'pay' }]);
    await far.deny(next.waits[0].id, 'no');
    await eventually(() => ofType(events, 'turn_complete').length).toBe(2);
    held.release();
    expect((await chat.result()).text).toMatch(/got released.*got two and Not run/s);
  });

  test("a parked grandchild's sleep ends on time while another part of its tree works", async () => {
    const held = heldTool('hold', { needsApproval: true });
    const events = [];
    const agent = hierarchy([...usualTools().tools, held.tool], events);
    const { chat, runtime } = await desk(await newLedger(), { script: chain, agent });
    await chat.post('hold||nap 3000');
    const { waits } = await atRest(runtime, chat);
    await runtime.approve(waits.find(({ name }) => name === 'hold').id);
    await held.entered;
    await eventually(() => ofType(events, 'turn_complete').length).toBe(2);
    held.release();
    expect((await chat.result()).text).toMatch(/got released.*got Slept until/s);
  });

  test('sleeps and timeouts fire after a restart', async () => {
    const impatient = quickTool('impatient', () => waitFor({ timeoutMs: 60_000 }));
    const { tools, ran } = usualTools();
    const agent = { tools: [...tools, impatient], toolExecution: 'parallel' };
    const { chat, runtime, again } = await desk(await newLedger(), { agent, threads: 0 });
    await chat.post('nap+impatient 60000');
    const { waits } = await atRest(runtime, chat);
    expect(waits.map(({ kind }) => kind).sort()).toEqual(['answer', 'sleep']);
    await runtime.close();
    travelTo(Date.now() + 60_000);
    const [next] = await Promise.all([again(), again()]);
    const own = next.conversation('support', 'ann');

    await eventually(async () => (await own.result()).text).toMatch(/^got Slept until .* and The wait timed out/);
    expect(ran).toHaveLength(1);
    expect(await codeOf(next.answer(waits.find(({ kind }) => kind === 'answer').id, 1))).toBe('already_decided');
  });

  test('an answer that comes before the tool returns is kept if it fits, and outlives the process', async () => {
    const entered = latch();
    const hook = quickTool('hook', async ({ text }, { waitId }) => {
      await runtime.answer(waitId, text === 'hook bad' ? 'text' : 7);
      if (text === 'hook die') await (entered.open() ?? never());
      return waitFor({ schema: z.number() });
    });
    const { chat, runtime, again } = await desk(await newLedger(), { agent: { tools: [hook] } });
    expect((await say(chat, 'hook good')).text).toBe('got 7');

    const { waits } = await say(chat, 'hook bad');
    await expect(runtime.answer(waits[0].id, '8')).rejects.toMatchObject({
      code: 'invalid_answer',
      message: expect.stringMatching(/number/),
    });
    expect(await chat.waits()).toEqual(waits);
    await runtime.answer(waits[0].id, 8);
    expect((await chat.result()).text).toBe('got 8');

    await chat.post('hook die');
    await entered.opened;
    await runtime.close();
    const events = [];
    const next = await again({ broadcast: (event) => events.push(event) });
    expect((await next.conversation('support', 'ann').result()).text).toBe('got 7');
    expect(ofType(events, 'wait_started')).toMatchObject([{ wait: { args: { text: 'hook die' } } }]);
  });

  test('the model is told when the tool or the sub-agent that it waits in has gone', async () => {
    const { tools } = usualTools();
    const subAgents = { clerk: { description: 'Acts', systemPrompt: 'clerk', tools } };
    const script = (request) =>
      request.prompt === 'all' && request.round === 0
        ? calls(['ask', { text: 'a' }], ['pay', { text: 'b' }], delegate('clerk', 'ask c'))
        : obedient(request);
    const { chat, runtime, again } = await desk(await newLedger(), {
      script,
      agent: { subAgents, toolExecution: 'parallel' },
    });
    await chat.post('all');
    const { waits } = await atRest(runtime, chat);
    expect(waits).toHaveLength(3);
    await runtime.close();
    const next = await again({ tools: [], subAgents: undefined, systemPrompt: 'new' });
    await next.answer(waits.find(({ args }) => args.text === 'a').id, 'forty');
    const own = next.conversation('support', 'ann');

    const { status, toolResults } = await atRest(next, own);
    expect(status).toBe('completed');
    expect(toolResults.map(({ result }) => result)).toEqual([
      expect.stringMatching(/no tool named ask any more.*forty/),
      expect.stringMatching(/no tool named pay/),
      expect.stringMatching(/no tool named delegate any more/),
    ]);
    expect(await own.waits()).toEqual([]);
    expect((await say(own, 'on')).text).toBe('echo on');
  });
});

test('a background child that waits parks its tree, and can be steered and stopped while parked', async () => {
  const { tools } = usualTools();
  const lead = [
    calls(delegate('clerk', 'ask 1', { background: true }), delegate('clerk', 'ask 2', { background: true })),
    calls(['ask', { text: 'own' }]),
    calls(['message_agent', { id: 'clerk-s3', text: 'hurry' }], ['stop_agent', { id: 'clerk-s4' }], 'wait_for_agents'),
    'Done.',
  ];
  const script = (request) => (request.system === 'clerk' ? obedient(request) : lead[request.round]);
  const subAgents = { clerk: { description: 'Acts', systemPrompt: 'clerk', tools } };
  const { chat, runtime } = await desk(':memory:', { script, agent: { subAgents } });
  await chat.post('go');
  const { waits } = await atRest(runtime, chat);
  expect(waits).toHaveLength(3);
  await runtime.answer(waits.find(({ args }) => args.text === 'own').id, 'yes');
  const rest = await atRest(runtime, chat);
  expect(rest.waits).toMatchObject([{ args: { text: 'ask 1' } }]);
  expect((await runtime.runs())[0].live).toBe(false);
  await runtime.answer(rest.waits[0].id, 'one');

  const { text, toolResults } = await chat.result();
  expect(text).toBe('Done.');
  expect(toolResults.at(-1).result).toMatchObject([
    { status: 'completed', report: 'echo hurry' },
    { status: 'cancelled' },
  ]);
});

test("a tool that awaits a child of its own keeps the tree in the process, and that child's wait is shown", async () => {
  const { tools } = usualTools();
  let runs = 0;
  const boss = quickTool('boss', async (_, { spawnChild }) => {
    runs++;
    return (await (await spawnChild({ tools })).runTask('ask 1')).text;
  });
  const { chat, runtime } = await desk(':memory:', { agent: { tools: [boss] } });
  const { waits } = await say(chat, 'boss');
  expect((await runtime.runs())[0].live).toBe(true);
  await runtime.answer(waits[0].id, 'one');
  expect([(await chat.result()).text, runs]).toEqual(['got got one', 1]);
});

test('under spawn a wait keeps the call pending, stops its clock, and holds back the later calls', async () => {
  const { tools, ran } = usualTools();
  const { engine, runtime, events } = await setUp(obedient, {
    tools,
    stopConditions: [wallClockStop(3000)],
    timeouts: { stepMs: 3000 },
  });
  const result = engine.runTask('ask+nap+note 3200');
  const { wait } = await nextEvent(engine, 'wait_started');
  expect(await runtime.waits()).toEqual([wait]);
  expect(ran).toHaveLength(1);
  await runtime.answer(wait.id, 'so');

  expect((await result).text).toMatch(/^got so and Slept until .* and noted$/);
  expect(ofType(events, 'wait_ended').map(({ id }) => id)).toEqual(
    ofType(events, 'wait_started').map((event) => event.wait.id),
  );
});

test('a cancel under spawn withdraws the wait', async () => {
  const { engine, runtime, events } = await setUp(obedient, { tools: usualTools().tools });
  const result = engine.runTask('ask');
  const { wait } = await nextEvent(engine, 'wait_started');
  await engine.cancel();
  expect(await result).toMatchObject({ status: 'cancelled', toolResults: [{ isError: true }] });
  expect(ofType(events, 'wait_ended')).toMatchObject([{ id: wait.id }]);
  expect(await codeOf(runtime.answer(wait.id, 1))).toBe('wait_withdrawn');
});

test.each(['thread', 'process'])(
  'a tool in a %s gets the context, decides on approval, and waits',
  async (isolation) => {
    const tools = await toolsFrom(new URL('./fixtures/tools.js', import.meta.url), { isolation });
    const { chat, runtime } = await desk(':memory:', { agent: { tools } });
    const [wait] = (await say(chat, 'confirm', { context: { user: 'ann', trusted: true } })).waits;
    expect(wait).toMatchObject({ kind: 'answer', data: { user: 'ann', waitId: wait.id } });
    await runtime.answer(wait.id, 'fine');
    expect((await chat.result()).text).toBe('got fine');
    expect((await say(chat, 'confirm', { context: { user: 'bob' } })).waits).toMatchObject([{ kind: 'approval' }]);
  },
);

test('edited arguments are checked by the schema and by the gates, and get their defaults', async () => {
  const parameters = z.object({ usd: z.number(), currency: z.string().default('EUR') });
  const ran = [];
  const pay = quickTool('pay', (args) => ran.push(args), { parameters, needsApproval: true });
  const gate = ({ args }) => (args.usd > 100 ? { deny: 'too much' } : 'allow');
  const script = ({ round }) => (round === 0 ? calls(['pay', { usd: 5 }]) : 'Done.');
  const { chat, runtime } = await desk(':memory:', { script, agent: { tools: [pay], gate } });
  const [first] = (await say(chat, 'one')).waits;
  expect(first.args).toEqual({ usd: 5, currency: 'EUR' });
  expect(await codeOf(runtime.approve(first.id, { args: { usd: 'ten' } }))).toBe('invalid_answer');
  await runtime.approve(first.id, { args: { usd: 10 } });
  expect(await codeOf(runtime.approve(first.id))).toBe('already_decided');
  await chat.result();
  await runtime.approve((await say(chat, 'two')).waits[0].id, { args: { usd: 500 } });

  expect((await chat.result()).toolResults).toMatchObject([
    { isError: true, result: expect.stringMatching(/too much/) },
  ]);
  expect(ran).toEqual([{ usd: 10, currency: 'EUR' }]);
});

test('a denial stands though the tool no longer needs approval when it wakes, and ids differ from ledger to ledger', async () => {
  const ids = [];
  for (const _ of [1, 2]) {
    let asks = true;
    const pay = quickTool('pay', () => 'paid', { needsApproval: () => asks });
    const { chat, runtime } = await desk(':memory:', { agent: { tools: [pay] } });
    const { waits } = await say(chat, 'pay');
    ids.push(waits[0].id);
    asks = false;
    await runtime.deny(waits[0].id);
    expect((await chat.result()).text).toMatch(/denied/);
  }
  expect(ids[0]).not.toBe(ids[1]);
});

test('a wait that is misused is an error that the model reads', async () => {
  const tools = [
    quickTool('nested', () => ({ later: waitFor() })),
    quickTool('both', () => sleep({ ms: 1, until: new Date() })),
    quickTool('odd', () => waitFor({ data: () => {} })),
  ];
  const { engine } = await setUp(obedient, { tools });
  expect((await engine.runTask('nested+both+odd')).text).toMatch(
    /must return by itself.*either ms or until.*is a function/s,
  );
});

test("an item's wait is found again by a rerun, and its answer is replayed", async () => {
  const ledger = `${tempDir()}/ledger.db`;
  const run = (runtime, broadcast?) =>
    runtime.agent('ask', (_, item) => item.wait('ok', { schema: z.boolean() }), { broadcast, timeouts: { stepMs: 1 } })(
      1,
      { id: 'a' },
    );
  const opened = latch();
  const { runtime } = await start({ ledger, threads: 0 });
  const first = run(runtime, ({ type, wait }) => type === 'wait_started' && opened.open(wait));
  const wait = await opened.opened;
  await runtime.close({ drainMs: 30_000 });
  expect((await first).status).toBe('cancelled');

  const { runtime: next } = await start({ ledger, threads: 0 });
  const second = run(next);
  await next.answer(wait.id, false);
  expect(await second).toMatchObject({ status: 'completed', output: false, outcome: { status: 'ok' } });
});
