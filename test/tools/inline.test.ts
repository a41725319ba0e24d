import { once } from 'node:events';
import { ToolRegistry, tool } from 'rookery';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { latch } from '../support/harness.js';
import { caller } from './support.js';

const define = (options) => tool({ name: 'it', description: 'A tool', execute: (args) => args, ...options });

describe('a definition', () => {
  test.each([
    [{ timeout: 5 }, 'tool.timeout is not an option. Did you mean timeoutMs?'],
    [{ name: 'get weather' }, 'tool.name must be 1 to 64 letters'],
    [{ name: 'x'.repeat(65) }, 'tool.name must be 1 to 64 letters'],
    [{ execute: undefined }, 'tool.execute is required'],
    [{ timeoutMs: 2 ** 31 }, 'tool.timeoutMs must be a number of milliseconds'],
    [{ replay: true }, 'tool.replay must be one of'],
    [{ parameters: z.string() }, 'tool.parameters must describe an object'],
    [{ parameters: { id: z.string() } }, 'wrap its fields in z.object'],
    [{ parameters: { type: 'dict' } }, 'tool.parameters.type must be one of'],
    [{ parameters: z.object({ at: z.date() }) }, 'tool.parameters cannot be written as JSON Schema'],
  ])('is refused by name when an option is wrong (%#)', (options, message) => {
    expect(() => define(options)).toThrow(message);
  });

  test('reaches the model as the JSON Schema of its input', async () => {
    const { call, server } = await caller();
    const parameters = z.object({ id: z.string().describe('The id'), page: z.number().default(1) });
    await call([define({ parameters }), define({ name: 'bare' })], 'bare');
    expect(server.requests[0].body.tools.map((each) => each.function.parameters)).toEqual([
      {
        type: 'object',
        properties: { id: { type: 'string', description: 'The id' }, page: { type: 'number', default: 1 } },
        required: ['id'],
      },
      { type: 'object', properties: {} },
    ]);
  });

  test('joins a registry unless its name is taken, and then its companions stay out too', () => {
    const [a, b] = [define({ name: 'a' }), define({ name: 'b' })];
    const registry = new ToolRegistry([a]);
    expect(() => registry.register(b, define({ name: 'a' }))).toThrow('A tool named a is already registered');
    expect(registry.has('b')).toBe(false);
    expect(registry.register(b).get('b')).toBe(b);
    expect([registry.unregister('a'), registry.unregister('a')]).toEqual([true, false]);
    expect([registry.list(), [...registry]]).toEqual([[b], [b]]);
  });
});

describe('arguments', () => {
  const plain = Object.freeze({
    type: 'object',
    properties: { id: { type: 'string' }, tags: { type: 'array', items: { type: 'string' } } },
    required: ['id'],
    additionalProperties: false,
  });

  test('that are wrong go back to the model with the place and the fault, and nothing runs', async () => {
    const { call } = await caller();
    let runs = 0;
    const execute = () => runs++;
    const tools = [
      define({ name: 'zod', parameters: z.object({ tags: z.array(z.string()) }), execute }),
      define({ name: 'plain', parameters: plain, execute }),
    ];
    for (const [name, args, text] of [
      ['zod', '{"tags": [', /^The arguments for zod are not valid JSON/],
      ['zod', '[1]', /must be a JSON object/],
      ['zod', { tags: ['a', 2] }, /invalid: tags\.1: .*expected string/],
      ['zod', { tags: Array(500).fill(0) }, /tags\.9: [^;]*; and 490 more$/],
      ['plain', {}, /required property "id"/],
      ['plain', { id: 'a', tags: ['a', 2] }, /invalid: tags\.1: [^;]*Expected "string"$/],
      ['plain', { id: 'a', 'né/e': 1 }, /invalid: né\/e: Not allowed here$/],
    ]) {
      expect(await call(tools, name, args)).toMatchObject({ isError: true, text: expect.stringMatching(text) });
    }
    expect(runs).toBe(0);
  });

  test('get their defaults and transforms, and may be left empty', async () => {
    const { call } = await caller();
    const parameters = z.object({
      tags: z
        .string()
        .transform(async (text) => new Set(text.split(',')))
        .prefault('x'),
    });
    const tools = [define({ parameters, execute: ({ tags }) => tags.size })];
    expect((await call(tools, 'it', { tags: 'a,b,a' })).result).toBe(2);
    expect((await call(tools, 'it', '')).result).toBe(1);
    expect((await call(tools, 'it', 'null')).result).toBe(1);
  });
});

