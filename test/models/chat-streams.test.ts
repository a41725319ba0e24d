import { setImmediate } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { ofType } from '../support/harness.js';
import { chunk, connect, DONE, data, fragment } from './streams.js';

const hello = chunk({ content: 'Hello' });
const stop = chunk({}, 'stop');
const usage = { prompt_tokens: 100, completion_tokens: 10, total_tokens: 110 };

async function read(raw, reply = {}) {
  const { engine, server } = await connect([{ raw, ...reply }]);
  const result = await engine.runResponse('Go.');
  server.assertDone();
  return result;
}

describe('a stream is whole', () => {
  test.each([
    ['with a finish reason and no [DONE]', [hello, stop]],
    ['with [DONE] and no finish reason', [hello, DONE]],
    ['with no blank line after its last event', [hello, stop.trim()]],
    ['with comments, empty data lines and keep-alives', [': hi\n\n', 'data:\n\n', hello, 'data: ping\n\n', stop]],
    ['with a byte order mark and CRLF', ['\ufeff', (hello + stop).replaceAll('\n', '\r\n')]],
    [
      'with null and empty fields',
      [chunk({ content: 'Hello', refusal: '', tool_calls: null }), data({ choices: [] }), DONE],
    ],
    ['as one JSON body', [JSON.stringify({ choices: [{ message: { content: 'Hello' } }] })]],
    ['when the socket drops after the finish reason', [hello, stop], { cut: true }],
    ['when the server keeps it open after [DONE]', [hello, stop, DONE], { stall: true }],
  ])('%s', async (_, raw, reply = {}) => {
    expect(await read(raw, reply)).toMatchObject({ status: 'completed', text: 'Hello', outcome: { status: 'ok' } });
  });

  test('when every byte of its characters arrives alone', async () => {
    const bytes = [...Buffer.from(chunk({ content: 'né 🐦' }) + DONE)].map((byte) => Uint8Array.of(byte));
    expect((await read(bytes, { beforePiece: () => setImmediate() })).text).toBe('né 🐦');
  });
});

describe('a stream is retried, and its text taken back,', () => {
  test.each([
    ['when the socket drops', { text: 'Half', cut: true }, 'stream_cut'],
    ['when it ends with no finish', { text: 'Half', cut: 'close' }, 'stream_cut'],
    ['when it ends in mid-event', { raw: [hello, 'data: {"choi'] }, 'stream_cut'],
    ['when an event in it is broken', { raw: [hello, 'data: {"choi\n\n', stop, DONE] }, 'stream_cut'],
    ['when an event has the wrong shape', { raw: [hello, chunk({ tool_calls: 7 }), stop, DONE] }, 'stream_cut'],
    ['on an error after the finish', { raw: [hello, stop, data({ error: { code: 502 } }), DONE] }, 'server_error'],
    ['on an error event', { raw: [hello, 'event: error\ndata: overloaded\n\n'] }, 'server_error'],
    ['on a lack of resources', { raw: [hello, chunk({}, 'insufficient_system_resource'), DONE] }, 'server_error'],
  ])('%s', async (_, first, code) => {
    const { engine, events } = await connect([first, 'Whole.']);
    expect(await engine.runResponse('Go.')).toMatchObject({ status: 'completed', text: 'Whole.' });
    expect(ofType(events, 'model_retry').map(({ error }) => error.code)).toEqual([code]);
    expect(ofType(events, 'text_reset')).toHaveLength(1);
  });
});

test('pings and empty chunks do not keep a stalled stream alive', async () => {
  const options = { timeouts: { streamIdleMs: 200 }, retry: { attempts: 1 } };
  const { engine } = await connect([{ text: 'Half', stall: 'ping' }], {}, options);
  expect((await engine.runResponse('Go.')).error?.code).toBe('stream_stalled');
});

