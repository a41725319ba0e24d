// What the model is shown of a conversation, while the ledger keeps all of it.
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { latch, serve, start, tempDir } from '../support/harness.js';
import { calls, quickTool } from '../support/scripts.js';

const isSummary = ({ system }) => system.startsWith('Summarise');
const textOf = ({ messages }) => JSON.stringify(messages);
const png = (size) => Buffer.concat([Buffer.from('89504e470d0a1a0a', 'hex'), Buffer.alloc(size)]);

async function spawn(server, { contextWindow = undefined, ledger = ':memory:', ...options } = {}) {
  const { runtime } = await start({ ledger, threads: 0 });
  const model = { ...server.model, contextWindow };
  return { runtime, engine: await runtime.spawn({ id: 'lead', model, retry: { attempts: 1 }, ...options }) };
}

describe('a request that fails', () => {
  const refusing = (status) =>
    serve((request) => {
      if (textOf(request).includes('poison')) return { error: { status, message: 'No.' } };
      return request.last.content === 'fetch' ? calls(['fetch', {}]) : 'fine';
    });

  test('for its prompt is left out of later tasks, also after a restart, and stays in messages()', async () => {
    const [server, ledger] = [await refusing(400), join(tempDir(), 'ledger.db')];
    const { runtime, engine } = await spawn(server, { ledger });
    await engine.runTask('first');
    expect((await engine.runTask('poison')).error.code).toBe('bad_request');
    expect((await engine.runTask('second')).status).toBe('completed');
    await runtime.close();
    const { engine: again } = await spawn(server, { ledger });
    await again.runTask('third');
    const shown = server.requests.at(-1).messages.map(({ content }) => content);
    expect(shown).toEqual(['first', 'fine', 'second', 'fine', 'third']);
    expect((await again.messages())[2].content).toBe('poison');
  });

  test("for a tool's result keeps the call, without the result", async () => {
    const server = await refusing(400);
    const { engine } = await spawn(server, { tools: [quickTool('fetch', () => 'poison')] });
    expect((await engine.runTask('fetch')).status).toBe('failed');
    expect((await engine.runTask('next')).status).toBe('completed');
    expect(server.requests.at(-1).messages[2]).toMatchObject({
      role: 'tool',
      content: expect.stringMatching(/left out/),
    });
  });

  test('for its size is left out of later tasks', async () => {
    const { engine } = await spawn(await serve(() => 'fine', { contextWindow: 1_000 }));
    expect((await engine.runTask('z'.repeat(20_000))).status).toBe('context_limit');
    expect((await engine.runTask('hello')).status).toBe('completed');
  });

  test('for a bad key keeps its prompt in view', async () => {
    const server = await serve([{ error: { status: 401 } }, 'fine']);
    const { engine } = await spawn(server);
    await engine.runTask('first');
    await engine.runTask('second');
    expect(server.requests[1].messages.map(({ content }) => content)).toEqual(['first', 'second']);
  });

  test('is back in view once its task is resumed', async () => {
    const server = await serve([{ error: { status: 400 } }, 'one', 'two']);
    const { engine } = await spawn(server);
    await engine.runTask('first');
    await engine.resume();
    await engine.runTask('second');
    expect(server.requests[2].messages.map(({ content }) => content)).toEqual(['first', 'one', 'second']);
  });
});

test.each([4_000, undefined])('results that overflow together are cut, the longest first (window %s)', async (told) => {
  const sizes = [50, 9_000, 9_000, 9_000, 20_000];
  const page = (n) => `start ${n} ${'x'.repeat(sizes[n])} end ${n}`;
  const script = ({ last }) => (last.content === 'read' ? calls(...sizes.map((_, n) => ['page', { n }])) : 'done');
  const server = await serve(script, { contextWindow: 4_000 });
  const { engine } = await spawn(server, { contextWindow: told, tools: [quickTool('page', ({ n }) => page(n))] });
  expect((await engine.runTask('read')).status).toBe('completed');

  const shown = server.requests.at(-1).messages.slice(2);
  expect(shown[0].content).toBe(page(0));
  for (const n of [1, 2, 3, 4]) expect(shown[n].content).toMatch(new RegExp(`^start ${n}.*left out.*end ${n}$`, 's'));
  expect(server.requests.some(isSummary)).toBe(false);
  if (told) expect(server.rejected).toEqual([]);
  expect((await engine.messages()).slice(2, -1).map(({ content }) => content)).toEqual(sizes.map((_, n) => page(n)));
  expect((await engine.runTask('and now?')).status).toBe('completed');
});

