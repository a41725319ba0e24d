import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { workspaceTools } from 'rookery';
import { expect, test, vi } from 'vitest';
import { serve, setUp, start, tempDir } from '../support/harness.js';
import { runProgram } from '../support/node.js';
import { calls, quickTool } from '../support/scripts.js';
import { atRest, codeOf, desk, eventually, obedient, onBothStores, say, travelTo, usualTools } from './support.js';

const tokens = ({ inputTokens, outputTokens }) => inputTokens + outputTokens;
const metered = () => ({ text: 'ok', usage: { inputTokens: 20, outputTokens: 280 } });
const small = (server) => ({ ...server.model, maxOutputTokens: 300 });

test('context reaches tools, gates, option functions and children, and never the model', async () => {
  const { tools, ran } = usualTools();
  const gated = [];
  const script = (request) =>
    request.prompt === 'down' && request.round === 0
      ? calls(['delegate', { agent: 'clerk', task: 'note' }])
      : obedient(request);
  const { engine, server } = await setUp(script, {
    systemPrompt: async ({ context }) => `plan ${context.plan}`,
    tools: ({ context }) => (context.plan === 'pro' ? tools : []),
    gate: ({ context }) => gated.push(context.secret) && 'allow',
    subAgents: {
      clerk: { description: 'Acts', inheritTools: true, systemPrompt: ({ context }) => `clerk ${context.plan}` },
    },
  });
  const context = { plan: 'pro', secret: 'hush' };
  const running = engine.runTask('down', { context });
  context.secret = 'changed';
  await running;
  await engine.runResponse('note', { context: { plan: 'free' } });

  expect(server.requests.map(({ system, tools }) => [system, tools.includes('note')])).toEqual([
    ['plan pro', true],
    ['clerk pro', true],
    ['clerk pro', true],
    ['plan pro', true],
    ['plan free', false],
  ]);
  expect([gated, ran.map((call) => call.context)]).toEqual([['hush', 'hush'], [{ plan: 'pro', secret: 'hush' }]]);
  expect(JSON.stringify(server.requests.map(({ body }) => body))).not.toContain('hush');
});

test('a task that is continued with no context has the one that was stored', async () => {
  const ledger = join(tempDir(), 'ledger.db');
  const { tools, ran } = usualTools();
  const options = { tools, systemPrompt: ({ context }) => context, maxRounds: 1 };
  const first = await setUp(obedient, options, { ledger });
  await first.engine.runTask('note', { taskId: 't', context: 'ann', accounts: ['acme'] });
  await first.runtime.close();
  const { engine, server, runtime } = await setUp(obedient, { ...options, maxRounds: 2 }, { ledger });
  const { usage } = await engine.runTask('note', { taskId: 't' });
  expect([server.requests[0].system, ran.length]).toEqual(['ann', 1]);
  expect((await runtime.account('acme')).spent).toEqual(usage);
});

test('an option function that fails ends its task alone, and is called again at each waking', async () => {
  let calledFor = [];
  const systemPrompt = ({ context }) => {
    calledFor = [...calledFor, context];
    return context === 'wrong' ? 7 : context.toUpperCase();
  };
  const { chat, runtime } = await desk(':memory:', { agent: { systemPrompt } });
  expect(await say(chat, 'hi', { context: 'wrong' })).toMatchObject({
    status: 'failed',
    reason: expect.stringMatching(/systemPrompt must be a string/),
  });
  expect((await say(chat, 'hi')).error.code).toBe('hook_failed');
  await runtime.answer((await say(chat, 'ask', { context: 'ann' })).waits[0].id, 1);
  await chat.result();
  expect(calledFor).toEqual(['wrong', undefined, 'ann', 'ann']);
});

test('each context gets its own folder, for workspace tools and for code', async () => {
  const root = tempDir();
  for (const user of ['ann', 'bob']) {
    mkdirSync(join(root, user));
    writeFileSync(join(root, user, 'name.txt'), `I am ${user}`);
  }
  const folder = ({ context }) => join(root, context);
  const script = (request) => {
    if (request.round > 0) return request.last.content;
    return request.tools.length > 0 ? calls(['read_file', { path: 'name.txt' }]) : '```bash\ncat name.txt\n```';
  };
  const { model } = await serve((request) =>
    request.messages.length > 2 && request.tools.length === 0
      ? `Saw ${/I am \w+/.exec(request.prompt)}`
      : script(request),
  );
  const coder = { model, mode: 'code', code: { workspace: folder, sandbox: 'none', guards: false } };
  const { runtime } = await start({ agents: { reader: { model, tools: workspaceTools(folder) }, coder } });
  for (const agent of ['reader', 'coder'])
    for (const user of ['ann', 'bob'])
      expect((await say(runtime.conversation(agent, user), 'Who?', { context: user })).text).toContain(`I am ${user}`);
});

