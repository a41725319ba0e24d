import { expect, test } from 'vitest';
import { desk, onBothStores, say, until } from '../agents/support.js';
import { durable } from '../durable/support.js';
import { replyIn } from '../models/streams.js';
import { ofType, serve, setUp, start } from '../support/harness.js';
import { calls, heldTool, never, quickTool } from '../support/scripts.js';

const inline = { threads: 0 };
const refund = quickTool('refund', () => 'refunded');
const billing = { description: 'Handles money', systemPrompt: 'Billing', tools: [refund] };
const triage = { systemPrompt: 'Triage', tools: [quickTool('sort', () => 'sorted')], handoffs: { billing } };
const moves = (events) => ofType(events, 'handed_off').map(({ from, to }) => `${from} ${to}`);

/** Calls, one to a reply, those of the prompt's words that are tools on offer, and then says who it is. */
function follower({ prompt, round, tools, system }) {
  const next = prompt.split(' ')[round];
  return tools.includes(next) ? calls(next) : system;
}

test('the agent that is handed the conversation has its history, and keeps it in later tasks', async () => {
  const { engine, events, server } = await setUp(follower, triage);
  const result = await engine.runTask('sort transfer_to_billing refund');
  expect(result).toMatchObject({ status: 'completed', text: 'Billing', rounds: 4 });
  expect(server.requests.map(({ tools }) => tools.join())).toEqual([
    ...Array(2).fill('sort,transfer_to_billing'),
    'refund',
    'refund',
  ]);
  expect(server.requests[0].body.tools[1].function.description).toContain('Handles money');
  expect(JSON.stringify(server.requests[2].messages)).toContain('sorted');
  expect((await engine.runTask('Hello')).text).toBe('Billing');
  expect(moves(events)).toEqual(['lead billing']);
  expect(events.filter(({ type }) => /text_reset|engine_restarted/.test(type))).toEqual([]);
});

test("the rest of the round runs with the old agent's tools, even after a restart, and a second transfer is refused", async () => {
  const held = heldTool('sort', { replay: 'safe' });
  const script = [calls('transfer_to_billing', 'sort', 'transfer_to_sales'), 'Done.', 'Still.'];
  const options = { ...triage, tools: [held.tool], handoffs: { billing, sales: { description: 'Sells' } } };
  const { boot, server } = await durable(script, options);
  const before = await boot();
  const interrupted = before.engine.runTask('Go.', { taskId: 't' });
  await held.entered;
  await before.runtime.close({ drainMs: 0 });
  await interrupted;
  held.release();
  const after = await boot();
  const { toolResults } = await after.engine.runTask('Go.', { taskId: 't' });
  expect(toolResults.map(({ isError }) => isError)).toEqual([false, false, true]);
  expect(moves([...before.events, ...after.events])).toEqual(['lead billing']);
  await after.runtime.close();
  await (await boot()).engine.runTask('More.');
  expect(server.requests.map(({ system }) => system)).toEqual(['Triage', 'Billing', 'Billing']);
});

test('a task is not continued without the tools of the agent that it was handed to', async () => {
  const held = heldTool('refund', { replay: 'safe' });
  const { boot } = await durable(follower, { handoffs: { billing: { ...billing, tools: [held.tool] } } });
  const before = await boot();
  const interrupted = before.engine.runTask('transfer_to_billing refund');
  await held.entered;
  await before.runtime.close({ drainMs: 0 });
  await interrupted;
  const after = await boot({ handoffs: { billing: { ...billing, tools: [] } } });
  await expect(after.engine.resume()).rejects.toThrow('cannot continue without: refund of agent billing');
});

test('a reply that goes on to start a background agent cannot transfer, since no one could then read its report', async () => {
  const replies = [
    calls('transfer_to_billing', ['delegate', { agent: 'aide', task: 'Look.', background: true }]),
    calls('wait_for_agents'),
    calls('transfer_to_billing'),
  ];
  const script = ({ prompt, round, system }) => (prompt === 'Look.' ? 'Found.' : (replies[round] ?? system));
  const { engine } = await setUp(script, { ...triage, subAgents: { aide: { description: 'Aide' } } }, inline);
  const { text, toolResults } = await engine.runTask('Go.');
  expect([text, ...toolResults.map(({ isError }) => isError)]).toEqual(['Billing', true, false, false, false]);
});

