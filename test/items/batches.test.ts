import { getEventListeners } from 'node:events';
import { describe, expect, test, vi } from 'vitest';
import { latch, start } from '../support/harness.js';
import { never, runOne } from './support.js';

const outputs = (results) => results.map((result) => result.output);

describe('map', () => {
  test('results come in input order, within the concurrency, and one failure spoils nothing else', async () => {
    const { runtime } = await start();
    const last = latch();
    let running = 0;
    let most = 0;
    const results = await runtime.map(
      [0, 1, 2, 3, 4],
      async (n, item) => {
        most = Math.max(most, ++running);
        if (n === 4) last.open();
        await item.step('wait', () => (n === 0 ? last.opened : undefined));
        running--;
        if (n === 2) throw new Error('two');
        return n * n;
      },
      { concurrency: 2 },
    );
    expect(outputs(results)).toEqual([0, 1, undefined, 9, 16]);
    expect(results[2]).toMatchObject({ status: 'failed', error: { message: 'two' }, outcome: { status: 'degraded' } });
    expect(most).toBe(2);
  });

  test('a rerun leaves finished items alone, and on request redoes only the step that failed', async () => {
    const { runtime } = await start();
    const paid = vi.fn((n) => n);
    const flaky = vi.fn((n) => n).mockRejectedValueOnce(new Error('down'));
    const fn = vi.fn(async (n, item) => {
      const value = await item.step('paid', () => paid(n));
      try {
        return await item.step('flaky', () => flaky(value));
      } finally {
        await item.step('clean up', () => {});
      }
    });
    const options = { runId: 'job', concurrency: 1 };
    const first = await runtime.map([1, 2], fn, options);
    expect(await runtime.map([1, 2], fn, options)).toEqual(first);
    expect(fn).toHaveBeenCalledTimes(2);

    expect(outputs(await runtime.map([1, 2], fn, { ...options, rerun: 'failed' }))).toEqual([1, 2]);
    expect(paid.mock.calls.flat()).toEqual([1, 2]);
    expect(flaky.mock.calls.flat()).toEqual([1, 2, 1]);
  });

  test('rerunning what degraded redoes that step and those after it, but no earlier or unsafe one', async () => {
    const { runtime } = await start();
    const ran = [];
    const fn = (reply) => async (item) => {
      const step = (label, value, options?) => item.step(label, () => ran.push(label) && value, options);
      await step('before', 1);
      const text = await item.step('outer', async () => [await step('fine', 1), await step('ask', reply)]);
      await step('notify', 1, { replay: 'unsafe' });
      return step('save', text[1]);
    };
    expect((await runOne(runtime, fn(' '))).outcome).toEqual({ status: 'degraded', reason: 'empty' });
    ran.length = 0;
    const again = await runOne(runtime, fn('good'), { rerun: ['degraded'] });
    expect(again).toMatchObject({ output: 'good', outcome: { status: 'ok' } });
    expect(ran).toEqual(['ask', 'save']);
    expect(await runtime.inspect('job')).toMatchObject({ worstOutcomeStatus: 'ok', degradedCount: 0 });
  });

  test('a changed input under a known key fails that item and keeps its record', async () => {
    const { runtime } = await start();
    const map = (inputs) => runtime.map(inputs, ({ n }) => n, { runId: 'job', key: ({ id }) => id });
    const a = { id: 'a', n: 1, tags: new Set(['x']) };
    await map([a, { id: 'b', n: 2 }]);
    const [same, changed] = await map([
      { n: 2, id: 'b' },
      { ...a, tags: new Set(['y']) },
    ]);
    expect(same.output).toBe(2);
    expect(changed).toMatchObject({ status: 'failed', error: { code: 'task_changed' } });
    expect(outputs(await map([a]))).toEqual([1]);
  });

  test('inputs that JSON would confuse are told apart, and bytes are compared as bytes', async () => {
    const { runtime } = await start();
    const pairs = [
      [Number.NaN, null, 'failed'],
      [Buffer.from('a'), Buffer.from('b'), 'failed'],
      [Buffer.from('a'), Uint8Array.of(97), 'completed'],
    ];
    const map = (side) =>
      runtime.map(
        pairs.map((pair) => pair[side]),
        () => {},
        { runId: 'job' },
      );
    await map(0);
    expect((await map(1)).map(({ status }) => status)).toEqual(pairs.map((pair) => pair[2]));
  });

  test('a repeated or unusable key is refused before anything runs', async () => {
    const { runtime } = await start();
    const fn = vi.fn();
    const key = (input) => input;
    await expect(runtime.map(['a', 'b', 'a'], fn, { key })).rejects.toThrow('Inputs 0 and 2 have the same key, a.');
    await expect(runtime.map(['a', undefined], fn, { key })).rejects.toThrow('The key of input 1 must be');
    expect(fn).not.toHaveBeenCalled();
  });

  test('closing the runtime cancels running and waiting inputs', async () => {
    const { runtime } = await start();
    const started = latch();
    const mapped = runtime.map([1, 2], (_n, item) => item.step('hang', () => never(started.open())), {
      concurrency: 1,
    });
    await started.opened;
    await runtime.close();
    expect((await mapped).map(({ status, reason }) => [status, reason])).toEqual([
      ['cancelled', 'The runtime was closed.'],
      ['cancelled', 'The runtime was closed.'],
    ]);
  });
});