test('an item has its context, and its engines inherit that and its accounts', async () => {
  const { tools, ran } = usualTools();
  const { runtime, server } = await setUp(obedient);
  const [{ output, usage }] = await runtime.map(
    [1],
    async (_, item) => {
      await (await runtime.spawn({ model: server.model, tools })).runTask('note', { accounts: ['team'] });
      return item.context;
    },
    { context: 'ann', accounts: ['acme'] },
  );
  expect([output, ran[0].context]).toEqual(['ann', 'ann']);
  for (const name of ['acme', 'team']) expect(await runtime.account(name)).toEqual({ spent: usage });
});

onBothStores((newLedger) => {
  test('an account is never overspent by runs in two runtimes, and a raise wakes what it paused', async () => {
    const server = await serve(metered);
    const { runtime, again, client } = await desk(await newLedger(), { agent: { model: small(server), tools: [] } });
    const runtimes = [runtime, await again()];
    const far = await client();
    await far.setAccount('acme', { tokens: 2000 });
    const chats = Array.from({ length: 12 }, (_, index) => runtimes[index % 2].conversation('support', `c${index}`));
    const results = await Promise.all(chats.map((chat) => say(chat, 'hi', { accounts: ['acme', 'all'] })));
    const paused = results.filter(({ status }) => status === 'budget_exceeded');

    expect(paused.length).toBeGreaterThanOrEqual(6);
    expect(paused[0].reason).toMatch(/^Account acme has spent \d+ of its budget of 2000 tokens/);
    expect(tokens((await far.account('acme')).spent)).toBe(300 * (12 - paused.length));
    const stuck = chats[results.indexOf(paused[0])];
    expect((await say(stuck, 'behind')).status).toBe('budget_exceeded');

    await far.setAccount('acme', { tokens: 20_000 });
    for (const chat of chats) expect((await chat.result()).status).toBe('completed');
    await runtime.delete(chats[0].id);
    expect(await far.account('acme')).toMatchObject({ budget: { tokens: 20_000 }, spent: { outputTokens: 12 * 280 } });
    expect(await far.account('all')).toEqual({ spent: (await far.account('acme')).spent });
    expect(await codeOf(far.setAccount('acme', { per: 'week' }))).toBe('invalid_option');
  });

  test("one account's calls do not take turns while it has room", async () => {
    let arrived = 0;
    const server = await serve(async () => {
      arrived++;
      await eventually(() => arrived).toBe(5);
      return metered();
    });
    const { runtime } = await start({ ledger: await newLedger() });
    await runtime.setAccount('acme', { tokens: 5000 });
    const engines = await Promise.all([1, 2, 3, 4, 5].map(() => runtime.spawn({ model: small(server) })));
    const results = await Promise.all(engines.map((engine) => engine.runTask('hi', { accounts: ['acme'] })));
    expect(results.map(({ status }) => status)).toEqual(Array(5).fill('completed'));
  });
});

test.each([
  ['day', '2030-01-30T23:00:00Z', '2030-01-31T00:00:01Z'],
  ['month', '2030-12-15T12:00:00Z', '2031-01-01T00:00:01Z'],
])('a new %s wakes what an account had paused', async (per, before, after) => {
  travelTo(before);
  const server = await serve(metered);
  const { chat, runtime } = await desk(':memory:', { threads: 0, agent: { model: small(server), tools: [] } });
  await runtime.setAccount('acme', { tokens: 500, per });
  await say(chat, 'one', { accounts: ['acme'] });
  expect((await say(chat, 'two', { accounts: ['acme'] })).status).toBe('budget_exceeded');
  vi.setSystemTime(after);

  expect((await chat.result()).status).toBe('completed');
  expect(tokens((await runtime.account('acme')).spent)).toBe(300);
  await runtime.setAccount('acme', {});
  expect(tokens((await runtime.account('acme')).spent)).toBe(600);
});

test('a rule for approval that throws, or gives anything but false, asks', async () => {
  const rules = [() => undefined, () => Promise.reject(new Error('down')), async () => false];
  const tools = rules.map((needsApproval, index) => quickTool(`t${index}`, () => 'ran', { needsApproval }));
  const { chat, runtime } = await desk(':memory:', { agent: { tools, toolExecution: 'parallel' } });
  await chat.post('t0+t1+t2');
  expect((await atRest(runtime, chat)).waits.map(({ name }) => name).sort()).toEqual(['t0', 't1']);
});

test('woken work does not run in the async context of the caller who first imported the package', async () => {
  const { model } = await serve([calls('pay'), 'Paid.']);
  const { stdout, stderr } = await runProgram(new URL('fixtures/late-import.js', import.meta.url), { model });
  expect({ stdout, stderr }).toEqual({ stdout: 'empty\n', stderr: '' });
});

test("a runtime with agents leaves no hook that slows the process's promises", async () => {
  expect((await runProgram(new URL('fixtures/untracked.js', import.meta.url))).stdout).toBe('untracked\n');
});
