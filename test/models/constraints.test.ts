// What a request can hold the model to: a tool call, or an answer in a schema.
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { desk, say } from '../agents/support.js';
import { APIS, connect, echoCall, replyIn } from './streams.js';

const output = z.object({ bird: z.string().min(2), wings: z.number().nullable() });
const ANSWER = { bird: 'rook', wings: 2 };
const answer = JSON.stringify(ANSWER);
const formatIn = ({ body }) => body.response_format?.json_schema ?? body.text?.format ?? body.output_config?.format;

describe.each(APIS)('the %s API', (api) => {
  test.each([
    ['required', { chat: 'required', responses: 'required', anthropic: { type: 'any' } }],
    [
      { name: 'echo' },
      {
        chat: { type: 'function', function: { name: 'echo' } },
        responses: { type: 'function', name: 'echo' },
        anthropic: { type: 'tool', name: 'echo' },
      },
    ],
  ])('gets toolChoice %j in the first request of each task', async (toolChoice, forms) => {
    const replies = [{ calls: [echoCall(1)] }, 'Done.', 'Done.'].map((reply) => replyIn(api, reply));
    const { engine, server } = await connect(replies, { api }, { toolChoice });
    await engine.runTask('One.');
    await engine.runTask('Two.');
    expect(server.requests.map(({ body }) => body.tool_choice)).toEqual([forms[api], undefined, forms[api]]);
  });

  test('gets the strict form of an output schema', async () => {
    const { engine, server } = await connect([replyIn(api, answer)], { api });
    expect((await engine.runTask('Go.', { output })).output).toEqual(ANSWER);
    const { schema } = formatIn(server.requests[0]);
    expect(schema).toMatchObject({ type: 'object', required: ['bird', 'wings'], additionalProperties: false });
    expect(schema.properties.bird).toEqual({ type: 'string' });
  });
});

test("a call's toolChoice outranks the engine's, and one that names no tool fails before any request", async () => {
  const { engine, server } = await connect(['Done.'], {}, { toolChoice: 'required' });
  expect((await engine.runTask('Go.', { toolChoice: { name: 'ecko' } })).reason).toContain('Did you mean echo?');
  await engine.runTask('Go.', { toolChoice: 'none' });
  expect(server.requests.map(({ body }) => body.tool_choice)).toEqual(['none']);
});

test("a forced call turns Anthropic's thinking off for that request", async () => {
  const params = { thinking: { type: 'enabled', budget_tokens: 2000 } };
  const replies = [{ calls: [echoCall(1)] }, 'Done.'].map((reply) => replyIn('anthropic', reply));
  const { engine, server } = await connect(replies, { api: 'anthropic', params }, { toolChoice: 'required' });
  await engine.runTask('Go.');
  expect(server.requests.map(({ body }) => body.thinking)).toEqual([undefined, params.thinking]);
});

test.each([
  ['an optional property', { output: output.partial() }, {}],
  ['free keys', { output: z.record(z.string(), z.unknown()) }, {}],
  ['a completion phrase', { output, completionPhrases: [answer] }, {}],
  ['tools at a server whose grammar would rule them out', { output }, { name: 'qwen3' }],
])('strict mode is not used with %s', async (_, options, model) => {
  const { engine, server } = await connect([answer], model);
  expect((await engine.runTask('Go.', options)).output).toEqual(ANSWER);
  expect(formatIn(server.requests[0])).toBeUndefined();
});

test.each([
  ['This response_format type is unavailable now', [true, false, false]],
  ["Invalid schema for response_format 'answer'", [true, false, true, false]],
])('a server that says "%s" is asked in words alone', async (message, strict) => {
  const { engine, server, events } = await connect((request) =>
    formatIn(request) ? { error: { status: 400, message } } : answer,
  );
  for (const prompt of ['One.', 'Two.']) expect((await engine.runTask(prompt, { output })).output).toEqual(ANSWER);
  expect(server.requests.map((request) => Boolean(formatIn(request)))).toEqual(strict);
  expect(events.some(({ type }) => type === 'model_retry')).toBe(false);
});

test('what the strict form leaves out is still checked, and a format in params stands', async () => {
  const params = { response_format: { type: 'json_object' } };
  const { engine, server } = await connect(['{"bird":"r","wings":2}', answer], { params });
  expect(await engine.runTask('Go.', { output })).toMatchObject({ output: ANSWER, rounds: 2 });
  expect(server.requests[0].body).toMatchObject(params);
});

test('output works on stream, runResponse and a conversation', async () => {
  const { engine } = await connect(() => answer);
  const stream = engine.stream('Go.', { output });
  let text = '';
  for await (const piece of stream) text += piece;
  const { chat } = await desk(':memory:', { script: () => answer, agent: { output } });
  const results = [await stream.result, await engine.runResponse('Go.', { output }), await say(chat, 'Go.')];
  expect([text, ...results.map((result) => result.output)]).toEqual([answer, ANSWER, ANSWER, ANSWER]);
});
