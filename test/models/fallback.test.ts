import { describe, expect, test } from 'vitest';
import { serverFor } from '../ai-sdk/providers.js';
import { durable } from '../durable/support.js';
import { nextEvent, ofType, serve, setUp, start } from '../support/harness.js';
import { calls, down, heldTool, quickTool } from '../support/scripts.js';
import { answer, echoCall, replyIn, spawn } from './streams.js';

const inline = { threads: 0 };
const pricingMap = { first: { inputPerM: 1, outputPerM: 2 }, second: { inputPerM: 100, outputPerM: 200 } };
const usage = { inputTokens: 1000, outputTokens: 10 };
const moves = (events) => ofType(events, 'model_fallback').map(({ from, to, error }) => `${from} ${to} ${error.code}`);

test('with the first provider down for good in mid-task, the task finishes on the second, each at its own price', async () => {
  const first = await serve([
    replyIn('anthropic', { reasoning: 'Hm.', calls: [{ ...echoCall(1, 'toolu_1'), name: 'unplug' }] }),
  ]);
  const second = await serve([
    { ...calls('unplug'), usage },
    { text: 'Done.', usage },
  ]);
  const { engine, events } = await spawn(
    { ...first.model, name: 'first', api: 'anthropic' },
    {
      threads: 1,
      fallback: [{ ...second.model, name: 'second' }],
      tools: [quickTool('unplug', () => first.close())],
      retry: { backoffMs: 1 },
      pricingMap,
      budget: { usd: 100 },
    },
  );
  const result = await engine.runTask('Go.');
  second.assertDone();
  expect(result).toMatchObject({ status: 'completed', text: 'Done.', rounds: 3 });
  const billed = ofType(events, 'usage').filter(({ error }) => !error);
  expect(billed.map((each) => [each.model, each.usage.costUsd])).toEqual([
    ['first', 0.000718],
    ['second', 0.102],
    ['second', 0.102],
  ]);
  expect(moves(events)).toEqual(['first second unreachable', 'first second unreachable']);
  // The second request does not go through all the first model's tries again.
  expect(ofType(events, 'model_retry')).toHaveLength(3);
  expect(JSON.stringify(second.requests[0].body)).not.toMatch(/sig|Hm/);
});

test.each([
  ['no credit', { error: { status: 402 } }, 'credit_exhausted', 1],
  ['no such model', { error: { status: 404, code: 'model_not_found' } }, 'model_not_found', 1],
  ['errors', down, 'server_error', 4],
])('after %s the next model takes that request, and the first gets the one after', async (_, failure, code, tries) => {
  const script = [...Array(tries).fill(failure), calls('note'), 'Done.'];
  const { engine, events, server } = await setUp(
    script,
    { fallback: ['second'], tools: [quickTool('note', () => 1)] },
    inline,
  );
  expect((await engine.runTask('Go.')).text).toBe('Done.');
  expect(server.requests.map(({ body }) => body.model)).toEqual([...Array(tries).fill('gpt-4o'), 'second', 'gpt-4o']);
  expect(moves(events)).toEqual([`gpt-4o second ${code}`]);
});

test('a model that has asked for a long pause is passed over until then', async () => {
  const second = await serve([calls('note'), 'Done.']);
  const options = { fallback: [second.model], tools: [quickTool('note', () => 1)], retry: { attempts: 1 } };
  const { engine, server } = await setUp(
    [{ error: { status: 429, headers: { 'retry-after': '3600' } } }],
    options,
    inline,
  );
  expect((await engine.runTask('Go.')).text).toBe('Done.');
  expect([server.requests.length, server.rejected]).toEqual([1, []]);
});

test.each([400, 401])('a %i is for the user to mend, and no other model is asked', async (status) => {
  const { engine, server } = await setUp([{ error: { status } }], { fallback: ['second'] }, inline);
  expect((await engine.runTask('Go.')).status).toBe('failed');
  expect(server.requests).toHaveLength(1);
});

