import { readFileSync } from 'node:fs';
import { dynamicTool, jsonSchema, tool, zodSchema } from 'ai';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { z as z3 } from 'zod/v3';
import { durable } from '../durable/support.js';
import { PNG, PNG_URL } from '../support/files.js';
import { nextEvent, ofType, setUp, start } from '../support/harness.js';
import { runProgram } from '../support/node.js';
import { calls, quickTool } from '../support/scripts.js';

const inline = { threads: 0 };
const resultsIn = ({ messages }) => messages.filter(({ role }) => role === 'tool').map(({ content }) => content);

test('an AI SDK model and tools run under a budget, with an approval, through kill -9 and resume', async () => {
  const usage = { inputTokens: 1000, outputTokens: 100 };
  const replies = [calls(['lookUp', { order: 17 }]), calls(['refund', { usd: 40 }]), { text: 'Refunded.' }];
  const { server, ledger, effects } = await durable(({ round }) => ({ ...replies[round], usage }));
  const run = (die?) =>
    runProgram(new URL('fixtures/refunds.js', import.meta.url), { url: server.url, ledger, effects, die });

  expect((await run({ type: 'approval_requested', name: 'refund' })).signal).toBe('SIGKILL');
  expect(readFileSync(effects, 'utf8')).toBe('looked up 17\n');
  expect((await run({ type: 'tool_end', name: 'refund' })).signal).toBe('SIGKILL');
  const result = JSON.parse((await run()).stdout);

  expect(readFileSync(effects, 'utf8')).toBe('looked up 17\nrefunded 40\n');
  expect(result).toMatchObject({ status: 'completed', text: 'Refunded.' });
  expect(result.toolResults.map((each) => each.result)).toEqual([{ usd: 40 }, { state: 'sent', receipt: 'r-1' }]);
  expect(resultsIn(server.requests.at(-1))).toEqual(['{"usd":40}', 'Receipt r-1']);
  expect(result.usage.costUsd).toBeGreaterThanOrEqual(3 * 0.0035 - 1e-9);
  expect(server.requests.every(({ body }) => body.max_tokens > 0)).toBe(true);
});

test("each kind of schema is shown to the model and checks its calls, beside Rookery's own tools", async () => {
  const json = { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] };
  const execute = (input) => input;
  const doubling = (value) =>
    value.n > 0 ? { success: true, value: { n: value.n * 2 } } : { success: false, error: new Error('too low') };
  const tools = {
    zod: tool({ inputSchema: z.object({ n: z.number() }), execute }),
    old: tool({ inputSchema: zodSchema(z3.object({ n: z3.number() })), execute }),
    plain: dynamicTool({ inputSchema: jsonSchema(json), execute }),
    checked: tool({ inputSchema: jsonSchema(json, { validate: doubling }), execute }),
    lazy: tool({ inputSchema: () => jsonSchema(json), execute }),
    promised: tool({
      inputSchema: jsonSchema(Promise.resolve(json)),
      description: ({ context }) => `For ${context.user}`,
      execute,
    }),
    renamed: quickTool('other', execute, { parameters: json }),
  };
  const names = Object.keys(tools);
  const script = [calls(...names.map((name) => [name, { n: 1 }])), calls(...names.map((name) => [name, {}])), 'Done.'];
  const { engine, server } = await setUp(script, { tools }, inline);
  const { toolResults } = await engine.runTask('Go.', { context: { user: 'ann' } });
  const offered = server.requests[0].body.tools.map((each) => each.function);
  expect(offered).toMatchObject(names.map((name) => ({ name, parameters: json })));
  expect(offered[5].description).toBe('For ann');
  expect(toolResults.slice(0, 7).map(({ result }) => result.n)).toEqual([1, 1, 1, 2, 1, 1, 1]);
  expect(toolResults.slice(7).map(({ isError }) => isError)).toEqual(Array(7).fill(true));
  expect(toolResults[10].result).toContain('too low');
});