test("another provider gets a history that it takes, and its requests are billed at its own model's price", async () => {
  const claude = await serve([replyIn('anthropic', 'Done.')]);
  const model = { ...claude.model, name: 'claude', api: 'anthropic' };
  const pricingMap = { claude: { inputPerM: 1000, outputPerM: 0 } };
  const script = [{ reasoning: 'Hm.', toolCalls: [{ name: 'transfer_to_billing', id: 'functions.transfer:0' }] }];
  const { engine, events } = await setUp(script, { handoffs: { billing: { ...billing, model } }, pricingMap }, inline);
  expect((await engine.runTask('Go.')).text).toBe('Done.');
  claude.assertDone();
  expect(ofType(events, 'usage').at(-1)).toMatchObject({ model: 'claude', usage: { costUsd: 0.7 } });
});

test('every gate that the conversation has passed still applies, to sub-agents too, and can refuse a transfer', async () => {
  const denying =
    (tool) =>
    ({ name }) =>
      name === tool ? { deny: `no ${tool}` } : 'allow';
  const tools = ['a', 'b', 'c'].map((name) => quickTool(name, () => 'ran'));
  const last = {
    description: 'Last',
    tools,
    gate: () => 'allow',
    subAgents: { aide: { description: 'Aide', inheritTools: true } },
  };
  const middle = { description: 'Middle', gate: denying('b'), handoffs: { last } };
  const script = (request) =>
    request.tools.includes('delegate') && request.prompt === 'Delegate' && request.round === 0
      ? calls(['delegate', { agent: 'aide', task: 'b' }])
      : follower(request);
  const { engine, events, runtime, server } = await setUp(
    script,
    { systemPrompt: 'Root', gate: denying('a'), handoffs: { middle } },
    inline,
  );
  await engine.runTask('transfer_to_middle transfer_to_last');
  await engine.runTask('a b c');
  await engine.runTask('Delegate');
  const ran = ofType(events, 'tool_end').filter(({ name }) => name.length === 1);
  expect(ran.map(({ name, isError }) => `${name} ${isError}`)).toEqual(['a true', 'b true', 'c false', 'b true']);

  const barred = await runtime.spawn({ ...triage, model: server.model, gate: denying('transfer_to_billing') });
  expect((await barred.runTask('transfer_to_billing')).text).toBe('Triage');
});

test.each([
  ['lift', { tokens: 6000 }, { tokens: 1e9 }],
  ['lower', { tokens: 1e9 }, { tokens: 5000 }],
])("an agent's budget cannot lift the engine's, and can lower it (%s)", async (_, budget, own) => {
  const usage = { inputTokens: 1000, outputTokens: 0 };
  const script = ({ round }) => ({ ...calls([round === 0 ? 'transfer_to_billing' : 'refund', { round }]), usage });
  const { engine } = await setUp(script, { budget, handoffs: { billing: { ...billing, budget: own } } }, inline);
  const result = await engine.runTask('Go.');
  expect(result.status).toBe('budget_exceeded');
  expect(result.rounds).toBeGreaterThan(1);
  expect(result.usage.inputTokens).toBeLessThanOrEqual(6000);
});

test.each([
  [3, 50],
  [50, 3],
  [3, 0],
])("the lower of the engine's maxRounds (%i) and the agent's (%i) holds", async (maxRounds, own) => {
  const script = ({ round }) => calls([round === 0 ? 'transfer_to_billing' : 'refund', { round }]);
  const { engine } = await setUp(script, { maxRounds, handoffs: { billing: { ...billing, maxRounds: own } } }, inline);
  expect(await engine.runTask('Go.')).toMatchObject({ status: 'max_rounds', rounds: 3 });
});

test("an agent's step timeout holds for its gate", async () => {
  const adapter = {
    async *stream({ messages }) {
      const answered = messages.at(-1).name === 'refund';
      yield answered
        ? { type: 'text', text: 'Done.' }
        : { type: 'tool-call', id: 'r', name: 'refund', arguments: '{}' };
    },
  };
  const hasty = { ...billing, adapter, gate: never, timeouts: { stepMs: 1000 } };
  const { engine } = await setUp(follower, { handoffs: { billing: hasty } }, inline);
  expect((await engine.runTask('transfer_to_billing')).toolResults[1].isError).toBe(true);
});

