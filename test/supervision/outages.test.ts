import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import OpenAI from 'openai';
import { instrument } from 'rookery';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Limiter, WARY } from '../../src/task/limiter.js';
import { spawn } from '../models/streams.js';
import { latch, nextEvent, ofType, serve, setUp, start } from '../support/harness.js';
import { runProgram } from '../support/node.js';
import { down, spawnMany } from '../support/scripts.js';

const patient = { retry: { backoffMs: 1 } };
const fixture = (name) => new URL(`fixtures/${name}.js`, import.meta.url);

test.each([500, 503, 429])(
  'a server that has answered may say %i more often than there are attempts',
  async (status) => {
    const { engine, events } = await setUp(['up', ...Array(6).fill({ error: { status } }), 'back'], patient, {
      threads: 0,
    });
    await engine.runTask('a');
    expect((await engine.runTask('b')).text).toBe('back');
    expect(ofType(events, 'model_retry').map(({ retry }) => retry)).toEqual([1, 2, 3, 4, 5, 6]);
  },
);

test('engines on two threads wait for a server behind a forwarded port, and none is restarted', async () => {
  const server = await serve(() => 'back');
  const sockets = new Set<Socket>();
  let isUp = true;
  const forwarder = createServer((near) => {
    if (!isUp) return near.destroy();
    sockets.add(near);
    pipeline(near, connect(Number(new URL(server.url).port), '127.0.0.1'), near, () => {});
  });
  await once(forwarder.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void forwarder.close());
  const model = { ...server.model, baseURL: `http://127.0.0.1:${(forwarder.address() as AddressInfo).port}/v1` };
  const { engine, events } = await spawn(model, { threads: 2, ...patient });
  const engines = [engine, ...(await spawnMany(engine, 3))];
  await engine.runTask('a');
  isUp = false;
  for (const socket of sockets) socket.destroy();
  const pastAttempts = nextEvent(engine, 'model_retry', ({ retry }) => retry > 4);
  const results = Promise.all(engines.map((each) => each.runTask('b')));
  await pastAttempts;
  isUp = true;
  expect((await results).map(({ text }) => text)).toEqual(Array(4).fill('back'));
  expect(ofType(events, 'engine_restarted')).toEqual([]);
});

test.each([
  ['the server has never answered', [], {}, 4],
  ['attempts is given', ['up'], { attempts: 2 }, 2],
  ['patienceMs is 0', ['up'], { patienceMs: 0 }, 4],
])('nothing is waited out if %s', async (_, before, retry, tries) => {
  const { engine, server } = await setUp([...before, ...Array(tries).fill(down)], {
    retry: { backoffMs: 1, ...retry },
  });
  if (before.length > 0) await engine.runTask('a');
  expect((await engine.runTask('b')).error.code).toBe('server_error');
  server.assertDone();
});

test("a child's own patienceMs applies from the first request", async () => {
  const { engine } = await setUp([...Array(6).fill(down), 'up'], { retry: { attempts: 1, backoffMs: 1 } });
  const child = await engine.spawnChild({ retry: { patienceMs: 600_000 }, restart: 'never' });
  expect((await child.runTask('a')).text).toBe('up');
});

test('patienceMs runs out', async () => {
  const { engine } = await setUp(() => down, { retry: { patienceMs: 50, backoffMs: 1 } });
  expect((await engine.runTask('a')).error.code).toBe('server_error');
});

test('a request that always fails while the server answers another is no outage', async () => {
  const { engine } = await setUp(({ prompt }) => (prompt === 'bad' ? down : 'ok'), patient);
  const [other] = await spawnMany(engine, 1);
  await other.runTask('good');
  const failing = nextEvent(engine, 'model_retry');
  const bad = engine.runTask('bad');
  await failing;
  expect((await other.runTask('good')).text).toBe('ok');
  expect((await bad).error.code).toBe('server_error');
});

test('a cancel ends the wait', async () => {
  const { engine } = await setUp(({ prompt }) => (prompt === 'a' ? 'up' : down), patient);
  await engine.runTask('a');
  const waiting = engine.runTask('b');
  await nextEvent(engine, 'model_retry', ({ retry }) => retry > 4);
  await engine.cancel();
  expect((await waiting).status).toBe('cancelled');
});