describe('a result', () => {
  test('of any kind reaches the model as something it can read', async () => {
    const { call } = await caller();
    for (const [value, text] of [
      ['"as it is"', '"as it is"'],
      [undefined, 'null'],
      [{ big: 2n ** 64n, ratio: Number.NaN }, '{"big":"18446744073709551616","ratio":"NaN"}'],
      [new Map([['a', new Set([1])]]), '{"a":[1]}'],
      [new Map([[1, new Date(0)]]), '[[1,"1970-01-01T00:00:00.000Z"]]'],
      [[Buffer.from('é'), Uint8Array.of(255, 0), Float32Array.of(0.5)], '["é","[2 bytes of binary data]",[0.5]]'],
      [{ keys: new Map().keys(), none: {} }, '{"keys":"[object Map Iterator]","none":{}}'],
      [{ last: new RangeError('far') }, '{"last":{"name":"RangeError","message":"far"}}'],
    ]) {
      expect(await call([define({ execute: () => value })], 'it')).toMatchObject({ text, isError: false });
    }
  });

  test('that is not data is a clear error', async () => {
    const { call } = await caller();
    const cycle = { inner: {} };
    cycle.inner = cycle;
    const loop = new Map();
    loop.set('self', loop);
    for (const [value, text] of [
      [cycle, /circular/],
      [loop, /cannot be written as JSON/],
      [() => {}, /a function is not data/],
      [{ user: Promise.resolve(1) }, /user is a promise that was not awaited/],
      [new Map([[1, 2]]).values(), /\[object Map Iterator\] is not data/],
      [new Response('unread'), /\[object Response\] is not data/],
      [{ toJSON: () => JSON.parse('{') }, /cannot be written as JSON/],
      [new Error('returned'), /^Error: returned$/],
    ]) {
      const answer = await call([define({ execute: () => value })], 'it');
      expect(answer).toMatchObject({ status: 'completed', isError: true, text: expect.stringMatching(text) });
    }
  });

  test('that is huge keeps its head and its tail', async () => {
    const { call } = await caller();
    const { text } = await call([define({ execute: () => `HEAD${'x'.repeat(1e6)}TAIL` })], 'it');
    expect(text).toMatch(/^HEADx+\n\[… 950008 characters left out …\]\nx+TAIL$/);
  });

  test('of a throw has the code, status and cause', async () => {
    const { call } = await caller();
    const error = Object.assign(new TypeError('no ticket', { cause: 'gone' }), { code: 'E_TICKET', status: 404 });
    expect(await call([define({ execute: () => Promise.reject(error) })], 'it')).toMatchObject({
      text: 'TypeError: no ticket (code E_TICKET, status 404)\nCaused by Error: gone',
      error: { code: 'E_TICKET', status: 404, cause: { message: 'gone' } },
    });
  });
});

describe('an inline tool that does not return', () => {
  test('times out, and is told so', async () => {
    const { call } = await caller();
    let reason: Promise<string>;
    const execute = (_, { signal }) => {
      reason = once(signal, 'abort').then(() => signal.reason.name);
      return new Promise(() => {});
    };
    const answer = await call([define({ timeoutMs: 20, execute })], 'it');
    expect(answer).toMatchObject({ status: 'completed', text: 'it timed out after 20 ms. Its outcome is unknown.' });
    expect(await reason).toBe('TimeoutError');
  });

  test('does not hold up a cancellation', async () => {
    const { call } = await caller();
    const stop = new AbortController();
    const execute = () => {
      stop.abort();
      return latch().opened;
    };
    const answer = await call([define({ execute })], 'it', {}, { signal: stop.signal });
    expect(answer).toMatchObject({ status: 'cancelled', text: expect.stringContaining('unknown') });
  });
});
