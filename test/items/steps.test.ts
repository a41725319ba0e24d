import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { latch, start } from '../support/harness.js';
import { interruptedOnce, ledgerFile, never, runOne } from './support.js';

describe('replay', () => {
  test('a rerun replays finished steps, repeated labels in order, and runs the rest', async () => {
    const ran = [];
    const { first, second } = await interruptedOnce(async (item, interrupt) => {
      const values = [];
      for (const page of [1, 2, 3]) {
        values.push(await item.step('page', () => ran.push(page) * 10));
        if (page === 2) await interrupt();
      }
      return values;
    });
    expect(first).toMatchObject({ status: 'cancelled', outcome: { status: 'degraded', reason: 'cancelled' } });
    expect(second).toMatchObject({ status: 'completed', output: [10, 20, 30], outcome: { status: 'ok' } });
    expect(ran).toEqual([1, 2, 3]);
  });

  test('concurrent branches with the same labels get their own values, whichever finished first', async () => {
    const turns = { a: latch(), b: latch(), c: latch() };
    const next = { c: 'a', a: 'b' };
    const parse = vi.fn((text) => text.toUpperCase());
    turns.c.open();
    const { second } = await interruptedOnce(async (item, interrupt) => {
      const branches = ['a', 'b', 'c'].map(async (name) => {
        const text = await item.step('fetch', () => turns[name].opened.then(() => name));
        const parsed = await item.step('parse', () => parse(text));
        turns[next[name]]?.open();
        return parsed;
      });
      const values = await Promise.all(branches);
      await interrupt();
      return values;
    });
    expect(second.output).toEqual(['A', 'B', 'C']);
    expect(parse.mock.calls.flat()).toEqual(['c', 'a', 'b']);
  });

  test('however branches with shared labels interleave and are interrupted, each gets its own values', async () => {
    const { runtime } = await start();
    const step = fc.record({
      label: fc.constantFrom('a', 'b'),
      ms: fc.nat(4),
      isNested: fc.boolean(),
      throws: fc.boolean(),
    });
    const program = fc.array(fc.array(step, { minLength: 1, maxLength: 4 }), { minLength: 2, maxLength: 4 });
    let runs = 0;
    const holds = async (branches, interruptions) => {
      const runId = `run-${runs++}`;
      const run = (stopAfter) => {
        const controller = new AbortController();
        let performed = 0;
        const follow = async (item, steps, branch) => {
          const values = [];
          for (const [index, { label, ms, isNested, throws }] of steps.entries()) {
            const work = async () => {
              await sleep((ms + stopAfter * branch) % 5);
              if (++performed === stopAfter) controller.abort();
              if (throws) throw new Error(`${branch}.${index}`);
              return `${branch}.${index}`;
            };
            values.push(
              await item.step(label, isNested ? () => item.step(label, work) : work).catch(({ message }) => message),
            );
          }
          return values;
        };
        const fn = (item) => Promise.all(branches.map((steps, branch) => follow(item, steps, branch)));
        return runOne(runtime, fn, { runId, signal: controller.signal });
      };
      for (const stopAfter of interruptions) await run(stopAfter);
      expect((await run(0)).output).toEqual(
        branches.map((steps, branch) => steps.map((_, index) => `${branch}.${index}`)),
      );
    };
    const interruptions = fc.array(fc.integer({ min: 1, max: 6 }), { minLength: 1, maxLength: 3 });
    await fc.assert(fc.asyncProperty(program, interruptions, holds), { seed: 4, numRuns: 25 });
  });

  test('the steps inside a replayed step are skipped, and shift no label outside it', async () => {
    const ran = [];
    const { second } = await interruptedOnce(async (item, interrupt) => {
      const work = (name) => item.step('work', () => ran.push(name) && name);
      const whole = await item.step('outer', async () => [await work('a'), await work('b')]);
      const plain = await work('c');
      const broken = await item.step('outer', async () => [await work('d'), await interrupt()].slice(0, 1));
      return [whole, plain, broken];
    });
    expect(second.output).toEqual([['a', 'b'], 'c', ['d']]);
    expect(ran).toEqual(['a', 'b', 'c', 'd']);
  });

  test('a failure that the code went past is replayed as that failure', async () => {
    const flaky = vi.fn().mockRejectedValueOnce(Object.assign(new Error('busy'), { code: 'EBUSY' }));
    const { second } = await interruptedOnce(async (item, interrupt) => {
      const code = await item.step('try', flaky).catch((error) => error.code);
      await item.step('after', () => 1);
      await interrupt();
      return code;
    });
    expect(second.output).toBe('EBUSY');
    expect(flaky).toHaveBeenCalledOnce();
  });

  test('an interrupted step is aborted, and runs again with the same idempotency key', async () => {
    const contexts = [];
    const { runtime } = await interruptedOnce(async (item, interrupt) => {
      await item.step('send', (context) => contexts.push(context));
      await item.step('send', (context) => contexts.push(context) && interrupt());
    });
    const [other, interrupted, again] = contexts;
    expect(contexts.map(({ signal }) => signal.aborted)).toEqual([false, true, false]);
    expect(again.idempotencyKey).toBe(interrupted.idempotencyKey);
    expect(other.idempotencyKey).not.toBe(interrupted.idempotencyKey);
    expect((await runtime.inspect('job')).steps.map(({ failure }) => failure)).toEqual([
      undefined,
      'cancelled',
      undefined,
    ]);
  });

  test('an interrupted unsafe step never runs again, even on request', async () => {
    const push = vi.fn((interrupt) => interrupt());
    const fn = (item, interrupt) => item.step('push', () => push(interrupt), { replay: 'unsafe' });
    const { runtime, second } = await interruptedOnce(fn);
    const third = await runOne(runtime, (item) => fn(item, () => {}), { rerun: 'failed' });
    for (const result of [second, third]) expect(result.error.code).toBe('outcome_unknown');
    expect(push).toHaveBeenCalledOnce();
  });

  test('nor does it after a rerun that was cancelled just as it reached that step', async () => {
    const { runtime } = await start();
    const push = vi.fn((cancel) => never(cancel()));
    const run = (afterAsking) => {
      const controller = new AbortController();
      const cancel = () => controller.abort();
      const fn = (item) =>
        Promise.all([item.step('push', () => push(cancel), { replay: 'unsafe' }), afterAsking(cancel)]);
      return runOne(runtime, fn, { signal: controller.signal });
    };
    expect((await run(() => {})).status).toBe('cancelled');
    expect((await run((cancel) => cancel())).status).toBe('cancelled');
    expect(await run(() => {})).toMatchObject({ error: { code: 'outcome_unknown' } });
    expect(push).toHaveBeenCalledOnce();
  });
});

