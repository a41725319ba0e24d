import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { serve, setUp, tempDir } from '../support/harness.js';
import { calls, heldTool } from '../support/scripts.js';
import { codeOf, desk, obedient, onBothStores, say, until } from './support.js';

const said = async (chat) => (await chat.messages()).map(({ content }) => content);
const bytesOf = (ledger) =>
  [ledger, `${ledger}-wal`]
    .filter(existsSync)
    .map((file) => readFileSync(file, 'latin1'))
    .join('');

onBothStores((newLedger) => {
  test('a fork has the history before a task, runs no tool again, starts with no spend, and outlives its source', async () => {
    const { chat, runtime, ran, server } = await desk(await newLedger());
    await say(chat, 'note 1', { taskId: 'one', context: 'ann' });
    await say(chat, 'two', { taskId: 'two' });
    await say(chat, 'note+ask 3');
    const [early, whole] = [await chat.fork('early', { before: 'two' }), await chat.fork('whole')];
    expect([await codeOf(chat.fork('early')), await codeOf(chat.fork('x', { before: 'nine' }))]).toEqual([
      'run_conflict',
      'not_found',
    ]);
    await runtime.delete(chat.id);

    expect([await said(chat), await runtime.waits(), await codeOf(runtime.inspect(chat.id))]).toEqual([
      [],
      [],
      'not_found',
    ]);
    expect(await early.usage()).toMatchObject({ inputTokens: 0, outputTokens: 0 });
    expect(await early.result()).toMatchObject({ taskId: 'one', text: 'got noted' });
    const { usage } = await say(early, 'other', { taskId: 'two' });
    expect(await said(early)).toEqual(['note 1', '', 'noted', 'got noted', 'other', 'echo other']);
    expect(await early.usage()).toEqual(usage);
    expect((await say(whole, 'on')).text).toBe('echo on');
    expect(server.requests.at(-1).messages.at(-2).content).toMatch(/interrupted after these calls.*note.*noted.*ask/s);
    expect(ran.map(({ name }) => name)).toEqual(['note', 'note', 'ask']);
    expect(await said(await whole.fork('again', { before: 'one' }))).toEqual([]);
  });

  test('a rewind takes tasks out of the history, keeps their spend, and frees their ids', async () => {
    const { chat, server } = await desk(await newLedger());
    for (const prompt of ['one', 'two', 'pay']) await say(chat, prompt, { taskId: prompt });
    await chat.post('unrun', { taskId: 'unrun' });
    expect(await codeOf(chat.rewind({ before: 'two' }))).toBe('conversation_busy');
    await chat.cancel();
    const spent = await chat.usage();
    await chat.rewind({ before: 'two' });

    expect([await said(chat), await chat.usage(), (await chat.result()).taskId]).toEqual([
      ['one', 'echo one'],
      spent,
      'one',
    ]);
    const events = chat.events();
    expect(await say(chat, 'edited', { taskId: 'two' })).toMatchObject({ text: 'echo edited', rounds: 1 });
    expect(server.requests.at(-1).messages.map(({ content }) => content)).toEqual(['one', 'echo one', 'edited']);
    expect((await until(events))[0]).toMatchObject({ type: 'task_started', taskId: 'two' });
    expect(await said(await chat.fork('copy'))).toEqual(await said(chat));
    await chat.rewind({ before: 'one' });
    expect((await say(chat, 'afresh', { taskId: 'unrun' })).messages).toHaveLength(2);
    expect(await said(chat)).toEqual(['afresh', 'echo afresh']);
  });

  test('deleting a conversation that another runtime is running stops it, and its address starts afresh', async () => {
    const held = heldTool('hold');
    const { chat, client } = await desk(await newLedger(), { agent: { tools: [held.tool] } });
    await chat.post('hold');
    const { signal } = await held.entered;
    await (await client()).delete(chat.id);
    await say(chat, 'new');
    expect([signal.aborted, await said(chat)]).toEqual([true, ['new', 'echo new']]);
  });
});

