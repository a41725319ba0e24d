// A reply is read as its provider meant it.
import { describe, expect, test } from 'vitest';
import { ofType } from '../support/harness.js';
import { APIS, chunk, connect, converse, DONE, data, EVENTS, echoCall, fragment, replyIn } from './streams.js';

const letters = (text) => [...text];
const rewrite = (events, change) =>
  events.map((event) => data(change(JSON.parse(event.slice(event.indexOf('data: ') + 6)))));

test.each([
  ['no output_index', (event) => ({ ...event, output_index: undefined })],
  ['the same output_index for every item', (event) => ({ ...event, output_index: 0 })],
  ['no item_id', (event) => ({ ...event, item_id: undefined })],
])('Responses events with %s give each item once', async (_, change) => {
  const first = EVENTS.responses({ reasoning: 'Hm.', text: 'Both.', calls: [echoCall(1), echoCall(2)] }, letters);
  const script = [{ raw: rewrite(first, change) }, replyIn('responses', 'Done.')];
  const { ran, bodies } = await converse(script, { api: 'responses' });
  expect(ran).toEqual([{ n: 1 }, { n: 2 }]);
  expect(bodies[1].input.filter(({ role }) => role === 'assistant')).toEqual([
    { type: 'message', role: 'assistant', content: 'Both.' },
  ]);
});

test.each([
  ['before', ['{}', '{"n":1}']],
  ['before, in pieces', ['{}', '{"n"', ':1}']],
  ['after', ['{"n":1}', '{}']],
])('a placeholder {} %s the arguments makes no second call', async (_, pieces) => {
  const raw = [...pieces.map((piece) => fragment(0, 'a', 'echo', piece)), chunk({}, 'tool_calls'), DONE];
  expect((await converse([{ raw }, 'Done.'])).ran).toEqual([{ n: 1 }]);
});

describe('a reply that the model failed to write', () => {
  const cases = [
    ['chat', 'tool_calls', []],
    ['chat', 'MALFORMED_FUNCTION_CALL', []],
    ['chat', 'function_call_filter: MALFORMED_FUNCTION_CALL', [echoCall(1)]],
    ['anthropic', 'tool_use', []],
    ['anthropic', 'schema_enforcement_failed', [echoCall(1)]],
  ];

  test.each(cases)('(%s, %s) is asked for again', async (api, stop, calls) => {
    const script = [replyIn(api, { text: '{"half', calls, stop }), replyIn(api, 'Done.')];
    expect(await converse(script, { api })).toMatchObject({
      result: { text: 'Done.', outcome: { status: 'ok' } },
      ran: [],
      retries: ['reply_malformed'],
    });
  });

  test.each(cases)('(%s, %s) is degraded when no try is left', async (api, stop, calls) => {
    const script = [replyIn(api, { text: '{"half', calls, stop })];
    const { result, ran } = await converse(script, { api }, { retry: { attempts: 1 } });
    expect([result.outcome, ran]).toEqual([{ status: 'degraded', reason: `stop_reason:${stop}` }, []]);
  });
});

test('a paused turn is sent back for the model to go on', async () => {
  const script = [replyIn('anthropic', { text: 'Searching.', stop: 'pause_turn' }), replyIn('anthropic', 'Found.')];
  const { result, bodies } = await converse(script, { api: 'anthropic' });
  expect(result).toMatchObject({ text: 'Found.', outcome: { status: 'ok' } });
  expect(bodies[1].messages[1]).toMatchObject({ role: 'assistant', content: [{ text: 'Searching.' }] });
});

test.each([
  ['says so', EVENTS.responses({ text: 'Half', stop: 'max_output_tokens' })],
  [
    'only shows it in the usage',
    rewrite(EVENTS.responses({ text: 'Half' }), (event) => ({
      ...event,
      response: event.response && { ...event.response, usage: { input_tokens: 9, output_tokens: 20 } },
    })),
  ],
])('a Responses reply that its limit cut is degraded when the server %s', async (_, raw) => {
  const { result } = await converse([{ raw }], { api: 'responses', maxOutputTokens: 20 });
  expect(result.outcome).toEqual({ status: 'degraded', reason: 'stop_reason:max_output_tokens' });
});

