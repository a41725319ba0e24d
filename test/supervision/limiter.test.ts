import { afterEach, describe, expect, test, vi } from 'vitest';
import { Limiter } from '../../src/task/limiter.js';
import { nextEvent, serve, setUp } from '../support/harness.js';
import { calls, spawnMany } from '../support/scripts.js';

const waitsFor = async (runtime, id) => (await runtime.inspect('lead')).nodes.find((node) => node.id === id).waitingFor;

test('with one request at a time, a tree three deep completes across two threads', async () => {
  let inFlight = 0;
  let most = 0;
  const script = ({ prompt, round }) => {
    most = Math.max(most, ++inFlight);
    const next = ['delegate', { agent: 'w', task: String(Number(prompt) + 1) }];
    return {
      text: ['a', 'b'],
      pieceMs: 2,
      beforePiece: (n) => n && inFlight--,
      ...(round === 0 && prompt < 3 && calls(next, next)),
    };
  };
  const { engine, server } = await setUp(
    script,
    { subAgents: { w: { description: 'w', inheritTools: true } } },
    { limits: { maxConcurrentRequests: 1 } },
  );
  expect((await engine.runTask('0')).status).toBe('completed');
  expect([most, server.requests.length]).toEqual([1, 15 + 7]);
});

test('a 429 pauses every engine on that provider, and no other', async () => {
  const limited = { error: { status: 429, headers: { 'retry-after': '50' } } };
  const { engine, runtime, server } = await setUp([limited]);
  const [sibling] = await spawnMany(engine, 1);
  const elsewhere = await engine.spawnChild({ model: (await serve(['unaffected'])).model });
  const first = engine.runTask('a');
  await nextEvent(engine, 'model_retry');
  const second = sibling.runTask('b');
  await expect.poll(() => waitsFor(runtime, sibling.id), { timeout: 30_000 }).toBe('limiter');
  expect(await waitsFor(runtime, 'lead')).toBe('backoff');
  expect((await elsewhere.runTask('c')).text).toBe('unaffected');
  await engine.cancel();
  expect([(await first).status, (await second).status, server.requests.length]).toEqual(['cancelled', 'cancelled', 1]);
});

test('requestsPerMinute holds across threads', async () => {
  const { engine, runtime, server } = await setUp(() => 'ok', {}, { limits: { requestsPerMinute: 2 } });
  const children = await spawnMany(engine, 3);
  await Promise.all(children.slice(0, 2).map((child) => child.runTask('go')));
  void children[2].runTask('go');
  await expect.poll(() => waitsFor(runtime, children[2].id), { timeout: 30_000 }).toBe('limiter');
  expect(server.requests).toHaveLength(2);
});

describe('on a fake clock, since a window is a minute long', () => {
  afterEach(() => vi.useRealTimers());

  /** When each request was let through. */
  async function admissions(limits, sizes, prepare = (_limiter) => {}, used = undefined) {
    vi.useFakeTimers();
    const limiter = new Limiter(limits);
    const start = performance.now();
    prepare(limiter);
    const times = sizes.map(async (tokens) => {
      const slot = limiter.acquire(tokens);
      await slot.granted;
      slot.release(used);
      return performance.now() - start;
    });
    await vi.runAllTimersAsync();
    return Promise.all(times);
  }

  test('the window slides', async () => {
    expect(await admissions({ requestsPerMinute: 2 }, [1, 1, 1, 1, 1])).toEqual([0, 0, 60_000, 60_000, 120_000]);
  });

  test('tokens are counted, and a request larger than the limit goes alone', async () => {
    expect(await admissions({ tokensPerMinute: 100 }, [60, 40, 10, 500])).toEqual([0, 0, 60_000, 120_000]);
  });

  test('real usage replaces the estimate', async () => {
    expect(await admissions({ tokensPerMinute: 100 }, [10, 95], undefined, 5)).toEqual([0, 0]);
  });

  test('after a pause the queue comes back staggered', async () => {
    expect(await admissions({}, [1, 1, 1], (limiter) => limiter.pause(1_000))).toEqual([1_000, 1_050, 1_100]);
  });

  test('and those who come later are not, however long the queue stays', async () => {
    const later = [];
    const pauseThenCrowd = (limiter) => {
      limiter.pause(1_000);
      const start = performance.now();
      const join = () => limiter.acquire(1).granted.then(() => later.push(performance.now() - start));
      setTimeout(() => [1, 2, 3].map(join), 1_010);
    };
    await admissions({}, [1, 1], pauseThenCrowd);
    expect(later).toEqual([1_050, 1_050, 1_050]);
  });
});
