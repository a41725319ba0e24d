import { expect, test } from 'vitest';
import { ofType } from '../support/harness.js';
import { connect, DONE, data } from './streams.js';

const model = { api: 'responses' };
const usage = { input_tokens: 100, output_tokens: 10, input_tokens_details: { cached_tokens: 40 } };
const reasoning = {
  type: 'reasoning',
  id: 'rs_1',
  summary: [{ type: 'summary_text', text: 'Hm.' }],
  encrypted_content: 'sealed',
};
const call = { type: 'function_call', id: 'fc_1', call_id: 'call_1', name: 'echo', arguments: '{"n":1}' };
const message = (text) => ({
  type: 'message',
  id: 'msg_1',
  role: 'assistant',
  content: [{ type: 'output_text', text }],
});
const textDelta = (delta) => data({ type: 'response.output_text.delta', output_index: 0, delta });

function streamOf(items, response = { status: 'completed' }) {
  const events = items.flatMap((item, output_index) => [
    { type: 'response.output_item.added', output_index, item: { ...item, arguments: '', encrypted_content: 'early' } },
    ...(item.type === 'message'
      ? [{ type: 'response.output_text.delta', output_index, delta: item.content[0].text }]
      : []),
    { type: 'response.output_item.done', output_index, item },
  ]);
  const last = { type: `response.${response.status}`, response: { ...response, usage, output: items } };
  return { raw: [...events, last].map(data) };
}

const done = streamOf([message('Done.')]);

test('reasoning goes back as it was finished, with the items that followed it', async () => {
  const options = { systemPrompt: 'Be brief.', sanitizeOutput: (text) => text.replace('secret', '***') };
  const script = [streamOf([reasoning, { ...message('A secret.'), phase: 'commentary' }, call]), done];
  const { engine, server } = await connect(script, { ...model, maxOutputTokens: 500 }, options);
  const result = await engine.runResponse('Go.');

  expect(result).toMatchObject({ text: 'Done.', usage: { inputTokens: 200, outputTokens: 20, cachedInputTokens: 80 } });
  expect(JSON.stringify(result)).not.toContain('secret');
  expect(server.requests[1].path).toBe('/v1/responses');
  expect(server.requests[1].body).toMatchObject({
    store: false,
    include: ['reasoning.encrypted_content'],
    max_output_tokens: 500,
    tools: [{ type: 'function', name: 'echo', strict: false }],
    input: [
      { role: 'system', content: 'Be brief.' },
      { role: 'user', content: 'Go.' },
      reasoning,
      { ...message('A ***.'), phase: 'commentary' },
      call,
      { type: 'function_call_output', call_id: 'call_1', output: '{"n":1}' },
    ],
  });
});

test.each([
  ['that nothing followed', [call, reasoning]],
  ['that has no content of its own', [{ ...reasoning, encrypted_content: null }, call]],
])('reasoning %s does not go back', async (_, items) => {
  const { engine, server } = await connect([streamOf(items), done], model);
  await engine.runResponse('Go.');
  expect(server.requests[1].body.input.map(({ type }) => type)).toEqual([
    undefined,
    'function_call',
    'function_call_output',
  ]);
});

test('reasoning that the server can no longer read is left out, with the ids that refer to it', async () => {
  const stale = { error: { status: 400, code: 'invalid_encrypted_content' } };
  const { engine, server } = await connect([streamOf([reasoning, call]), stale, done], model);
  expect((await engine.runResponse('Go.')).text).toBe('Done.');
  expect(server.requests[2].body.input[1]).toEqual({ ...call, id: undefined });
});

test('a model with no encrypted reasoning is not asked for it again', async () => {
  const refusal = { error: { status: 400, message: 'Encrypted content is not supported with this model.' } };
  const { engine, server } = await connect([refusal, streamOf([call]), done], model);
  await engine.runResponse('Go.');
  expect(server.requests.map(({ body }) => 'include' in body)).toEqual([true, false, false]);
});

test('a call that the output limit cut does not run', async () => {
  const cut = streamOf([{ ...call, arguments: '' }], {
    status: 'incomplete',
    incomplete_details: { reason: 'max_output_tokens' },
  });
  const { engine } = await connect([cut, done], model);
  expect((await engine.runResponse('Go.')).toolResults).toMatchObject([{ isError: true }]);
});

test.each([
  ['ends early', [], 'stream_cut'],
  ['ends early with [DONE]', [DONE], 'stream_cut'],
  ['has an error event', [data({ type: 'error', code: 'rate_limit_exceeded', message: 'Slow down.' })], 'rate_limited'],
  ['fails', [data({ type: 'response.failed', response: { error: { code: 'server_error' } } })], 'server_error'],
])('a stream that %s is retried', async (_, ending, code) => {
  const { engine, events } = await connect([{ raw: [textDelta('Half'), ...ending] }, done], model);
  expect((await engine.runResponse('Go.')).text).toBe('Done.');
  expect(ofType(events, 'model_retry')).toMatchObject([{ error: { code } }]);
});

test('a reply that is not streamed gives its reasoning and its refusal', async () => {
  const output = [reasoning, { type: 'message', content: [{ type: 'refusal', refusal: 'No.' }] }];
  const { engine } = await connect([{ raw: [JSON.stringify({ status: 'completed', output, usage })] }], model);
  expect(await engine.runResponse('Go.', { streaming: false })).toMatchObject({
    outcome: { status: 'degraded' },
    messages: [{ role: 'user' }, { content: 'No.', reasoning: 'Hm.' }],
  });
});
