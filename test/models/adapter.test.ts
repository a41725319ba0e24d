import { expect, test } from 'vitest';
import { ofType } from '../support/harness.js';
import { spawn } from './streams.js';

/** An adapter that yields each list in turn, and throws any error in one. */
function replaying(...replies) {
  return {
    async *stream() {
      for (const part of replies.shift()) {
        if (part instanceof Error) throw part;
        yield part;
      }
    },
  };
}

const hi = [{ type: 'text', text: 'Hi.' }];
const failure = (fields) => Object.assign(new Error('It broke.'), fields);

test("an adapter's parts make a reply, with or without a finish", async () => {
  const first = [
    { type: 'reasoning', text: 'Hm.' },
    { type: 'tool-call', name: 'echo', arguments: { n: 1 } },
    { type: 'finish', reason: 'tool_calls' },
    { type: 'usage', inputTokens: 7, outputTokens: 3 },
  ];
  const { engine, events } = await spawn(undefined, { threads: 1, adapter: replaying(first, hi) });
  const result = await engine.runResponse('Go.');
  expect(result).toMatchObject({ status: 'completed', text: 'Hi.', toolResults: [{ result: { n: 1 } }] });
  expect(result.messages[1].reasoning).toBe('Hm.');
  expect(ofType(events, 'usage')[0].usage).toMatchObject({ inputTokens: 7, outputTokens: 3 });
});

test.each([
  [{ status: 429 }, 'rate_limited'],
  [{ status: 503 }, 'server_error'],
  [{ code: 'stream_cut' }, 'stream_cut'],
  [{ cause: { code: 'ECONNREFUSED' } }, 'unreachable'],
])('an error with %j is retried', async (fields, code) => {
  const { engine, events } = await spawn(undefined, { adapter: replaying([failure(fields)], hi) });
  expect((await engine.runResponse('Go.')).text).toBe('Hi.');
  expect(ofType(events, 'model_retry')).toMatchObject([{ error: { code } }]);
});

test.each([
  [failure({}), 'adapter_error', /It broke/],
  [failure({ status: 401 }), 'auth_failed', /It broke/],
  ['Hi.', 'adapter_error', /part must be an object, not a string/],
  [{ type: 'text-delta' }, 'adapter_error', /part\.type must be one of 'text'/],
  [{ type: 'tool-call', name: 'echo', args: {} }, 'adapter_error', /part\.args is not an option/],
  [{ type: 'usage', inputTokens: NaN, outputTokens: 1 }, 'adapter_error', /part\.inputTokens must be a whole number/],
])('%o fails the call at once', async (part, code, message) => {
  const { engine } = await spawn(undefined, { adapter: replaying([part], hi) });
  expect((await engine.runResponse('Go.')).error).toMatchObject({ code, message: expect.stringMatching(message) });
});

test('a stream method that returns no iterable fails the call', async () => {
  const { engine } = await spawn(undefined, { adapter: { stream: async () => 'Hi.' } });
  const { error } = await engine.runResponse('Go.');
  expect(error).toMatchObject({ code: 'adapter_error', message: expect.stringContaining('iterable') });
});
