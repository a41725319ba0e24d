import { setTimeout as timer } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { latch } from '../support/harness.js';
import { interruptedOnce } from './support.js';

// The timer stands for an SDK's. It is set before the replay's own and is shorter, so it fires first under any load.
test.each(['before', 'after'])(
  'a branch that lags %s its first step on a replay keeps its own values',
  async (when) => {
    let isReplay = false;
    const saving = latch();
    const { second } = await interruptedOnce(async (item, interrupt) => {
      const branch = async (name, ready?) => {
        const lag = (now) => isReplay && name === 'a' && now === when && timer(10);
        await lag('before');
        await item.step(`fetch ${name}`, async () => (await ready) ?? name);
        await lag('after');
        saving.open();
        return item.step('save', () => name);
      };
      const saved = await Promise.all([branch('a'), branch('b', saving.opened)]);
      isReplay = true;
      await interrupt();
      return saved;
    });
    expect(second.output).toEqual(['a', 'b']);
  },
);

test('a replay goes on past steps that the code no longer asks for', async () => {
  let labels = ['a', 'b', 'c', 'd', 'e'];
  const ran = [];
  const { second } = await interruptedOnce(async (item, interrupt) => {
    const counts = [];
    for (const label of labels) counts.push(await item.step(label, () => ran.push(label)));
    labels = ['b', 'd', 'f'];
    await interrupt();
    return counts;
  });
  expect(second.output).toEqual([2, 4, 6]);
});