describe('values', () => {
  test('a first run gets the value that a replay will', async () => {
    const seen = [];
    await interruptedOnce(async (item, interrupt) => {
      seen.push([
        await item.step('data', () => ({ gone: undefined, zero: -0, text: 'a\0\ud800', list: [null] })),
        await item.step('nothing', () => {}),
        await item.step('null', () => null),
      ]);
      await interrupt();
    });
    const expected = [{ zero: 0, text: 'a\0\ud800', list: [null] }, undefined, null];
    expect(seen).toStrictEqual([expected, expected]);
  });

  test('a value that cannot be stored is refused by step and path', async () => {
    const { runtime } = await start();
    const loop = { next: {} };
    loop.next = { loop };
    const cases = [
      [{ rows: [{ at: new Date() }] }, 'value.rows[0].at is an instance of Date'],
      [{ 'a b': 1n }, 'value["a b"] is a bigint'],
      [[undefined], 'value[0] is undefined'],
      [{ f() {} }, 'value.f is a function'],
      [Number.NaN, 'value is NaN'],
      [loop, 'value.next.loop is a circular reference'],
      ['x'.repeat(2 ** 24), 'the limit is 16777216'],
    ];
    const results = await runtime.map(cases.keys(), (index, item) => item.step('load', () => cases[index][0]));
    for (const [index, { error }] of results.entries()) {
      expect(error.code).toBe('unstorable_value');
      expect(error.message).toContain('"load"');
      expect(error.message).toContain(cases[index][1]);
    }
    expect((await runOne(runtime, () => new Map())).error.message).toMatch(/output of the item 0 .* instance of Map/);
  });
});