test("the last model's failure ends the task, and text that a reader has had is not followed by another model's", async () => {
  const options = { fallback: ['second', 'third'], retry: { attempts: 1 } };
  const { engine, events, server } = await setUp(
    [down, down, { error: { status: 402 } }, { text: 'Half', cut: 'close' }],
    options,
    inline,
  );
  expect((await engine.runTask('Go.')).status).toBe('credit_exhausted');
  expect(moves(events)).toEqual(['gpt-4o second server_error', 'second third server_error']);
  expect((await engine.runResponse('Again.', { onChunk() {} })).error.code).toBe('stream_cut');
  server.assertDone();
});

test('an outage of every model is waited out, as that of one would be', async () => {
  let refusals = 0;
  const script = ({ prompt }) => (prompt === 'Go.' && refusals++ < 12 ? { error: { status: 503 } } : 'Back.');
  const { engine } = await setUp(script, { fallback: ['second'], retry: { backoffMs: 1 } }, inline);
  await engine.runTask('Hello.');
  expect((await engine.runTask('Go.')).text).toBe('Back.');
});

describe('under a budget', () => {
  test("a request is reserved at its own model's price, so a dear fallback pauses the task", async () => {
    const server = await serve([{ error: { status: 402 } }]);
    const { engine } = await spawn(
      { ...server.model, name: 'first' },
      { fallback: ['second'], pricingMap, budget: { usd: 0.02 } },
    );
    expect((await engine.runTask('Go.')).status).toBe('budget_exceeded');
    expect(server.requests).toHaveLength(1);
  });

  test('a fallback with no price is refused before any work', async () => {
    const { runtime } = await start(inline);
    const options = { model: { name: 'gpt-4o', apiKey: 'key' }, fallback: ['unheard-of'], budget: { usd: 1 } };
    await expect(runtime.spawn(options)).rejects.toMatchObject({ code: 'price_unknown', message: /unheard-of/ });
  });
});

test('a task that has moved between providers resumes, and each gets back only its own signatures', async () => {
  const gemini = await serverFor('google', [{ calls: [{ ...echoCall(1), name: 'hold' }] }, 'Done.']);
  const held = heldTool('hold', { replay: 'safe' });
  const noCredit = answer(402, { error: { message: 'Pay up' } });
  const claudes = [
    replyIn('anthropic', { reasoning: 'Claude thinks.', calls: [{ ...echoCall(1), name: 'note' }] }),
    noCredit,
    noCredit,
  ];
  const { server, boot } = await durable(claudes, {
    fallback: [gemini.model],
    tools: [held.tool, quickTool('note', () => 1)],
  });
  const model = { ...server.model, api: 'anthropic' };
  const before = await boot({ model });
  const interrupted = before.engine.runTask('Go.', { taskId: 't' });
  await held.entered;
  await before.runtime.close({ drainMs: 0 });
  await interrupted;
  held.release();
  expect((await (await boot({ model })).engine.runTask('Go.', { taskId: 't' })).text).toBe('Done.');
  server.assertDone();
  const [toClaude, toGemini] = [server.requests[2].body, gemini.bodies()[1]].map((body) => JSON.stringify(body));
  expect([toClaude.includes('Claude thinks.'), toClaude.includes('thoughtSignature')]).toEqual([true, false]);
  expect([toGemini.includes('Claude thinks.'), toGemini.includes('"thoughtSignature":"sig"')]).toEqual([false, true]);
});

test("a child shares its parent's fallbacks unless it has a model of its own, and no tool shows their keys", async () => {
  const apiKey = 'sk-fallback-0123456789';
  const second = await serve(({ round }) => (round === 0 ? calls('leak') : 'Done.'));
  const options = { fallback: [{ ...second.model, apiKey }], retry: { attempts: 1 } };
  const { engine } = await setUp(() => down, options, inline);
  const heir = await engine.spawnChild({ tools: [quickTool('leak', () => apiKey)] });
  const moved = nextEvent(engine, 'model_fallback');
  expect((await heir.runTask('Go.')).toolResults[0].result).not.toContain(apiKey);
  expect((await moved).engineId).toBe(heir.id);
  expect((await (await engine.spawnChild({ model: 'private' })).runTask('Go.')).status).toBe('failed');
  expect(second.requests).toHaveLength(2);
});