describe('a summary that is cut off', () => {
  async function chat(cuts) {
    let left = cuts;
    const server = await serve((request) => {
      if (!isSummary(request)) return 'noted';
      return left-- > 0 ? { text: 'scrap', finishReason: 'length' } : 'the whole of it';
    });
    const { engine } = await spawn(server, { contextWindow: 4_000 });
    const results = [];
    while (!server.requests.some(isSummary))
      results.push(await engine.runTask(`entry ${results.length} ${'x'.repeat(2_000)}`));
    const limits = server.requests.filter(isSummary).map(({ body }) => body.max_tokens ?? body.max_completion_tokens);
    return { result: results.at(-1), limits, shown: textOf(server.requests.at(-1)) };
  }

  test('is asked for again with more room', async () => {
    const { result, limits, shown } = await chat(1);
    expect(limits).toHaveLength(2);
    expect(limits[1]).toBeGreaterThan(limits[0]);
    expect([shown.includes('the whole of it'), shown.includes('scrap')]).toEqual([true, false]);
    expect(result.outcome.status).toBe('ok');
  });

  test('three times gives way to excerpts, and degrades the outcome', async () => {
    const { result, limits, shown } = await chat(Number.POSITIVE_INFINITY);
    expect(limits).toHaveLength(3);
    expect([shown.includes('entry 0'), shown.includes('entry 1'), shown.includes('scrap')]).toEqual([
      true,
      true,
      false,
    ]);
    expect(result).toMatchObject({
      status: 'completed',
      outcome: { status: 'degraded', reason: 'summary_incomplete' },
    });
  });
});

test('one summary serves all who share a conversation, and each still answers its own task', async () => {
  const server = await serve((request) => (isSummary(request) ? 'So far.' : `re ${request.last.content}`));
  const { runtime } = await start();
  const lead = await runtime.spawn({ model: { ...server.model, contextWindow: 4_000 } });
  // Too little to summarise before the last of these, and too much after it.
  await lead.runTask('x'.repeat(3_400));
  await lead.runTask('y'.repeat(3_400));
  expect(server.requests.some(isSummary)).toBe(false);
  const children = await Promise.all(Array.from({ length: 8 }, () => lead.spawnChild({ sharedConversation: true })));
  const results = await Promise.all(children.map((child, n) => child.runTask(`task ${n}`)));
  expect(results.map(({ text }) => text)).toEqual(children.map((_, n) => `re task ${n}`));
  expect(server.requests.filter(isSummary)).toHaveLength(1);
});

test('a background agent is named after a summary that leaves it out', async () => {
  const never = latch();
  let pages = 0;
  const server = await serve((request) => {
    if (request.prompt === 'dig deep') return never.opened;
    if (isSummary(request)) return 'Nothing happened.';
    if (pages++ === 0) return calls(['delegate', { agent: 'digger', task: 'dig deep', background: true }]);
    return textOf(request).includes('Nothing happened.') ? 'done' : calls(['page', {}]);
  });
  const options = {
    tools: [quickTool('page', () => 'x'.repeat(3_000))],
    subAgents: { digger: { description: 'Digs' } },
  };
  const { engine } = await spawn(server, { contextWindow: 6_000, ...options });
  const { toolResults } = await engine.runTask('go');
  const after = server.requests.find((request) => textOf(request).includes('Nothing happened.'));
  expect(textOf(after)).toContain(`- ${toolResults[0].result.id} (running): dig deep`);
});

test.each([
  ['many', 100, 21, 10],
  ['large', 2_000_000, 5, 2],
])('the oldest of %s images age out of requests, and stay in messages()', async (_, size, count, kept) => {
  const server = await serve(() => 'seen');
  const { engine } = await spawn(server);
  for (let n = 0; n < count; n++) await engine.runTask(`picture ${n}`, { images: [png(size)] });
  const pictured = ({ messages }) => messages.filter(({ content }) => Array.isArray(content));
  expect(server.requests.slice(-2).map((request) => pictured(request).length)).toEqual([count - 1, kept]);
  expect(server.requests.at(-1).messages[0].content).toBe('picture 0\n[1 image no longer shown]');
  expect((await engine.messages()).filter(({ images }) => images)).toHaveLength(count);
});