describe('limits', () => {
  test('a step timeout ends the item even if its code catches the error, and a rerun tries the step again', async () => {
    const { runtime } = await start();
    const fn = (work) => (item) => item.step('slow', work).catch(() => 'swallowed');
    const first = await runOne(runtime, fn(never), { timeouts: { stepMs: 20 } });
    expect(first).toMatchObject({ status: 'step_timeout', reason: expect.stringContaining('"slow"') });
    expect(first).not.toHaveProperty('output');
    expect(
      await runOne(
        runtime,
        fn(() => 'done'),
      ),
    ).toMatchObject({ status: 'completed', output: 'done' });
  });

  test('the step cap stops code that retries for ever, and a higher cap goes on from there', async () => {
    const { runtime } = await start();
    let ran = 0;
    const fn = async (item) => {
      for (;;) if ((await item.step('count', () => ++ran).catch(() => 0)) === 5) return ran;
    };
    expect((await runOne(runtime, fn, { maxSteps: 3 })).status).toBe('max_steps');
    expect(ran).toBe(3);
    expect(await runOne(runtime, fn, { maxSteps: 5 })).toMatchObject({ status: 'completed', output: 5 });
  });

  test('an ending rejects every step of a wide fan-out, so that the code around them can clean up', async () => {
    const { runtime } = await start();
    const item = await runtime.item({ maxSteps: 1 });
    const steps = await Promise.allSettled(Array.from({ length: 1100 }, () => item.step('wait', never)));
    expect(new Set(steps.map(({ reason }) => reason.code))).toEqual(new Set(['max_steps']));
  });

  test('a step that swallows a limit does not record its fallback', async () => {
    const { runtime } = await start();
    const fn = (item) => item.step('outer', () => item.step('inner', () => 'real').catch(() => 'fallback'));
    expect((await runOne(runtime, fn, { maxSteps: 1 })).status).toBe('max_steps');
    expect((await runOne(runtime, fn)).output).toBe('real');
  });

  test('the wall clock ends code that takes no steps, and stays spent', async () => {
    const { runtime } = await start();
    const again = vi.fn();
    expect((await runOne(runtime, never, { wallClockMs: 30 })).status).toBe('wall_clock');
    expect((await runOne(runtime, again, { wallClockMs: 30 })).status).toBe('wall_clock');
    expect(again).not.toHaveBeenCalled();
  });
});

describe('runtime.item', () => {
  test('a handle continues after a close, and once complete gives back its steps and result', async () => {
    const ledger = ledgerFile();
    const name = { runId: 'job', id: 'reports/one' };
    const { runtime: before } = await start({ ledger });
    const left = await before.item(name);
    await left.step('one', () => 1);
    await expect(left.step('two', () => Promise.reject(new Error('down')))).rejects.toThrow('down');
    await before.close();
    expect((await left.result).status).toBe('cancelled');

    const { runtime } = await start({ ledger });
    expect((await runtime.inspect('job')).status).toBe('interrupted');
    const item = await runtime.item(name);
    const result = await item.complete([await item.step('one', () => -1), await item.step('two', () => 2)]);
    expect(result).toMatchObject({ ...name, status: 'completed', output: [1, 2] });

    const finished = await runtime.item(name);
    expect(await finished.step('one', () => -1)).toBe(1);
    await expect(finished.step('three', () => 3)).rejects.toMatchObject({ code: 'item_ended' });
    expect(await finished.fail(new Error('late'))).toEqual(result);
  });

  test('an item can be failed from inside one of its own unsafe steps', async () => {
    const { runtime } = await start();
    const item = await runtime.item();
    item.step('check', () => item.fail('no good'), { replay: 'unsafe' });
    expect(await item.result).toMatchObject({ status: 'failed', error: { message: 'no good', code: 'item_failed' } });
  });

  test('misuse is refused by name', async () => {
    const { runtime } = await start();
    await runtime.spawn({ id: 'tree', adapter: { async *stream() {} } });
    const item = await runtime.item({ runId: 'job', id: 'a' });
    await expect(runtime.item({ runId: 'job', id: 'a' })).rejects.toMatchObject({ code: 'duplicate_key' });
    await expect(runtime.item({ runId: 'tree' })).rejects.toMatchObject({ code: 'run_conflict' });
    await runtime.map([1], () => 1, { runId: 'ended' });
    await expect(runtime.spawn({ id: 'ended', adapter: { async *stream() {} } })).rejects.toMatchObject({
      code: 'run_conflict',
    });
    await expect(runtime.item({ maxStep: 1 })).rejects.toThrow('Did you mean maxSteps?');
    await expect(runtime.map('abc', () => {})).rejects.toThrow('inputs must be');
    await expect(item.step('', () => {})).rejects.toThrow('label must be');
    await runtime.close();
    await expect(runtime.item()).rejects.toMatchObject({ code: 'closed' });
  });
});
