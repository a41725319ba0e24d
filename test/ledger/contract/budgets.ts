import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Bill } from '../../../src/task/bill.js';
import { reserve } from '../../../src/task/reserve.js';
import { begun, done, holding, open, usage, working } from '../support.js';

export function budgets(fresh, startPeer) {
  test('each refusal says why, names its budget, and begins nothing', async () => {
    const ledger = await open(await fresh());
    await working(ledger, 'r', { budget: { tokens: 100 } });
    const task = await working(ledger, 'r/a', { budget: { usd: 1, tokens: 50 } });
    const other = await working(ledger, 'r/b');
    const why = async (hold) => {
      const refusal = await ledger.call('begin', { ...task, step: begun(1), hold: { bounded: true, ...hold } });
      return `${refusal?.why} ${refusal?.nodeId}`;
    };
    expect(await why({ usage: usage(1), bounded: false })).toBe('unbounded r');
    expect(await why({ usage: { ...usage(1), unpriced: true } })).toBe('unpriced r/a');
    expect(await why({ usage: usage(101) })).toBe('exceeded r');
    expect(await why({ usage: usage(51) })).toBe('exceeded r/a');
    await ledger.call('begin', holding(other, 1, 90));
    expect(await why({ usage: usage(11) })).toBe('wait r');
    expect(await why({ usage: usage(11, 1.01) })).toBe('exceeded r/a');
    expect((await ledger.call('steps', task)).steps).toEqual([]);

    await ledger.call('finish', { ...other, step: done(1, { usage: usage(50) }) });
    expect(await ledger.call('begin', holding(task, 1, 50))).toBeUndefined();
    expect(await ledger.call('begin', holding(task, 1, 50))).toBeUndefined();
  });

  test('dollars that fit exactly are not refused for rounding', async () => {
    const ledger = await open(await fresh());
    const task = await working(ledger, 'r', { budget: { usd: 0.3 } });
    for (const n of [1, 2, 3]) {
      expect(await ledger.call('begin', holding(task, n, 1, 0.1))).toBeUndefined();
      await ledger.call('finish', { ...task, step: done(n, { usage: usage(1, 0.1) }) });
    }
    expect((await ledger.call('begin', holding(task, 4, 1, 1e-8))).why).toBe('exceeded');
  });

  test('a top-up survives a rerun with the same budget or none, but not with another', async () => {
    const ledger = await open(await fresh());
    const attach = async (budget) =>
      (await ledger.call('attach', { id: 'r', kind: 'group', purpose: 'x', budget })).budget;
    await attach({ usd: 1, tokens: 9 });
    await ledger.call('setBudget', { id: 'r', budget: { usd: 5 } });
    expect(await attach({ tokens: 9, usd: 1 })).toEqual({ usd: 5 });
    expect(await attach(undefined)).toEqual({ usd: 5 });
    expect(await attach({ usd: 2 })).toEqual({ usd: 2 });
    await expect(ledger.call('setBudget', { id: 'r', budget: { usd: Number.NaN } })).rejects.toThrow('budget.usd');
    await expect(ledger.call('setBudget', { id: 'r', budget: { tokens: 1.5 } })).rejects.toThrow('budget.tokens');
  });

  test('an abandoned call is charged its hold once, and a begun tool stays begun', async () => {
    const ledger = await open(await fresh());
    await working(ledger, 'r');
    const task = await working(ledger, 'r/a');
    await ledger.call('begin', holding(task, 1, 40, 0.25));
    await ledger.call('begin', { ...task, step: begun(2, { kind: 'tool' }) });
    await ledger.call('abandon', task);
    await ledger.call('abandon', task);
    const charged = { ...usage(40, 0.25), estimated: true };
    expect((await ledger.call('steps', task)).steps).toMatchObject([
      { status: 'lost', usage: charged },
      { status: 'begun' },
    ]);
    expect((await ledger.call('node', { id: 'r' })).spent).toEqual(charged);
  });

  test('however two connections interleave calls, each is answered as plain arithmetic would', async () => {
    const target = await fresh();
    const ledgers = [await open(target), await open(target)];
    const move = fc.record({
      kind: fc.constantFrom('begin', 'begin', 'finish', 'abandon'),
      child: fc.nat(1),
      n: fc.nat(1),
      tokens: fc.nat(45),
    });
    const batches = fc.array(fc.tuple(fc.nat(1), fc.array(move, { maxLength: 4 })), { minLength: 5, maxLength: 10 });
    let runs = 0;
    const property = fc.asyncProperty(batches, async (turns) => {
      const id = `r${++runs}`;
      await working(ledgers[0], id, { budget: { tokens: 100 } });
      const tasks = [await working(ledgers[0], `${id}/a`), await working(ledgers[1], `${id}/b`)];
      const holds = [
        [0, 0],
        [0, 0],
      ];
      let spent = 0;

      async function play(ledger, { kind, child, n, tokens }) {
        const [task, own] = [tasks[child], holds[child]];
        if (kind === 'begin') {
          const others = holds.flat().reduce((a, b) => a + b) - own[n];
          const why = spent + tokens > 100 ? 'exceeded' : spent + others + tokens > 100 ? 'wait' : undefined;
          if (!why) own[n] = tokens;
          expect((await ledger.call('begin', holding(task, n + 1, tokens)))?.why).toBe(why);
        } else if (kind === 'finish') {
          [spent, own[n]] = [spent + (tokens >> 2), 0];
          await ledger.call('finish', { ...task, step: done(n + 1, { usage: usage(tokens >> 2) }) });
        } else {
          [spent, holds[child]] = [spent + own[0] + own[1], [0, 0]];
          await ledger.call('abandon', task);
        }
      }

      for (const [at, moves] of turns) await Promise.all(moves.map((each) => play(ledgers[at], each)));
      for (const ledger of ledgers) expect((await ledger.call('node', { id })).spent.inputTokens).toBe(spent);
    });
    await fc.assert(property, { seed: 4, numRuns: 15 });
  });

  test('three processes that start together make one ledger and never hold more than its budget', async () => {
    const target = await fresh('unmade');
    const peers = [startPeer(), startPeer(), startPeer()];
    await Promise.all(peers.map((peer) => peer.ask('open', target)));
    const granted = await Promise.all(
      peers.map(async (peer, index) => {
        await peer.call('attach', { id: 'r', kind: 'group', purpose: 'x', budget: { tokens: 300 } });
        const task = await working(peer, `r/${index}`);
        let count = 0;
        while (!(await peer.call('begin', holding(task, count + 1, 10)))) {
          if (++count % 2) await peer.call('finish', { ...task, step: done(count, { usage: usage(10) }) });
        }
        return count;
      }),
    );
    expect(granted.reduce((a, b) => a + b)).toBe(30);
    const finished = granted.reduce((sum, count) => sum + Math.ceil(count / 2), 0);
    expect((await peers[0].call('node', { id: 'r' })).spent.inputTokens).toBe(finished * 10);
  });

  test('waiters go in order, only the first asks again, and one that gives up begins nothing', async () => {
    const real = await open(await fresh());
    const task = await working(real, 'r', { budget: { tokens: 100 } });
    await real.call('begin', holding(task, 1, 90));
    const asked = [];
    const ledger = { call: (operation, args) => asked.push(args.step.n) && real.call(operation, args) };
    const waiting = [];
    const order = [];
    const billOf = async (inputTokens) => {
      const bounds = () => ({ inputTokens, outputTokens: 0, fixed: true });
      const bill = await Bill.for({ label: 'call', likelyInputTokens: inputTokens, bounds }, undefined);
      bill.bound();
      return bill;
    };
    const bills = { 5: await billOf(5), 60: await billOf(60), 95: await billOf(95) };
    const wait = (n, tokens, { signal } = new AbortController()) =>
      reserve(ledger, { ...task, step: begun(n) }, bills[tokens], { signal, onWait: () => waiting.push(n) }).then(
        (pause) => order.push([n, pause?.status]),
      );

    const large = wait(2, 60);
    await expect.poll(() => waiting, { timeout: 30_000 }).toEqual([2]);
    const quitter = new AbortController();
    const [quit, small, tooLarge] = [wait(3, 5, quitter), wait(4, 5), wait(5, 95)];
    quitter.abort(new Error('enough'));
    await expect(quit).rejects.toThrow('enough');
    const before = asked.length;
    await expect.poll(() => asked.length, { timeout: 30_000 }).toBeGreaterThan(before + 1);
    expect(new Set(asked)).toEqual(new Set([2]));

    await real.call('finish', { ...task, step: done(1, { usage: usage(10) }) });
    await Promise.all([large, small, tooLarge]);
    expect(order).toEqual([
      [2, undefined],
      [4, undefined],
      [5, 'budget_exceeded'],
    ]);
    expect(waiting).toEqual([2, 3, 4, 5]);
    expect((await real.call('steps', task)).steps.map((step) => step.n)).toEqual([1, 2, 4]);
  });
}
