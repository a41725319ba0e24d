// The clock is a fake that only the server moves, so a slow machine changes nothing.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { latch } from '../support/harness.js';
import { chunk, connect, data, EVENTS, replyIn } from './streams.js';

const options = { timeouts: { streamIdleMs: 30_000, stepMs: 600_000 }, retry: { attempts: 1 } };
const SECONDS = 100;
const repeated = (piece, count = SECONDS) => Array(count).fill(piece);

afterEach(() => vi.useRealTimers());

const stopClock = () => vi.useFakeTimers({ toFake: ['performance', 'setTimeout', 'clearTimeout'] });

/** A second passes before each piece, once the engine, which is on this thread, has received the one before. */
function paced(raw) {
  let received = latch();
  const watch = ({ response }) => {
    received.open();
    response.socket.on('data', () => received.open());
  };
  subscribe('http.client.response.finish', watch);
  onTestFinished(() => void unsubscribe('http.client.response.finish', watch));
  const beforePiece = async (index) => {
    if (index > 0) await received.opened;
    received = latch();
    if (vi.isFakeTimers()) vi.advanceTimersByTime(1000);
  };
  return { raw, beforePiece };
}

async function run(api, raw, more = {}) {
  const { engine } = await connect([paced(raw)], { api }, { ...options, ...more });
  stopClock();
  return engine.runResponse('Go.');
}

test.each([
  ['chat', ': working\n\n'],
  ['responses', data({ type: 'keepalive' })],
  ['anthropic', data({ type: 'ping' })],
])('a %s model may think behind %j', async (api, ping) => {
  expect((await run(api, [...repeated(ping), ...EVENTS[api]({ text: 'Done.' })])).text).toBe('Done.');
});

test('thinking between two blank pieces is not taken for endless whitespace', async () => {
  const [hello, blank] = [chunk({ content: 'So' }), chunk({ content: '\n' })];
  const raw = [hello, blank, ...repeated(': working\n\n'), blank, ...EVENTS.chat({ text: 'done.' })];
  expect((await run('chat', raw)).text).toBe('So\n\ndone.');
});

test('pings do not outlast stepMs', async () => {
  const timeouts = { streamIdleMs: 30_000, stepMs: 60_000 };
  expect((await run('chat', repeated(': working\n\n'), { timeouts })).status).toBe('step_timeout');
});

test.each([
  ['chat', 'text', { text: `So${' '.repeat(SECONDS)}` }],
  ['chat', 'text from its start', { text: '\n'.repeat(SECONDS) }],
  ['responses', 'reasoning', { reasoning: ' '.repeat(SECONDS) }],
  ['anthropic', 'arguments', { calls: [{ id: 'a', name: 'echo', arguments: `{${'\t'.repeat(SECONDS)}}` }] }],
])('endless whitespace in %s %s is a stall', async (api, _, reply) => {
  expect((await run(api, replyIn(api, reply, (text) => [...text]).raw)).error?.code).toBe('stream_stalled');
});

test('usage that was reported before a stall is charged', async () => {
  const [start] = EVENTS.anthropic({});
  const result = await run('anthropic', [start, ...repeated('\n')]);
  expect(result).toMatchObject({ error: { code: 'stream_stalled' }, usage: { inputTokens: 700 } });
});

test('a request may wait for a slot while its local server answers another', async () => {
  const [queued, freed] = [latch(), latch()];
  const long = paced([...repeated(chunk({ content: '.' })), ...EVENTS.chat({})]);
  const script = async ({ prompt }) => {
    if (prompt === 'First.') return long;
    queued.open();
    await freed.opened;
    return 'Served.';
  };
  const { runtime, engine, server } = await connect(script, {}, options);
  const other = await runtime.spawn({ id: 'other', model: server.model, ...options });
  stopClock();
  const waiting = engine.runResponse('Second.');
  await queued.opened;
  await other.runResponse('First.');
  freed.open();
  expect((await waiting).text).toBe('Served.');
});
