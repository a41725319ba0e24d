import { expect, test } from 'vitest';
import { ofType } from '../support/harness.js';
import { connect, data } from './streams.js';

const model = { api: 'anthropic', name: 'claude-sonnet-4-5' };
const cached = { cache_control: { type: 'ephemeral' } };

// A block is its start, then its deltas.
const text = (words) => [
  { type: 'text', text: '' },
  { type: 'text_delta', text: words },
];
const thinking = [
  { type: 'thinking', thinking: '', signature: '' },
  { type: 'thinking_delta', thinking: 'Hm.' },
  { type: 'signature_delta', signature: 'sig' },
];
const redacted = [{ type: 'redacted_thinking', data: 'sealed' }];
const call = (id, ...pieces) => [
  { type: 'tool_use', id, name: 'echo', input: {} },
  ...pieces.map((partial_json) => ({ type: 'input_json_delta', partial_json })),
];

function streamOf(blocks, stop_reason = 'end_turn', usage = {}) {
  const events = [
    { type: 'message_start', message: { usage: { input_tokens: 10, output_tokens: 1, ...usage } } },
    { type: 'ping' },
    ...blocks.flatMap(([content_block, ...deltas], index) => [
      { type: 'content_block_start', index, content_block },
      ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
      { type: 'content_block_stop', index },
    ]),
    { type: 'message_delta', delta: { stop_reason }, usage: { output_tokens: 100 } },
    { type: 'message_stop' },
  ];
  return { raw: events.map(data) };
}

const done = streamOf([text('Done.')]);

test('thinking goes back signed and in its place, and results share one turn', async () => {
  const first = streamOf([thinking, text('A secret.'), call('a', '{"n"', ':1}'), redacted, call('b', '')], 'tool_use');
  const options = { systemPrompt: 'Be brief.', sanitizeOutput: (words) => words.replace('secret', '***') };
  const { engine, server } = await connect([first, done], model, options);
  expect(JSON.stringify(await engine.runResponse('Go.'))).not.toContain('secret');

  const { path, headers, body } = server.requests[1];
  expect(path).toBe('/v1/messages');
  expect(headers).toHaveProperty('anthropic-version');
  expect(JSON.stringify(headers)).toContain(server.model.apiKey);
  expect(body).toMatchObject({
    max_tokens: 8192,
    tools: [{ name: 'echo', input_schema: { type: 'object' }, ...cached }],
  });
  expect(body.system).toEqual([{ type: 'text', text: 'Be brief.', ...cached }]);
  expect(body.messages.map(({ content }) => content)).toEqual([
    [{ type: 'text', text: 'Go.', ...cached }],
    [
      { type: 'thinking', thinking: 'Hm.', signature: 'sig' },
      { type: 'text', text: 'A ***.' },
      { type: 'tool_use', id: 'a', name: 'echo', input: { n: 1 } },
      ...redacted,
      { type: 'tool_use', id: 'b', name: 'echo', input: {} },
    ],
    [
      { type: 'tool_result', tool_use_id: 'a', content: '{"n":1}' },
      { type: 'tool_result', tool_use_id: 'b', content: '{}', ...cached },
    ],
  ]);
});

test('a history from elsewhere becomes alternating turns with no empty text and at most four breakpoints', async () => {
  const { engine, server } = await connect([done], model, { systemPrompt: 'Be brief.' });
  const history = [
    { role: 'assistant', content: '' },
    { role: 'user', content: 'One.' },
    { role: 'user', content: ' ' },
    { role: 'assistant', content: 'Two.' },
    { role: 'assistant', content: '\n', toolCalls: [{ id: 'functions.echo:0', name: 'echo', arguments: '[1]' }] },
    { role: 'tool', callId: 'functions.echo:0', name: 'echo', content: '', isError: true },
  ];
  await engine.turn(history, 'Three.');
  const { body } = server.requests[0];
  expect(body.messages.map(({ role, content }) => `${role}: ${content.map(({ type }) => type)}`)).toEqual([
    'user: text',
    'assistant: text',
    'user: text,text',
    'assistant: text,tool_use',
    'user: tool_result,text',
  ]);
  const [use, result] = [body.messages[3].content[1], body.messages[4].content[0]];
  expect(use).toMatchObject({ id: expect.stringMatching(/^\w+$/), input: {} });
  expect(result).toMatchObject({ tool_use_id: use.id, is_error: true });
  expect(JSON.stringify(body)).not.toMatch(/"(text|content)":"(\\n| )*"/);
  expect(JSON.stringify(body).match(/cache_control/g)).toHaveLength(4);
});

