import { AsyncLocalStorage } from 'node:async_hooks';
import { connectQueue } from 'rookery';
import { expect, onTestFinished, test } from 'vitest';
import { latch, serve, start } from '../support/harness.js';
import { heldTool, quickTool } from '../support/scripts.js';
import { codeOf, desk, eventually, obedient, onBothStores, say } from './support.js';

const said = (messages) => messages.map(({ content }) => content);

onBothStores((newLedger) => {
  test('posts from any runtime are answered once each and in order, with the history before them', async () => {
    const { chat, client, server, runtime } = await desk(await newLedger());
    const far = (await client()).conversation('support', 'ann');
    await Promise.all(['a', 'b', 'c'].map((prompt) => chat.post(prompt, { taskId: prompt })));
    await far.post('b', { taskId: 'b' });
    const last = await say(far, 'd');

    expect(last).toMatchObject({
      status: 'completed',
      text: 'echo d',
      waits: [],
      rounds: 1,
      outcome: { status: 'ok' },
    });
    expect(said(await far.messages())).toEqual(['a', 'echo a', 'b', 'echo b', 'c', 'echo c', 'd', 'echo d']);
    expect(server.requests.map(({ messages }) => messages.length)).toEqual([1, 3, 5, 7]);
    expect((await chat.result('b')).text).toBe('echo b');
    expect((await chat.result()).taskId).toBe(last.taskId);
    const results = await Promise.all(['a', 'b', 'c', last.taskId].map((id) => chat.result(id)));
    expect((await chat.usage()).inputTokens).toBe(results.reduce((sum, { usage }) => sum + usage.inputTokens, 0));
    expect(await runtime.conversations()).toMatchObject([{ id: 'support:ann', agent: 'support', status: 'idle' }]);
    expect(await runtime.runs()).toMatchObject([{ id: 'support:ann', status: 'completed', live: false }]);
  });

  test('a busy conversation refuses, is steered or is interrupted, as the post asks', async () => {
    const held = heldTool('hold');
    const { chat, server } = await desk(await newLedger(), { agent: { tools: [held.tool] } });
    await chat.post('hold', { taskId: 'first' });
    await held.entered;
    expect(await codeOf(chat.post('no', { whenBusy: 'refuse' }))).toBe('conversation_busy');
    await chat.post('by the way', { taskId: 'aside', whenBusy: 'steer' });
    await chat.post('for another', { taskId: 'other', whenBusy: 'steer', context: 'bob' });
    held.release();

    expect(await chat.result('aside')).toMatchObject({ taskId: 'aside', text: 'echo by the way', rounds: 2 });
    expect((await chat.result('first')).text).toBe('echo by the way');
    expect(await chat.result('other')).toMatchObject({ text: 'echo for another', rounds: 1 });
    expect(server.requests).toHaveLength(3);
    expect((await say(chat, 'idle now', { whenBusy: 'refuse' })).status).toBe('completed');
  });

  test('an interrupt ends the task in progress or its wait, and a steer that was never read gets a task', async () => {
    const held = heldTool('hold');
    const { chat, tools, again, runtime, server } = await desk(await newLedger());
    await runtime.close();
    const next = await again({ tools: [...tools, held.tool] });
    const own = next.conversation('support', 'ann');
    await own.post('hold', { taskId: 'running' });
    const { signal } = await held.entered;
    await own.post('unread', { taskId: 'steer', whenBusy: 'steer' });
    await own.post('pay', { taskId: 'waiting', whenBusy: 'interrupt' });
    const { waits } = await own.result('waiting');

    expect(signal.aborted).toBe(true);
    expect((await own.result('running')).status).toBe('cancelled');
    expect((await own.result('steer')).text).toBe('echo unread');
    expect((await say(own, 'never mind', { whenBusy: 'interrupt' })).text).toBe('echo never mind');
    expect((await own.result('waiting')).status).toBe('cancelled');
    expect(await codeOf(next.approve(waits[0].id))).toBe('approval_withdrawn');
    expect(JSON.stringify(server.requests.at(-1).messages)).toContain('Not run');
    expect(await codeOf(chat.post('closed'))).toBe('closed');
  });

  test('a cancel from another runtime ends what runs and what is queued, and the next post is answered', async () => {
    const held = heldTool('hold');
    const { chat, client } = await desk(await newLedger(), { agent: { tools: [held.tool] } });
    const far = (await client()).conversation('support', 'ann');
    await far.cancel();
    for (const prompt of ['hold', 'queued']) await chat.post(prompt, { taskId: prompt });
    await held.entered;
    await far.cancel();
    await far.post('next');

    expect((await far.result()).text).toBe('echo next');
    expect((await far.result('hold')).status).toBe('cancelled');
    expect(await far.result('queued')).toMatchObject({ status: 'cancelled', messages: [{ content: 'queued' }] });
    expect(said(await far.messages())).not.toContain('queued');
  });

  test('a task that a closing runtime leaves is continued by another, which repeats nothing', async () => {
    const held = heldTool('hold');
    const { chat, runtime, again, server } = await desk(await newLedger(), { agent: { tools: [held.tool] } });
    await chat.post('hold');
    await held.entered;
    const other = (await again()).conversation('support', 'ann');
    const closing = runtime.close({ drainMs: 30_000 });
    held.release('kept');
    await closing;

    expect((await other.result()).text).toBe('got kept');
    expect([held.contexts.length, server.requests.length]).toEqual([1, 2]);
  });

  test('no more tasks run at once than the concurrency, and a backlog that falls due together is worked off', async () => {
    let [running, most] = [0, 0];
    const script = async (request) => {
      most = Math.max(most, ++running);
      await new Promise(setImmediate);
      running--;
      return obedient(request);
    };
    const { runtime } = await desk(await newLedger(), { script, concurrency: 3 });
    const chats = Array.from({ length: 30 }, (_, index) => runtime.conversation('support', `c${index}`));
    const at = new Date(Date.now() + 300);
    await Promise.all(chats.map((chat) => chat.post('later', { at })));
    const results = await Promise.all(chats.map((chat) => chat.result()));

    expect(new Set(results.map(({ text }) => text))).toEqual(new Set(['echo later']));
    expect(Date.now()).toBeGreaterThanOrEqual(at.getTime());
    expect(most).toBeLessThanOrEqual(3);
    expect(await runtime.conversations({ agent: 'support', limit: 10, offset: 25 })).toHaveLength(5);
  });

  test('a post for later lets those after it go first', async () => {
    const { chat } = await desk(await newLedger());
    await chat.post('tomorrow', { at: new Date(Date.now() + 86_400_000) });
    await say(chat, 'now');
    expect(said(await chat.messages())).toEqual(['now', 'echo now']);
  });

  test('bad input is refused at the call, and nothing is stored', async () => {
    const { runtime, chat, server } = await desk(await newLedger());
    await (await runtime.spawn({ id: 'support:taken', model: server.model })).stop();
    const refusals = [
      [() => runtime.conversation('suport', 'x').post('hi'), 'unknown_agent', /Did you mean support/],
      [() => runtime.conversation('support', 'x'.repeat(201)), 'invalid_option', /1 to 200 characters/],
      [() => runtime.conversation('support', 'a/b'), 'invalid_option', /no slash/],
      [() => runtime.conversation('support', 'taken').post('hi'), 'run_conflict', /tree of engines/],
      [() => chat.post('hi', { context: 'x'.repeat(65_536) }), 'invalid_option', /limit is 65536/],
      [() => chat.post('hi', { context: { at: new Date() } }), 'invalid_option', /\.at is an instance of Date/],
      [() => chat.post('hi', { at: new Date('never') }), 'invalid_option', /valid Date/],
      [() => chat.post('hi', { whenbusy: 'steer' }), 'invalid_option', /Did you mean whenBusy/],
      [
        () => chat.schedule('s', { cron: '61 * * * *', prompt: 'hi' }),
        'invalid_option',
        /"61 \* \* \* \*" cannot be read/,
      ],
      [() => chat.schedule('s', { cron: '0 0 30 2 *', prompt: 'hi' }), 'invalid_option', /no future time/],
      [() => chat.schedule('s', { cron: '* * * * *', timeZone: 'Mars/Base', prompt: 'hi' }), 'invalid_option', /Mars/],
      [() => runtime.answer('wait-1-1-abc', 1), 'not_found', /no wait/],
      [() => chat.result(), 'not_found', /no post/],
      [() => chat.events({ after: 'nonsense' }), 'invalid_option', /cursor/],
      [() => chat.fork('copy'), 'not_found', /support:ann/],
    ];
    for (const [act, code, message] of refusals)
      await expect((async () => act())()).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
    expect(await runtime.conversations()).toEqual([]);

    await say(chat, 'pay', { taskId: 'one' });
    expect(await codeOf(chat.post('other', { taskId: 'one' }))).toBe('task_changed');
    expect(await codeOf(runtime.spawn({ id: 'support:ann', model: server.model }))).toBe('run_conflict');
    await Promise.all(Array.from({ length: 999 }, () => chat.post('more')));
    expect(await codeOf(chat.post('too many', { taskId: 'over' }))).toBe('inbox_full');
    expect(await codeOf(chat.result('over'))).toBe('not_found');
  });

  test('a conversation that no process serves says so, and goes on when one does', async () => {
    const ledger = await newLedger();
    const { runtime, again } = await desk(ledger);
    await runtime.close();
    const { runtime: client, logs } = await start({ ledger, threads: 0 });
    const chat = client.conversation('support', 'ann');
    await chat.post('anyone?');

    expect(logs).toContainEqual(expect.objectContaining({ level: 'warn', agent: 'support' }));
    expect(await Promise.all([codeOf(chat.result()), codeOf(chat.events().next())])).toEqual([
      'agent_not_served',
      'agent_not_served',
    ]);
    await again();
    expect((await chat.result()).text).toBe('echo anyone?');
  });

  test("a post's task runs in the poster's async context, and a woken one in none", async () => {
    const storage = new AsyncLocalStorage();
    const seen = [];
    const look = quickTool('look', () => seen.push(storage.getStore()), {
      needsApproval: (_, { context }) => context === 'ask',
    });
    const { runtime, chat } = await storage.run('creator', async () =>
      desk(await newLedger(), { agent: { tools: [look] } }),
    );
    await storage.run('ann', () => say(chat, 'look'));
    const { waits } = await storage.run('bob', () => say(chat, 'look', { context: 'ask' }));
    await storage.run('queued', () => chat.post('look'));
    await storage.run('approver', () => runtime.approve(waits[0].id));
    await chat.result();
    expect(seen).toEqual(['ann', undefined, undefined]);
  });

  test('a runtime with agents runs submitted jobs too, and an item leaves it while all its branches wait', async () => {
    const ledger = await newLedger();
    const trail = [];
    async function order(input, item) {
      trail.push('start');
      try {
        const [answer] = await Promise.all([item.wait('confirm', { data: input }), item.sleep('cool', 400)]);
        return [answer, item.context, await item.wait('late', { timeoutMs: 1 }).catch(({ code }) => code)];
      } finally {
        trail.push('finally');
      }
    }
    const server = await serve([]);
    const { runtime } = await start({ ledger, threads: 0, agents: { order, support: { model: server.model } } });
    const queue = await connectQueue({ ledger });
    onTestFinished(() => queue.close());
    const job = await queue.submit('order', { sku: 7 }, { context: { user: 'ann' } });
    await eventually(() => queue.waits({ runId: job.runId })).toMatchObject([
      { kind: 'answer', name: 'confirm', data: { sku: 7 } },
    ]);
    await eventually(async () => (await runtime.runs())[0]).toMatchObject({ status: 'suspended', live: false });
    expect(trail).not.toContain('finally');
    await queue.answer((await queue.waits())[0].id, 'yes');

    expect(await job.result).toMatchObject({ status: 'completed', output: ['yes', { user: 'ann' }, 'wait_timeout'] });
    expect(trail.filter((each) => each === 'start').length).toBeGreaterThan(1);
    expect(trail.filter((each) => each === 'finally')).toHaveLength(1);
    expect(await codeOf(runtime.conversation('order', 'x').post('hi'))).toBe('unknown_agent');
  });
});

test("an agent's output schema and images apply to its posts", async () => {
  const output = { type: 'object', properties: { n: { type: 'number' } } };
  const { chat, server } = await desk(':memory:', { script: ['{"n":1}'], agent: { output } });
  const image =
    'data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';
  expect((await say(chat, 'count', { images: [image] })).output).toEqual({ n: 1 });
  expect(server.requests[0].last.content).toContainEqual({ type: 'image_url', image_url: { url: image } });
});

test('a named agent in code mode must name its workspace', async () => {
  const model = { name: 'm', baseURL: 'http://127.0.0.1:9/v1' };
  for (const coder of [
    { model, mode: 'code' },
    { model, subAgents: { sub: { description: 'd', mode: 'code' } } },
  ])
    await expect(start({ agents: { coder } })).rejects.toThrow(/code mode, so it needs code.workspace/);
});

test('a result that is awaited when the runtime closes rejects', async () => {
  const reached = latch();
  const { chat, runtime } = await desk(':memory:', { script: () => reached.open() ?? { stall: true } });
  await chat.post('hi');
  const code = codeOf(chat.result());
  await reached.opened;
  await runtime.close();
  expect(await code).toBe('closed');
});
