import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { connectQueue } from 'rookery';
import { expect, onTestFinished, test } from 'vitest';
import { start, tempDir } from '../support/harness.js';
import { heldTool } from '../support/scripts.js';
import { desk, onBothStores, say } from './support.js';

test('an interrupt or a cancel ends the post before it and not the one after, however far that had come', async () => {
  const { runtime } = await desk(':memory:', { threads: 0 });
  for (const whenBusy of ['interrupt', 'queue']) {
    for (let turns = 0; turns < 16; turns++) {
      const chat = runtime.conversation('support', `${whenBusy}-${turns}`);
      const first = chat.post('ask');
      for (let turn = 0; turn <= turns; turn++) await nextTurn();
      if (whenBusy === 'queue') await chat.cancel();
      const results = [await say(chat, 'two', { whenBusy }), await chat.result((await first).taskId)];
      expect(
        results.map(({ status }) => status),
        chat.id,
      ).toEqual(['completed', 'cancelled']);
    }
  }
});

test('posts, cancels and results take effect in the order of their calls, awaited or not', async () => {
  const { chat } = await desk(':memory:', { threads: 0 });
  const [, first] = await Promise.all([chat.post('one'), chat.result()]);
  expect(first.text).toBe('echo one');
  await Promise.all([chat.post('ask', { taskId: 'before' }), chat.cancel(), chat.post('two', { taskId: 'after' })]);
  expect([(await chat.result('before')).status, (await chat.result('after')).status]).toEqual([
    'cancelled',
    'completed',
  ]);
});

test("a job whose own error has the code closed fails, and is not taken for its runtime's closing", async () => {
  const ledger = join(tempDir(), 'ledger.db');
  const reply = () => Promise.reject(Object.assign(new Error('The ticket is closed.'), { code: 'closed' }));
  await start({ ledger, threads: 0, agents: { reply } });
  const queue = await connectQueue({ ledger });
  onTestFinished(() => queue.close());
  expect(await (await queue.submit('reply')).result).toMatchObject({ status: 'failed', error: { code: 'closed' } });
});

onBothStores((newLedger) => {
  test('work does not wait for a runtime that is full while another has room', async () => {
    const held = heldTool('hold');
    const options = { threads: 0, concurrency: 1, agent: { tools: [held.tool] } };
    const { chat, runtime, again, client } = await desk(await newLedger(), options);
    await chat.post('hold');
    await held.entered;
    const other = runtime.conversation('support', 'bob');
    await other.post('hi');
    const second = await again();
    expect((await other.result()).text).toBe('echo hi');

    // The full one takes work from the queue again once it has room.
    await second.close();
    await other.post('more');
    held.release();
    await other.result();
    expect((await say((await client()).conversation('support', 'cy'), 'far')).text).toBe('echo far');
  });
});