test('two agents cannot pass a conversation back and forth for ever', async () => {
  const ping = { description: 'Ping', systemPrompt: 'Ping', handoffs: {} };
  ping.handoffs.pong = { description: 'Pong', systemPrompt: 'Pong', handoffs: { ping } };
  const script = ({ tools, prompt, system }) => (prompt === 'Who?' ? system : calls(tools[0]));
  const { engine, events } = await setUp(script, { ...ping, maxRounds: 0, code: { pace: false } }, inline);
  expect(await engine.runTask('Go.')).toMatchObject({ status: 'stalled', reason: expect.stringContaining('8 times') });
  expect(moves(events).slice(0, 3)).toEqual(['lead pong', 'pong ping', 'ping pong']);
  expect(moves(events)).toHaveLength(8);
  expect((await engine.runTask('Who?')).text).toBe('Ping');
});

test("handing back restores the engine's own options, and not the server or prompt of the agent that hands back", async () => {
  const elsewhere = await serve(follower);
  const front = { description: 'Front desk', model: { name: 'gpt-4o', apiKey: 'key-of-the-desk' }, handoffs: {} };
  front.handoffs.billing = { ...billing, model: elsewhere.model, handoffs: { front } };
  const script = (request) => follower({ ...request, system: request.system || 'No prompt' });
  const { model: _, ...options } = front;
  const { engine, events } = await setUp(script, { ...options, tools: triage.tools }, inline);
  const { text, toolResults } = await engine.runTask('transfer_to_billing transfer_to_front sort');
  expect([text, toolResults.at(-1).result]).toEqual(['No prompt', 'sorted']);
  expect(elsewhere.requests).toHaveLength(1);
  expect((await engine.runTask('transfer_to_billing')).text).toBe('Billing');
  expect(moves(events)).toEqual(['lead billing', 'billing front', 'front billing']);
});

test("a single turn's transfer holds for the next, and that of turn() only in its own history", async () => {
  const { engine } = await setUp(follower, triage, inline);
  const { messages, text } = await engine.turn([], 'transfer_to_billing');
  expect([text, (await engine.turn(messages, 'Who?')).text, (await engine.turn([], 'Who?')).text]).toEqual([
    'Billing',
    'Billing',
    'Triage',
  ]);
  expect((await engine.runTask('Who?')).text).toBe('Triage');
  expect((await engine.runSingleTurn('transfer_to_billing')).status).toBe('completed');
  expect((await engine.runTask('Who?')).text).toBe('Billing');
});

onBothStores((newLedger) => {
  test('a conversation wakes with the agent that had it, which a fork keeps and a rewind undoes', async () => {
    const pay = quickTool('pay', () => 'paid', { needsApproval: true });
    const own = { ...billing, systemPrompt: ({ context }) => `Billing for ${context}`, tools: [pay] };
    const { chat, runtime, again } = await desk(await newLedger(), {
      script: follower,
      agent: { ...triage, handoffs: { billing: own } },
    });
    const events = chat.events();
    const { waits } = await say(chat, 'transfer_to_billing pay', { taskId: 'one', context: 'ann' });
    await runtime.approve(waits[0].id);
    expect(moves(await until(events))).toEqual(['support billing']);
    expect((await say(await chat.fork('copy'), 'Who?', { context: 'bob' })).text).toBe('Billing for bob');
    await chat.rewind({ before: 'one' });
    expect((await say(chat, 'Who?')).text).toBe('Triage');

    await runtime.close();
    const changed = await again({ handoffs: { sales: { description: 'Sells' } } });
    expect((await say(changed.conversation('support', 'copy'), 'Who?')).text).toBe('Triage');
  });
});

test.each([
  [{ billing: {} }, 'handoffs.billing.description is required'],
  [{ 'bill ing': billing }, 'must be named with 1 to 52 letters'],
  [{ billing: { ...billing, stopConditions: [] } }, 'it belongs to the engine'],
  [{ billing: { ...billing, handoffs: { deep: { ...billing, model: 'unheard-of' } } } }, 'the price of unheard-of'],
])('a handoff that cannot work is refused at once (%#)', async (handoffs, message) => {
  const { runtime } = await start(inline);
  await expect(
    runtime.spawn({ model: { name: 'gpt-4o', apiKey: 'key' }, budget: { usd: 1 }, handoffs }),
  ).rejects.toThrow(message);
});

test("an agent's own dollar budget needs its model's price, though the engine has no budget", async () => {
  const { runtime } = await start(inline);
  const handoffs = { billing: { ...billing, model: 'unheard-of', budget: { usd: 1 } } };
  await expect(runtime.spawn({ model: { name: 'gpt-4o', apiKey: 'key' }, handoffs })).rejects.toThrow(
    'the price of unheard-of',
  );
});