describe('iter', () => {
  test('an endless source is read only as results are, and leaving cancels the rest and closes it', async () => {
    const { runtime } = await start();
    let taken = 0;
    let isClosed = false;
    function* numbers() {
      try {
        for (;;) yield taken++;
      } finally {
        isClosed = true;
      }
    }
    const seen = [];
    for await (const { output } of runtime.iter(numbers(), (n) => (n < 5 ? n : never()), {
      runId: 'job',
      concurrency: 3,
    })) {
      expect(taken).toBeLessThanOrEqual(output + 4);
      if (seen.push(output) === 5) break;
    }
    expect(seen).toEqual([0, 1, 2, 3, 4]);
    expect(isClosed).toBe(true);
    expect(await runtime.inspect('job')).toMatchObject({ live: false, status: 'cancelled', itemCount: taken });
  });

  test('a result is yielded, and the reader can leave, while the source is waiting', async () => {
    const { runtime } = await start();
    async function* stuck() {
      yield 1;
      await never();
    }
    const results = runtime.iter(stuck(), (n) => n + 1);
    expect((await results.next()).value.output).toBe(2);
    expect(await results.return()).toEqual({ done: true, value: undefined });
  });

  test('unordered results come as they finish, and a broken source throws after them', async () => {
    const { runtime } = await start();
    const slow = latch();
    function* source() {
      yield* ['slow', 'quick'];
      throw new Error('source broke');
    }
    const results = runtime.iter(source(), (name) => (name === 'slow' ? slow.opened : name), { ordered: false });
    expect((await results.next()).value).toMatchObject({ id: '1', output: 'quick' });
    slow.open('slow');
    expect((await results.next()).value).toMatchObject({ id: '0', output: 'slow' });
    await expect(results.next()).rejects.toThrow('source broke');
  });
});

test('each call of an agent is an item, and one with a known id is not run again', async () => {
  const { runtime } = await start();
  const work = vi.fn((text) => text.length);
  const measure = runtime.agent('measure', (text, item) => item.step('count', () => work(text)));
  const results = [
    await measure('ab'),
    await measure('ab'),
    await measure('abc', { id: 'x' }),
    await measure('abc', { id: 'x' }),
  ];
  expect(outputs(results)).toEqual([2, 2, 3, 3]);
  expect(work).toHaveBeenCalledTimes(3);
  expect(await runtime.inspect('measure')).toMatchObject({ itemCount: 3, status: 'completed', live: false });
});

test('many items share one listener on a signal, and it cancels them all', async () => {
  const { runtime } = await start();
  const controller = new AbortController();
  const begun = Array.from({ length: 20 }, () => latch());
  const results = begun.map(({ open }, n) => {
    const wait = () => {
      open();
      return never();
    };
    return runOne(runtime, (item) => item.step('wait', wait), { runId: `run-${n}`, signal: controller.signal });
  });
  await Promise.all(begun.map(({ opened }) => opened));
  expect(getEventListeners(controller.signal, 'abort')).toHaveLength(1);
  controller.abort();
  expect((await Promise.all(results)).map(({ status }) => status)).toEqual(Array(20).fill('cancelled'));
});
