import { tool } from 'rookery';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { latch, ofType, serve, setUp, start } from '../support/harness.js';
import { caller } from '../tools/support.js';

const nestedText = (depth) => `{"v":${'['.repeat(depth - 1)}${']'.repeat(depth - 1)}}`;
const nested = (depth) => JSON.parse(nestedText(depth));
const taking = (parameters, execute: () => unknown = () => 'ran') =>
  tool({ name: 'take', description: '', parameters, execute });

test('very deep arguments are refused, and the calls beside them keep their events and results', async () => {
  const together = latch();
  let arrived = 0;
  const server = await serve(async ({ prompt, round }) => {
    if (++arrived === 5) together.open();
    await together.opened;
    return prompt === 'deep' && round === 0 ? { toolCalls: [{ name: 'take', args: nestedText(4000) }] } : prompt;
  });
  const { runtime } = await start({ threads: 1 });
  const prompts = ['a', 'b', 'deep', 'c', 'd'];
  const runs = await Promise.all(
    prompts.map(async (prompt) => {
      const engine = await runtime.spawn({ model: server.model, tools: [taking({ type: 'object' })] });
      let heard = '';
      engine.on('text_delta', ({ text }) => (heard += text));
      return { ...(await engine.runTask(prompt)), heard };
    }),
  );
  expect(runs.map(({ text, heard }) => [text, heard])).toEqual(prompts.map((prompt) => [prompt, prompt]));
  expect(runs[2].toolResults[0].result).toBe('The arguments for take are nested more than 200 deep.');
});

test('arguments and results may be 200 deep, and no more, whatever their strings hold', async () => {
  const { call } = await caller();
  const open = [taking({ type: 'object' })];
  expect((await call(open, 'take', nestedText(200))).text).toBe('ran');
  expect((await call(open, 'take', { v: `"${'['.repeat(500)}` })).text).toBe('ran');
  expect((await call(open, 'take', nestedText(201))).text).toContain('more than 200 deep');
  expect((await call([taking(undefined, () => nested(200))], 'take')).result).toEqual(nested(200));
  for (const depth of [201, 50_000])
    expect((await call([taking(undefined, () => nested(depth))], 'take')).text).toContain('more than 200 deep');
});

test('what a user hands in is refused by name if it is too deep', async () => {
  const { engine, runtime, server } = await setUp(() => 'ok', {}, { threads: 0 });
  const deep = nested(50_000);
  const history = [
    { role: 'assistant', content: '', providerData: deep },
    { role: 'user', content: 'Go' },
  ];
  const attempts = {
    taskContext: () => engine.runTask('Go', { taskContext: deep }),
    output: () => engine.runTask('Go', { output: deep }),
    providerData: () => engine.turn(history, 'Go'),
    'params.extra': () => runtime.spawn({ model: { ...server.model, params: { extra: deep } } }),
  };
  for (const [name, attempt] of Object.entries(attempts))
    await expect(async () => attempt()).rejects.toThrow(new RegExp(`${name} .*more than 200 deep`));
  expect(server.requests).toEqual([]);
});

test('an output that is too deep gets a repair', async () => {
  const { engine } = await setUp(
    ({ prompt }) => (prompt.includes('200 deep') ? '{"v":1}' : nestedText(4000)),
    {},
    { threads: 0 },
  );
  expect((await engine.runTask('Go', { output: { type: 'object' } })).output).toEqual({ v: 1 });
});

test('a recursive union is checked in one pass, or given up', async () => {
  const { call } = await caller();
  const tree = (leaf, depth = 30) => (depth ? { of: [tree(leaf, depth - 1)], op: 'or' } : leaf);
  const of = { type: 'array', items: { $ref: '#/$defs/node' } };
  const node = {
    anyOf: [
      ...['and', 'or'].map((op) => ({ type: 'object', properties: { of, op: { const: op } } })),
      { type: 'string' },
    ],
  };
  const tagged = [taking({ type: 'object', properties: { of }, $defs: { node } })];
  expect((await call(tagged, 'take', tree('leaf'))).text).toBe('ran');
  expect((await call(tagged, 'take', tree(7))).text).toContain('are invalid: of.0');

  const branch = (op) => z.object({ of: z.array(z.lazy(() => union)), op: z.literal(op) });
  const union = z.union([branch('and'), branch('or'), z.string()]);
  const untagged = [taking(z.object({ of: z.array(union) }))];
  expect((await call(untagged, 'take', tree('leaf', 5))).text).toBe('ran');
  expect((await call(untagged, 'take', tree(7))).isError).toBe(true);
});

test('taskContext is written whole, or refused', async () => {
  const { engine, server } = await setUp(() => 'ok', {}, { threads: 0 });
  await engine.runTask('Go', { taskContext: { tags: new Set(['a']), by: new Map([['b', 1n]]) } });
  expect(JSON.parse(server.requests[0].prompt.split('Context:')[1])).toEqual({ tags: ['a'], by: { b: '1' } });
  await expect(async () => engine.runTask('Go', { taskContext: { file: new Blob(['x']) } })).rejects.toThrow(
    'file is an instance of Blob',
  );
});

test('a copy of the output schema is not taken for the answer', async () => {
  const output = { type: 'object', properties: { faults: { type: 'array' } } };
  const replies = [
    JSON.stringify(output),
    '{"properties":{"faults":["a"]}}',
    `${JSON.stringify(output)} So: {"faults":["b"]}`,
  ];
  const { engine, events } = await setUp(() => replies.shift(), {}, { threads: 0 });
  expect((await engine.runTask('Go', { output })).output).toEqual({ faults: ['b'] });
  expect(ofType(events, 'nudge')).toHaveLength(2);
});

test('a reader of the text gets a blank line between replies', async () => {
  const script = ({ round }) => (round ? '# Two' : { text: 'One.', toolCalls: [{ name: 'take' }] });
  const { engine } = await setUp(script, { tools: [taking(undefined)] }, { threads: 0 });
  let text = '';
  for await (const piece of engine.stream('Go')) text += piece;
  expect(text).toBe('One.\n\n# Two');
});

test('a completed task is refused under other options than it ended with', async () => {
  const server = await serve(({ system }) => (system === 'first' ? { error: { status: 400 } } : 'answer'));
  const { runtime } = await start({ threads: 0 });
  async function ask(systemPrompt, model = {}) {
    const engine = await runtime.spawn({ id: 'lead', model: { ...server.model, ...model }, systemPrompt });
    return engine.runTask('Go', { taskId: 'go' }).finally(() => engine.stop());
  }
  expect((await ask('first')).status).toBe('failed');
  expect((await ask('second')).text).toBe('answer');
  await expect(ask('first')).rejects.toMatchObject({
    code: 'task_changed',
    message: expect.stringContaining('systemPrompt'),
  });
  await expect(ask('second', { name: 'other' })).rejects.toThrow('another model');
  expect((await ask('second', { apiKey: 'new', maxOutputTokens: 9 })).text).toBe('answer');
  expect(server.requests).toHaveLength(2);
});
