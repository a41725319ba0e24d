// An error is taken for what it is, in each provider's words.
import { expect, test } from 'vitest';
import { latch, nextEvent, ofType, serve } from '../support/harness.js';
import { answer, connect, converse, data, spawn } from './streams.js';

const error = (status, fields, headers = {}) => answer(status, { error: fields }, headers);
const tooLarge = (requested) => `Request too large for gpt-4o on tokens per min: Limit 30000, Requested ${requested}.`;

test.each([
  [400, { message: 'Your request exceeded model token limit: 8192' }],
  [413, { code: 'rate_limit_exceeded', message: 'Please make the message smaller.' }],
  [429, { code: 'rate_limit_exceeded', message: tooLarge(45_000) }],
])('a %i with %j has the conversation summarised', async (status, fields) => {
  const script = ({ prompt, messages }) => {
    if (prompt === 'Last.' && JSON.stringify(messages).includes('rook rook')) return error(status, fields);
    return prompt === 'Go.' ? 'rook '.repeat(2000) : 'Short.';
  };
  const { engine, events } = await converse(script);
  expect(await engine.runResponse('Last.')).toMatchObject({ status: 'completed', text: 'Short.' });
  expect(ofType(events, 'context_compacted')).not.toEqual([]);
  expect(ofType(events, 'model_retry')).toEqual([]);
});

test("an output limit that takes a request over a minute's allowance is lowered", async () => {
  const script = [error(429, { code: 'rate_limit_exceeded', message: tooLarge(32_000) }), 'Hi.'];
  const { result, bodies } = await converse(script, { maxOutputTokens: 16_000 });
  expect([result.text, ...bodies.map((body) => body.max_tokens)]).toEqual(['Hi.', 16_000, 14_000]);
});

test('requests that crowd a server out of its shared memory are sent again, fewer at once', async () => {
  const WIDTH = 6;
  const allCame = latch();
  const allBackedOff = latch();
  let [arrived, inFlight, most, retried] = [0, 0, 0, 0];
  const script = async () => {
    if (++arrived <= WIDTH) {
      if (arrived === WIDTH) allCame.open();
      await allCame.opened;
      return error(500, { type: 'server_error', message: 'Context size has been exceeded.' });
    }
    most = Math.max(most, ++inFlight);
    await allBackedOff.opened;
    return { text: ['H', 'i.'], pieceMs: 20, beforePiece: (index) => index && inFlight-- };
  };
  const { runtime, server } = await connect(script);
  const run = async (_, n) => {
    const engine = await runtime.spawn({ id: `e${n}`, model: server.model, retry: { attempts: 4, backoffMs: 1 } });
    engine.on('model_retry', () => ++retried === WIDTH && allBackedOff.open());
    return (await engine.runResponse('Go.')).text;
  };
  expect(await Promise.all(Array.from({ length: WIDTH }, run))).toEqual(Array(WIDTH).fill('Hi.'));
  expect(most).toBeLessThan(WIDTH);
});

test.each([
  ['x-should-retry on a 400', error(400, { message: 'Busy.' }, { 'x-should-retry': 'true' }), 'server_error'],
  [
    "Groq's failed tool call",
    error(400, { type: 'invalid_request_error', code: 'tool_use_failed' }),
    'reply_malformed',
  ],
  ['a failed tool call in a stream', { raw: [data({ error: { code: 'tool_use_failed' } })] }, 'reply_malformed'],
])('%s is retried', async (_, first, code) => {
  expect(await converse([first, 'Hi.'])).toMatchObject({ result: { text: 'Hi.' }, retries: [code] });
});

test("Gemini's retryDelay is waited for", async () => {
  const fields = { status: 'RESOURCE_EXHAUSTED', details: [{ violations: [] }, { retryDelay: '41.5s' }] };
  const { engine } = await connect([answer(429, [{ error: fields }])]);
  const retry = nextEvent(engine, 'model_retry');
  const running = engine.runResponse('Go.');
  expect((await retry).delayMs).toBeGreaterThanOrEqual(41_500);
  await engine.cancel();
  await running;
});

test.each([
  [{ statusCode: 503 }, 'completed', 2],
  [{ lastError: { statusCode: 429 } }, 'completed', 2],
  [{ statusCode: 401 }, 'failed', 1],
  [{ statusCode: 500, responseHeaders: { 'x-should-retry': 'false' } }, 'failed', 1],
  [{ statusCode: 429, responseBody: '{"error":{"code":"insufficient_quota"}}' }, 'credit_exhausted', 1],
])("an adapter's error with %j ends %s", async (fields, status, tries) => {
  let tried = 0;
  const adapter = {
    async *stream() {
      if (++tried === 1) throw Object.assign(new Error('It broke.'), fields);
      yield { type: 'text', text: 'Hi.' };
    },
  };
  const { engine } = await spawn(undefined, { adapter });
  expect([(await engine.runResponse('Go.')).status, tried]).toEqual([status, tries]);
});

test.each([
  [429, { type: 'rate_limit_error', details: { error_code: 'enforced_spend_limit_reached' } }],
  [400, { type: 'invalid_request_error', message: 'You have reached your specified API usage limits.' }],
  [429, { code: '1113', message: 'Please recharge.' }],
  [429, { type: 'exceeded_current_quota_error' }],
])('a %i with %j pauses for credit at once', async (status, fields) => {
  expect(await converse([error(status, fields)])).toMatchObject({
    result: { status: 'credit_exhausted' },
    retries: [],
  });
});

const failed = (code) => ({ raw: [data({ type: 'response.failed', response: { error: { code, message: 'No.' } } })] });

test.each([
  ['x-should-retry: false', error(500, {}, { 'x-should-retry': 'false' }), 'retry_refused', /answered 500/],
  ['a bad image', failed('invalid_image'), 'bad_request', /No\.$/],
  ['an image that cannot be fetched', failed('failed_to_download_image'), 'bad_request', /No\.$/],
  ['a policy', failed('bio_policy'), 'bad_request', /No\.$/],
  ['a region', error(403, { code: 'unsupported_country_region_territory' }), 'auth_failed', /serve this region/],
  ['a permission', error(403, { type: 'permission_error' }), 'auth_failed', /lacks a permission/],
  ['an IP rule', error(401, { code: 'ip_not_authorized' }), 'auth_failed', /IP address is not on/],
])('%s is final, and named', async (_, reply, code, message) => {
  expect(await converse([reply], { api: 'responses' })).toMatchObject({
    result: { status: 'failed', error: { code, message: expect.stringMatching(message) } },
    retries: [],
  });
});

test.each([
  [404, '404 page not found'],
  [405, 'Method Not Allowed'],
  [200, '<!doctype html>'],
])('a base URL without /v1 that gives a %i is blamed', async (status, body) => {
  const { url } = await serve([answer(status, body)]);
  const { engine } = await spawn({ name: 'gpt-4o', baseURL: new URL(url).origin });
  expect((await engine.runResponse('Go.')).error.message).toMatch(/base URL, which at most servers ends in \/v1/);
});