describe('two tool calls are told apart', () => {
  const [one, two] = ['{"n":1}', '{"n":2}'];
  const whole = (args) => ({ function: { name: 'echo', arguments: args } });
  test.each([
    [
      'when their pieces interleave',
      [
        fragment(0, 'a', 'echo', '{"n"'),
        fragment(1, 'b', 'echo', '{"n"'),
        fragment(0, '', '', ':1}'),
        fragment(1, null, null, ':2}'),
      ],
    ],
    [
      'with no index',
      [
        fragment(undefined, 'a', 'echo', '{"n"'),
        fragment(undefined, '', '', ':1}'),
        fragment(undefined, 'b', 'echo', two),
      ],
    ],
    ['with indexes from 1', [fragment(1, 'a', 'echo', one), fragment(2, 'b', 'echo', two)]],
    ['with the same index', [fragment(0, 'a', 'echo', one), fragment(0, 'b', 'echo', two)]],
    ['with the same index and no ids', [fragment(0, '', 'echo', one), fragment(0, '', 'echo', two)]],
    ['with the same id', [fragment(0, 'a', 'echo', one), fragment(1, 'a', 'echo', two)]],
    ['in one delta with no index or id', [chunk({ tool_calls: [whole(one), whole(two)] })]],
    [
      'when each piece repeats the id and name',
      [
        fragment(0, 'a', 'echo', '{"n":'),
        fragment(0, 'a', 'echo', '1}'),
        fragment(1, 'b', 'echo', ''),
        fragment(1, 'b', 'echo', two),
      ],
    ],
    [
      'when one is sent twice',
      [fragment(0, 'a', 'echo', one), fragment(0, 'a', 'echo', one), fragment(1, 'b', 'echo', two)],
    ],
    ['with objects for arguments', [fragment(0, 'a', 'echo', { n: 1 }), fragment(1, 'b', 'echo', { n: 2 })]],
  ])('%s', async (_, fragments) => {
    const { engine, server } = await connect([{ raw: [...fragments, stop, stop, DONE] }, 'Done.']);
    const { toolResults } = await engine.runResponse('Go.');
    expect(toolResults.map(({ result }) => result)).toEqual([{ n: 1 }, { n: 2 }]);
    server.assertDone();
  });
});

test.each([
  ['mean none', ['tool_calls'], false],
  ['mean a cut when the output limit ended the reply', ['length'], true],
  ['mean a cut even if another finish reason follows', ['length', 'tool_calls'], true],
])('empty arguments %s', async (_, reasons, isError) => {
  const raw = [fragment(0, 'a', 'echo', ''), ...reasons.map((reason) => chunk({}, reason)), DONE];
  const { engine } = await connect([{ raw }, 'Done.']);
  expect((await engine.runResponse('Go.')).toolResults).toMatchObject([{ isError }]);
});

test.each([
  ['reasoning_content', { reasoning_content: 'Hm.' }],
  ['reasoning', { reasoning: 'Hm.' }],
  ['both at once', { reasoning: 'Hm.', reasoning_content: 'Hm.' }],
  ['thinking parts', { content: [{ type: 'thinking', thinking: [{ type: 'text', text: 'Hm.' }] }] }],
])('reasoning that comes as %s is kept apart from the text', async (_, delta) => {
  const { messages } = await read([chunk(delta), chunk({ content: [{ type: 'text', text: 'Hello' }] }), DONE]);
  expect(messages.at(-1)).toMatchObject({ content: 'Hello', reasoning: 'Hm.' });
});

test('a refusal gives its words and a degraded outcome', async () => {
  expect(await read([chunk({ refusal: 'No.' }), stop, DONE])).toMatchObject({
    text: 'No.',
    outcome: { status: 'degraded' },
  });
});

describe('usage is found', () => {
  test.each([
    ['in a last chunk with no choices', [stop, data({ choices: [], usage })]],
    ['on the finish chunk', [chunk({}, 'stop', { usage })]],
    ['in the choice', [data({ choices: [{ delta: {}, finish_reason: 'stop', usage }] })]],
    ['in x_groq', [chunk({}, 'stop', { x_groq: { usage } })]],
    ['as a running total', [chunk({}, null, { usage: { prompt_tokens: 100, completion_tokens: 1 } }), data({ usage })]],
    ['before a null one', [data({ usage }), chunk({}, 'stop', { usage: null })]],
    ['before one of zeros', [data({ usage }), data({ usage: { prompt_tokens: 0, completion_tokens: 0 } })]],
    ['with reasoning that only the total counts', [data({ usage: { ...usage, completion_tokens: 2 } })]],
  ])('%s', async (_, events) => {
    const result = await read([hello, ...events, DONE]);
    expect(result.usage).toEqual({ inputTokens: 100, outputTokens: 10, cachedInputTokens: 0, costUsd: 0.00035 });
  });
});

test.each([
  ['absent', []],
  ['senseless', [data({ usage: { prompt_tokens: -5, completion_tokens: 'many' } })]],
])('usage that is %s is estimated', async (_, events) => {
  const result = await read([hello, ...events, DONE]);
  expect(result.usage.estimated).toBe(true);
  expect(result.usage.outputTokens).toBeGreaterThan(0);
});

test.each([
  ['text', Array(17).fill(chunk({ content: 'x'.repeat(2 ** 20) }))],
  ['line', ['data: ', ...Array(17).fill('x'.repeat(2 ** 20))]],
  ['JSON body', ['{', ...Array(17).fill(' '.repeat(2 ** 20))]],
  ['list of calls', [Array.from({ length: 5000 }, (_, index) => fragment(index, '', 'echo', '')).join('')]],
])('an endless %s fails at a limit, with no retry', async (_, raw) => {
  expect((await read(raw, { stall: true })).error?.code).toBe('reply_too_large');
});