test('forks and rewinds keep only the summaries that stand for what they keep', async () => {
  const server = await serve(({ prompt, messages }) =>
    /^t\d/.test(prompt) ? 'x'.repeat(600) : `Summary of ${JSON.stringify(messages).match(/t\d+\b/g)}`,
  );
  const { chat } = await desk(':memory:', { agent: { model: { ...server.model, contextWindow: 1500 }, tools: [] } });
  for (let n = 0; n < 24; n++) await say(chat, `t${n}`, { taskId: `t${n}` });
  const fork = await chat.fork('fork', { before: 't15' });
  await chat.rewind({ before: 't15' });
  for (const each of [fork, chat]) {
    await say(each, 't99');
    const sent = JSON.stringify(server.requests.at(-1).messages);
    expect(sent).toContain('Summary of');
    expect(new Set(sent.match(/t\d+\b/g))).toEqual(new Set([...Array.from({ length: 15 }, (_, n) => `t${n}`), 't99']));
  }
});

test('a fork keeps the rounds of children that shared the conversation', async () => {
  const script = (request) =>
    request.prompt === 'go' && request.round === 0 ? calls(['delegate', { agent: 'peer', task: 'part' }]) : 'ok';
  const subAgents = { peer: { description: 'Shares', sharedConversation: true } };
  const { chat } = await desk(':memory:', { script, agent: { subAgents } });
  await say(chat, 'go');
  const fork = await chat.fork('copy');
  expect(await said(fork)).toEqual(await said(chat));
  expect(await said(fork)).toContain('part');
  expect((await say(fork, 'go')).status).toBe('completed');
});

test("a deleted conversation's text is gone from the file and its log, while other runtimes have it open", async () => {
  const ledger = join(tempDir(), 'ledger.db');
  const { runtime, client } = await desk(ledger);
  await client();
  const sizes = fc.sample(fc.integer({ min: 1, max: 700 }), { seed: 1, numRuns: 360 });
  const chats = Array.from({ length: 60 }, (_, index) => runtime.conversation('support', `c${index}`));
  await Promise.all(
    chats.map(async (chat, index) => {
      for (const verb of ['plain', 'ask', 'note']) {
        const secret = () => `secret${index}x `.repeat(Math.ceil(sizes.pop() ** 2 / 700));
        const { waits } = await say(chat, `${verb} ${secret()}`, { context: secret() });
        if (waits[0]) await runtime.answer(waits[0].id, `secret${index}x`);
        await chat.result();
      }
    }),
  );
  const found = () => new Set([...bytesOf(ledger).matchAll(/secret(\d+)x/g)].map(([, index]) => Number(index)));
  expect(found().size).toBe(60);
  await runtime.delete(chats[0].id);
  expect(found().has(0)).toBe(false);
  await Promise.all(chats.slice(1, 40).map((chat) => runtime.delete(chat.id)));
  expect(found()).toEqual(new Set([...chats.keys()].slice(40)));
  expect((await say(chats[59], 'on')).text).toBe('echo on');
});

test('any run can be deleted, and a call in progress ends as cancelled', async () => {
  const held = heldTool('hold');
  const { engine, runtime } = await setUp(obedient, { tools: [held.tool] });
  const result = engine.runTask('hold');
  await held.entered;
  await runtime.delete('lead');
  expect([(await result).status, await runtime.runs(), await codeOf(runtime.delete('lead'))]).toEqual([
    'cancelled',
    [],
    'not_found',
  ]);
});

test('a cut is refused at a post that steered another task, and takes back a post that is still to come', async () => {
  const { chat, runtime } = await desk(':memory:');
  const { waits } = await say(chat, 'ask', { taskId: 'first' });
  await chat.post('secret', { taskId: 'aside', whenBusy: 'steer' });
  await runtime.answer(waits[0].id, 1);
  await chat.result();
  await expect(chat.fork('copy', { before: 'aside' })).rejects.toThrow('steered the task first');
  await expect(chat.rewind({ before: 'aside' })).rejects.toThrow('steered the task first');

  await chat.post('later', { taskId: 'later', at: new Date(Date.now() + 86_400_000) });
  await chat.rewind({ before: 'later' });
  expect((await chat.result()).taskId).toBe('aside');
});
