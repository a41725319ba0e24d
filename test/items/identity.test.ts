import OpenAI from 'openai';
import { instrument } from 'rookery';
import { expect, test } from 'vitest';
import { latch, start } from '../support/harness.js';
import { never, runOne } from './support.js';

class Open {
  #name;
  constructor(name) {
    this.#name = name;
  }
  get name() {
    return this.#name;
  }
}

class Closed {
  kind = 'closed';
  #name = 'ann';
  greet() {
    return this.#name;
  }
}

test.each([
  ['a File', (name) => new File([name], 'same.txt')],
  ['a nested Blob', (name) => ({ parts: [new Blob([name])] })],
  ['URLSearchParams', (name) => new URLSearchParams({ name })],
  ['Headers', (name) => new Headers({ name })],
  ['an error', (name) => new Error(name)],
  ['an inherited private field', (name) => new (class extends Open {})(name)],
])('%s is compared by its content', async (_, make) => {
  const { runtime } = await start({ threads: 0 });
  const ask = async (name, answer) => (await runtime.map([make(name)], () => answer, { runId: 'job' }))[0];
  await ask('ann', 'first');
  expect((await ask('ann', 'second')).output).toBe('first');
  expect((await ask('bob', 'third')).error.code).toBe('task_changed');
});

test('an input whose content is hidden is refused where a rerun is expected', async () => {
  const { runtime } = await start({ threads: 0 });
  const inputs = [new Closed(), { read: () => 'ann' }, new WeakMap()];
  const named = await runtime.map(inputs, () => 'ran', { runId: 'job' });
  expect(named.map(({ error }) => error.code)).toEqual(Array(3).fill('invalid_input'));
  expect(named[0].error.message).toContain('#name of Closed');
  expect((await runtime.map(inputs, () => 'ran')).map(({ output }) => output)).toEqual(Array(3).fill('ran'));
  expect((await runtime.agent('once', () => 'ran')(new Closed())).output).toBe('ran');
});

test("branches that share a label and change places do not get each other's values", async () => {
  const { runtime } = await start({ threads: 0 });
  async function run(order, stop?: AbortController) {
    const turns = { a: latch(), b: latch() };
    const fn = async (item) => {
      for (const name of order) setImmediate(turns[name].open);
      const values = await Promise.all(
        ['a', 'b'].map(async (name) => {
          await turns[name].opened;
          return item.step('read', () => name);
        }),
      );
      stop?.abort();
      return stop ? never() : values;
    };
    return runOne(runtime, fn, { signal: stop?.signal });
  }
  await run('ab', new AbortController());
  expect((await run('ba')).error).toMatchObject({
    code: 'replay_diverged',
    message: expect.stringContaining('"read"'),
  });
  expect((await run('ab')).output).toEqual(['a', 'b']);
});

test('a call whose cost cannot be counted is refused under a budget, and otherwise marked unpriced', async () => {
  const { runtime } = await start({ threads: 0 });
  const paths = [];
  const fetch = async (url) => {
    if (!String(url).startsWith('data:')) paths.push(new URL(url).pathname);
    return Response.json({ data: [] });
  };
  const client = instrument(new OpenAI({ baseURL: 'http://127.0.0.1/v1', apiKey: 'test', fetch }));
  const draw = async () => (await client.images.generate({ prompt: 'a rook' })) && 'drawn';
  const hear = () => client.audio.transcriptions.create({ model: 'whisper-1', file: new File(['x'], 'x.wav') });
  const moderate = async () => (await client.moderations.create({ input: 'a rook' })) && 'passed';
  const results = await runtime.map([draw, hear, moderate], (call) => call(), { budget: { usd: 5 } });
  expect(results.map(({ error, output }) => error?.code ?? output)).toEqual([
    'unbounded_call',
    'unbounded_call',
    'passed',
  ]);
  expect(await runOne(runtime, draw)).toMatchObject({
    output: 'drawn',
    outcome: { status: 'ok' },
    usage: { unpriced: true },
  });
  expect(paths).toEqual(['/v1/moderations', '/v1/images/generations']);
});