describe("an item's instrumented client", () => {
  const loading = { error: { status: 503 } };
  async function askTwice(script, clientOptions = {}, signal = undefined) {
    const { url: baseURL, model } = await serve(script);
    const client = instrument(new OpenAI({ baseURL, apiKey: model.apiKey, ...clientOptions }));
    const ask = (content) =>
      client.chat.completions.create({ model: model.name, messages: [{ role: 'user', content }] }, { signal });
    const { runtime } = await start({ threads: 0 });
    const [result] = await runtime.map(
      [0],
      async () => (await ask('a')) && (await ask('b')).choices[0].message.content,
    );
    return result;
  }

  test("waits out more failures than the SDK's retries", async () => {
    expect((await askTwice(['up', loading, loading, loading, 'back'])).output).toBe('back');
  });

  test('does not wait if it has its own maxRetries', async () => {
    expect((await askTwice(['up', loading, 'back'], { maxRetries: 0 })).status).toBe('failed');
  });

  test('stops waiting when its caller aborts', async () => {
    const [abort, failed] = [new AbortController(), latch()];
    const script = ({ prompt }) => (prompt === 'a' ? 'up' : (failed.open() ?? loading));
    const result = askTwice(script, {}, abort.signal);
    await failed.opened;
    abort.abort();
    expect((await result).status).toBe('failed');
  });
});

describe('the limiter, on a fake clock', () => {
  function limiterThatHasAnswered() {
    vi.useFakeTimers({ toFake: ['performance', 'setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const limiter = new Limiter({});
    limiter.answered();
    return limiter;
  }

  /** A hundred callers who try again at once. Gives the time of each try, and of each giving up. */
  function crowd(limiter, isUp) {
    const began = performance.now();
    const times = { tried: [], gaveUp: [] };
    const fail = (tries, slot?) => limiter.failed({ symptom: 'unavailable' }, tries, slot);
    async function caller(tries) {
      for (let waits = true; waits; ) {
        const slot = limiter.acquire(1, tries);
        await slot.granted;
        const at = performance.now() - began;
        times.tried.push(at);
        if (isUp(at)) limiter.answered();
        waits = !isUp(at) && fail(tries, slot);
        if (!waits && !isUp(at)) times.gaveUp.push(at);
        slot.release();
      }
    }
    const all = Array.from({ length: 100 }, () => ({}));
    for (const tries of all) fail(tries);
    for (const tries of all) void caller(tries);
    return times;
  }

  test('one probe serves all, who come back gradually', async () => {
    const limiter = limiterThatHasAnswered();
    const { tried } = crowd(limiter, (at) => at > 60_000);
    await vi.advanceTimersByTimeAsync(70_000);
    const back = tried.filter((at) => at > 60_000);
    expect(tried.length - back.length).toBeLessThan(40);
    expect(back).toHaveLength(100);
    expect(back.at(-1) - back[0]).toBeGreaterThan(1_500);
    expect(limiter.shared[WARY]).toBe(0);
  });

  test('all give up after five minutes', async () => {
    const { gaveUp } = crowd(limiterThatHasAnswered(), () => false);
    await vi.advanceTimersByTimeAsync(306_000);
    expect(gaveUp).toHaveLength(100);
    expect(gaveUp[0]).toBeGreaterThanOrEqual(300_000);
  });

  test.each([1_000, 'crowded'] as const)('after a throttle of %s it stops being asked', async (throttle) => {
    const limiter = limiterThatHasAnswered();
    limiter.failed({ symptom: 'unavailable', throttle }, {}, undefined);
    expect(limiter.shared[WARY]).toBe(1);
    await vi.advanceTimersByTimeAsync(1_000);
    for (let request = 0; request < 4; request++) limiter.acquire(1).release();
    expect(limiter.shared[WARY]).toBe(0);
  });
});

describe.runIf(process.platform === 'linux')('a process', () => {
  test('with fewer descriptors than engines queues for sockets, and uses no retry', async () => {
    const short = latch();
    const server = await serve(({ prompt }) => (prompt === 'first' ? 'ok' : short.opened.then(() => 'ok')));
    const program = runProgram(fixture('few-descriptors'), server.model);
    program.child.stdout.once('data', short.open);
    expect(await program).toMatchObject({ stdout: 'short\n150 completed\n', stderr: '', code: 0 });
  });

  test('that sleeps for longer than its limits has used none of them', async () => {
    const [asked, thawed] = [latch(), latch()];
    const server = await serve(() => asked.open() ?? thawed.opened.then(() => 'awake'));
    const program = runProgram(fixture('sleeper'), server.model);
    await asked.opened;
    program.child.once('exit', thawed.open).stdout.once('data', thawed.open);
    program.child.kill('SIGUSR2');
    expect(await program).toMatchObject({ stdout: 'woke\ncompleted awake\n', stderr: '' });
  });
});