test('cache reads and writes count as input, each at its own price', async () => {
  const usage = { cache_read_input_tokens: 1000, cache_creation_input_tokens: 2000 };
  const { engine } = await connect([streamOf([text('Hi.')], 'end_turn', usage)], model);
  expect((await engine.runResponse('Go.')).usage).toMatchObject({
    inputTokens: 3010,
    cachedInputTokens: 1000,
    outputTokens: 100,
    costUsd: expect.closeTo((10 * 3 + 1000 * 0.3 + 2000 * 3.75 + 100 * 15) / 1e6, 9),
  });
});

test.each([
  [undefined, 12_192, 4000],
  [3000, 3000, 1500],
  [1000, 1000, undefined],
])('under a limit of %s, thinking is made to fit', async (maxOutputTokens, sent, budget) => {
  const params = { thinking: { type: 'enabled', budget_tokens: 4000 } };
  const { engine, server } = await connect([done], { ...model, maxOutputTokens, params });
  await engine.runResponse('Go.');
  const { body } = server.requests[0];
  expect([body.max_tokens, body.thinking?.budget_tokens]).toEqual([sent, budget]);
});

test('thinking that the server finds invalid is left out of that request alone', async () => {
  const stale = { error: { status: 400, message: 'Invalid `signature` in `thinking` block' } };
  const thought = (id) => streamOf([thinking, call(id, '{}')], 'tool_use');
  const { engine, server } = await connect([thought('a'), stale, done, thought('b'), done], model);
  expect((await engine.runResponse('Go.')).text).toBe('Done.');
  await (await engine.spawnChild({ inheritTools: true })).runResponse('Go.');
  const signed = server.requests.map(({ body }) => JSON.stringify(body).includes('signature'));
  expect(signed).toEqual([false, true, false, false, true]);
});

test.each([
  ['ends early', [], 'stream_cut'],
  ['has an error event', [data({ type: 'error', error: { type: 'overloaded_error' } })], 'server_error'],
])('a stream that %s is retried', async (_, ending, code) => {
  const { engine, events } = await connect([{ raw: [...done.raw.slice(0, -2), ...ending] }, done], model);
  expect((await engine.runResponse('Go.')).text).toBe('Done.');
  expect(ofType(events, 'model_retry')).toMatchObject([{ error: { code } }]);
});

test('a call that the output limit cut does not run', async () => {
  const { engine } = await connect([streamOf([call('a', '')], 'max_tokens'), done], model);
  expect((await engine.runResponse('Go.')).toolResults).toMatchObject([{ isError: true }]);
});

test('a reply that is not streamed gives its calls, on a host thread too', async () => {
  const whole = (block) => ({ raw: [JSON.stringify({ content: [block], stop_reason: 'end_turn' })] });
  const script = [
    whole({ type: 'tool_use', id: 'a', name: 'echo', input: { n: 1 } }),
    whole({ type: 'text', text: 'Done.' }),
  ];
  const { engine } = await connect(script, model, { threads: 1 });
  const result = await engine.runResponse('Go.', { streaming: false });
  expect(result).toMatchObject({ text: 'Done.', toolResults: [{ result: { n: 1 } }] });
});