test('execute and needsApproval get the call id, the messages and the context', async () => {
  const seen = [];
  const note = (_input, { toolCallId, messages, context, abortSignal }) => {
    seen.push([toolCallId, messages.map(({ role }) => role).join(), context, abortSignal?.aborted]);
  };
  const contextSchema = z.object({ user: z.string() });
  const tools = { note: tool({ inputSchema: z.object({}), contextSchema, needsApproval: note, execute: note }) };
  const script = ['Hello.', { toolCalls: [{ name: 'note', id: 'c1' }] }, 'Done.'];
  const { engine } = await setUp(script, { tools }, inline);
  await engine.runTask('Hi.');
  await engine.runTask('Go.', { context: { user: 'ann', other: 1 } });
  const given = ['c1', 'user,assistant,user', { user: 'ann' }];
  expect(seen).toEqual([
    [...given, undefined],
    [...given, false],
  ]);
});

test('streamed results reach listeners, and toModelOutput can show an image or an error', async () => {
  const inputSchema = z.object({});
  const picture = { type: 'file', mediaType: 'image/png', data: { type: 'data', data: PNG } };
  const tools = {
    shoot: tool({
      inputSchema,
      async *execute() {
        yield* ['aiming', 'shot'];
      },
      toModelOutput: ({ output }) => ({ type: 'content', value: [{ type: 'text', text: `It is ${output}` }, picture] }),
    }),
    fail: tool({ inputSchema, execute: () => 7, toModelOutput: () => ({ type: 'error-json', value: { why: 'no' } }) }),
  };
  const { engine, events, server } = await setUp([calls('shoot', 'fail'), 'Done.'], { tools }, inline);
  const { toolResults } = await engine.runTask('Go.');
  expect(ofType(events, 'tool_progress').map(({ result }) => result)).toEqual(['aiming', 'shot']);
  expect(toolResults).toMatchObject([
    { result: 'shot', isError: false },
    { result: 7, isError: true },
  ]);
  expect(resultsIn(server.requests[1])).toEqual(['It is shot', '{"why":"no"}']);
  expect(server.requests[1].last.content[1].image_url.url).toBe(PNG_URL);
});

test('a tool with no execute waits for an answer that fits its outputSchema', async () => {
  const tools = { ask: tool({ inputSchema: z.object({}), outputSchema: z.string() }) };
  const { engine, runtime } = await setUp([calls('ask'), 'Done.'], { tools }, inline);
  const started = nextEvent(engine, 'wait_started');
  const running = engine.runTask('Go.');
  const { wait } = await started;
  await expect(runtime.answer(wait.id, 5)).rejects.toMatchObject({ code: 'invalid_answer' });
  await runtime.answer(wait.id, 'blue');
  expect((await running).toolResults[0].result).toBe('blue');
});

test("the answer to such a tool's wait goes through toModelOutput", async () => {
  const toModelOutput = ({ input, output }) => ({
    type: 'text',
    value: `${input.what} ends in ${output.card.slice(-2)}`,
  });
  const tools = { ask: tool({ inputSchema: z.object({ what: z.string() }), toModelOutput }) };
  const { engine, runtime, server } = await setUp([calls(['ask', { what: 'Card' }]), 'Done.'], { tools }, inline);
  engine.on('wait_started', ({ wait }) => runtime.answer(wait.id, { card: '4242' }));
  expect((await engine.runTask('Go.')).toolResults[0].result).toEqual({ card: '4242' });
  expect(resultsIn(server.requests[1])).toEqual(['Card ends in 42']);
});

test('a tool set that cannot be used is refused by name', async () => {
  const { runtime } = await start(inline);
  const spawn = (tools) => runtime.spawn({ model: { name: 'gpt-4o', apiKey: 'key' }, tools });
  const good = tool({ inputSchema: z.object({}), execute() {} });
  await expect(spawn([good])).rejects.toThrow('is an AI SDK tool, which has no name');
  await expect(spawn({ 'a.b': good })).rejects.toThrow('options.tools.a.b.name must be');
  await expect(spawn({ old: tool({ inputSchema: z3.object({}) }) })).rejects.toThrow(
    "wrap it in the AI SDK's zodSchema()",
  );
  await expect(spawn({ none: undefined })).rejects.toThrow('options.tools.none must be an object');
});