test.each([
  ['anthropic', 'refusal', EVENTS.anthropic({ calls: [echoCall(1)], stop: 'refusal' })],
  ['chat', 'refusal', [chunk({ refusal: 'No.' }), ...EVENTS.chat({ calls: [echoCall(1)] })]],
  ['chat', 'stop_reason:content_filter', EVENTS.chat({ calls: [echoCall(1)], stop: 'content_filter' })],
  ['responses', 'stop_reason:content_filter', EVENTS.responses({ calls: [echoCall(1)], stop: 'content_filter' })],
])('no tool runs in a %s reply that ends in %s', async (api, reason, raw) => {
  const { result } = await converse([{ raw }], { api });
  expect(result).toMatchObject({ toolResults: [], outcome: { status: 'degraded', reason } });
});

describe('think tags', () => {
  test.each(APIS)('at the start of a %s reply hold reasoning, whose draft is not the output', async (api) => {
    const text = '\n<think>Maybe {"n": 1, "sure": false}</think>\n\n{"n":2}';
    const { engine, events } = await connect([replyIn(api, text, letters)], { api });
    expect(await engine.runTask('Go.', { output: { type: 'object' } })).toMatchObject({ output: { n: 2 } });
    const said = (type) => ofType(events, type).reduce((all, event) => all + event.text, '');
    expect([said('reasoning_delta'), said('text_delta')]).toEqual(['Maybe {"n": 1, "sure": false}', '{"n":2}']);
  });

  test.each([
    ['Use <think> and </think>.', 'Use <think> and </think>.', 'ok'],
    ['<thi', '<thi', 'ok'],
    ['<think>a</think>b<think>c</think>', 'b<think>c</think>', 'ok'],
    ['<think>Never closed', '', 'degraded'],
  ])('in %j leave the text %j', async (written, text, status) => {
    expect((await converse([{ text: letters(written) }])).result).toMatchObject({ text, outcome: { status } });
  });
});

test("Gemini's signature on a text reply goes back with it", async () => {
  const extra_content = { google: { thought_signature: 'sealed' } };
  const raw = [chunk({ content: 'Hi.' }), chunk({ extra_content }, 'stop'), DONE];
  const { engine, server } = await converse([{ raw }, 'Bye.']);
  await engine.runResponse('Again.');
  expect(server.requests[1].messages).toContainEqual({ role: 'assistant', content: 'Hi.', extra_content });
});

test.each([true, false])('commentary is kept apart from the final answer (streamed: %s)', async (streamed) => {
  const said = [
    ['commentary', 'Let me see.'],
    ['final_answer', 'Four.'],
  ];
  const output = said.map(([phase, text]) => ({ type: 'message', id: phase, phase, content: [{ text }] }));
  const events = output.flatMap((item, output_index) => [
    { type: 'response.output_item.added', output_index, item: { ...item, content: [] } },
    { type: 'response.output_text.delta', output_index, item_id: item.id, delta: item.content[0].text },
    { type: 'response.output_item.done', output_index, item },
  ]);
  const response = { status: 'completed', output };
  const raw = streamed ? [...events, { type: 'response.completed', response }].map(data) : [JSON.stringify(response)];
  const { engine, server, result } = await converse([{ raw }, replyIn('responses', 'Bye.')], { api: 'responses' });
  expect(result.text).toBe('Four.');
  await engine.runResponse('Again.');
  const sent = server.requests[1].body.input.filter(({ role }) => role === 'assistant');
  expect(sent.map(({ phase, content }) => [phase, content])).toEqual(said);
});

test('an Anthropic stream that starts again leaves nothing of its first attempt', async () => {
  const abandoned = EVENTS.anthropic({ text: 'Old.', calls: [echoCall(1)] }, letters).slice(0, -6);
  const raw = [...abandoned, ...EVENTS.anthropic({ text: 'New.', calls: [echoCall(2)] })];
  const { result, bodies } = await converse([{ raw }, replyIn('anthropic', 'Done.')], { api: 'anthropic' });
  expect(result.toolResults).toMatchObject([{ result: { n: 2 } }]);
  expect(bodies[1].messages[1].content).toMatchObject([{ text: 'New.' }, { id: 'call_2' }]);
});
