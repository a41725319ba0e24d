import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { tempDir } from '../support/harness.js';
import { desk, eventually, onBothStores, say, travelTo } from './support.js';

const prompts = async (chat) => (await chat.messages()).filter(({ role }) => role === 'user').length;
const isIdle = (runtime) => eventually(async () => (await runtime.conversations())[0].status).toBe('idle');

onBothStores((newLedger) => {
  test('each time posts once among several runtimes, and times missed while none ran post once', async () => {
    travelTo('2030-06-01T06:00:00Z');
    const { chat, runtime, again, ran, client } = await desk(await newLedger(), { threads: 0, leaseMs: 2 ** 30 });
    const schedule = { cron: '0 9 * * *', timeZone: 'Europe/Paris', prompt: 'note', context: 'ann' };
    expect(await chat.schedule('daily', schedule)).toEqual({ nextAt: new Date('2030-06-01T07:00:00Z') });
    const others = await Promise.all([again(), again()]);
    vi.setSystemTime('2030-06-01T07:00:00Z');
    await eventually(() => prompts(chat)).toBe(1);
    expect(await chat.result()).toMatchObject({ taskId: 'daily@2030-06-01T07:00:00.000Z', text: 'got noted' });

    await Promise.all([runtime, ...others].map((each) => each.close()));
    vi.setSystemTime('2030-06-09T12:00:00Z');
    const far = await client();
    const own = far.conversation('support', 'ann');
    await own.schedule('daily', schedule);
    await Promise.all([again(), again()]);
    await isIdle(far);
    expect(ran.map(({ context }) => context)).toEqual(['ann', 'ann']);
    expect((await own.schedule('daily', schedule)).nextAt).toEqual(new Date('2030-06-10T07:00:00Z'));

    expect([await own.unschedule('daily'), await own.unschedule('daily')]).toEqual([true, false]);
    vi.setSystemTime('2030-06-11T12:00:00Z');
    await isIdle(far);
    expect(ran).toHaveLength(2);
  });
});

test.each([
  ['0 9 * * *', '2030-03-09T12:00:00Z', ['2030-03-09T14:00', '2030-03-10T13:00', '2030-03-11T13:00']],
  // 2:30 does not occur on 10 March, so it posts as the clocks jump. 1:30 occurs twice on 3 November.
  ['30 2 * * *', '2030-03-09T00:00:00Z', ['2030-03-09T07:30', '2030-03-10T07:00', '2030-03-11T06:30']],
  ['30 1 * * *', '2030-11-02T00:00:00Z', ['2030-11-02T05:30', '2030-11-03T05:30', '2030-11-04T06:30']],
])('"%s" in New York posts once a day across a change of the clocks', async (cron, from, expected) => {
  travelTo(from);
  const { chat, runtime } = await desk(join(tempDir(), 'ledger.db'), { threads: 0 });
  const times = [];
  for (const _ of expected) {
    const { nextAt } = await chat.schedule('s', { cron, timeZone: 'America/New_York', prompt: 'hi' });
    times.push(nextAt.toISOString().slice(0, 16));
    vi.setSystemTime(nextAt);
    await isIdle(runtime);
  }
  expect([times, await prompts(chat)]).toEqual([expected, 3]);
});

test('a schedule adds one post behind a task that waits, however long it waits', async () => {
  travelTo('2030-01-01T00:00:30Z');
  const { chat, runtime, server } = await desk(':memory:', { threads: 0 });
  const { waits } = await say(chat, 'ask');
  await chat.schedule('often', { cron: '* * * * *', prompt: 'tick' });
  for (const minute of [1, 2, 3]) {
    vi.setSystemTime(`2030-01-01T00:0${minute}:01Z`);
    await eventually(async () => (await runtime.conversations())[0].status).toBe('waiting');
  }
  await runtime.answer(waits[0].id, 1);
  await isIdle(runtime);
  expect(server.requests.map(({ prompt }) => prompt)).toEqual(['ask', 'ask', 'tick']);
});
