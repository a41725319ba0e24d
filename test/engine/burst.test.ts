import { expect, test } from 'vitest';
import { serve, start } from '../support/harness.js';

const MANY = 300;

/** Uses up the time that Rookery allows itself in this turn of the event loop, so that later work has to queue. */
function useUpTurn() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
}

function inOneTurn(begin) {
  return Array.from({ length: MANY }, (_, index) => {
    if (index === 1) useUpTurn();
    return begin(index);
  });
}

test('a burst of spawns is spread over turns of the event loop, in order', async () => {
  const { model } = await serve(() => 'Done');
  const { runtime } = await start();
  const lead = await runtime.spawn({ id: 'lead', model });
  const spawning = inOneTurn((index) => lead.spawnChild({ id: `c${index}` }));
  await new Promise((resolve) => process.nextTick(resolve));
  expect(lead.children.length).toBeLessThan(MANY);
  const ids = (await Promise.all(spawning)).map(({ id }) => id);
  expect(ids).toEqual(Array.from({ length: MANY }, (_, index) => `lead/c${index}`));
  expect(lead.children.map(({ id }) => id)).toEqual(ids);
});

test('a call that waits its turn in a burst can be steered or cancelled at once', async () => {
  const server = await serve(({ messages }) => messages.map(({ content }) => content).join(' + '));
  const { runtime } = await start();
  const engines = await Promise.all(Array.from({ length: MANY }, () => runtime.spawn({ model: server.model })));
  const running = inOneTurn((index) => engines[index].runTask(`job ${index}`));
  await Promise.all([engines.at(-2).send('and this'), engines.at(-1).cancel()]);
  const results = await Promise.all(running);
  expect(results.pop().status).toBe('cancelled');
  expect(results.pop().text).toBe(`job ${MANY - 2} + and this`);
  expect(results.map(({ text }) => text)).toEqual(results.map((_, index) => `job ${index}`));
  expect(server.requests).toHaveLength(MANY - 1);
});
