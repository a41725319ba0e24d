import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { settlesWithin } from '../../../src/core/async.js';
import { codeOf, done, holding, open, own, usage, working } from '../support.js';

const PATIENT = { timeout: 30_000 };
const HOUR = 3_600_000;

export function ownership(fresh, startPeer) {
  test('a lease excludes its ancestors and descendants but not its siblings, until it is released', async () => {
    const target = await fresh();
    const [ledger, other] = [await open(target), await open(target)];
    const lease = await own(ledger, 'r/a');
    for (const key of ['r', 'r/a', 'r/a/b']) {
      expect(await codeOf(own(ledger, key))).toBe('run_owned');
      await expect(own(other, key)).rejects.toThrow(`process ${process.pid} on ${hostname()}`);
    }
    await own(other, 'r/a-1');
    await lease.release();
    await own(other, 'r/a');
    expect(await codeOf(ledger.call('attach', { id: 'r', kind: 'group', purpose: 'x' }, lease.fence))).toBe(
      'ownership_lost',
    );
    await other.close();
    await own(ledger, 'r');
  });

  test('of many that claim together, one wins', async () => {
    const target = await fresh('unmade');
    const ledgers = await Promise.all([1, 2, 3, 4].map(() => open(target)));
    const codes = await Promise.all(ledgers.map((ledger, index) => codeOf(own(ledger, index % 2 ? 'r' : 'r/a'))));
    expect(codes.filter((code) => code === 'run_owned').length).toBeGreaterThanOrEqual(3);
    expect(codes).toContain('no error');
  });

  test("a killed owner's work is taken over at once, and its calls in flight are charged", async () => {
    const target = await fresh();
    const peer = startPeer();
    await peer.ask('open', target, { leaseMs: HOUR });
    await peer.call('attach', { id: 'r', kind: 'group', purpose: 'x', budget: { tokens: 100 } });
    for (const id of ['r/a', 'r/b']) {
      const fence = await peer.ask('claim', id);
      await peer.call('begin', holding(await working(peer, id), 1, 40), fence);
    }
    const ledger = await open(target);
    const before = await ledger.call('inspect', { runId: 'r' });
    expect(before).toMatchObject({ status: 'running', live: true });

    await peer.kill();
    const after = await ledger.call('inspect', { runId: 'r', since: before.version });
    expect(after).toMatchObject({ status: 'interrupted', live: false });
    expect(after.nodes.map((node) => node.status)).toEqual(['idle', 'interrupted', 'interrupted']);
    const { fence } = await own(ledger, 'r/a');
    expect((await ledger.call('node', { id: 'r' })).spent).toEqual({ ...usage(40), estimated: true });
    // Nobody has claimed r/b, and its hold must not be waited for.
    expect((await ledger.call('begin', holding({ nodeId: 'r/a', taskId: 't' }, 2, 30), fence)).why).toBe('exceeded');
  });

  test('an owner that froze past its lease is replaced, is told so, and can write nothing more', async () => {
    const target = await fresh();
    const peer = startPeer();
    const ledger = await open(target);
    await peer.ask('open', target, { leaseMs: 400 });
    const task = await working(ledger, 'r');
    const fence = await peer.ask('claim', 'r');
    async function takeOver() {
      const claim = codeOf(own(ledger, 'r'));
      // Frozen in the middle of a renewal it holds SQLite's lock, so then it is thawed and frozen again.
      while (!(await settlesWithin(claim, 250))) {
        peer.child.kill('SIGCONT');
        await peer.ask('heard');
        peer.child.kill('SIGSTOP');
      }
      return claim;
    }
    peer.child.kill('SIGSTOP');
    await expect.poll(takeOver, PATIENT).toBe('no error');
    peer.child.kill('SIGCONT');
    expect(await codeOf(peer.call('finish', { ...task, step: done(1) }, fence))).toBe('ownership_lost');
    await expect.poll(() => peer.ask('heard'), PATIENT).toEqual(['lost']);
    expect((await ledger.call('steps', task)).steps).toEqual([]);
  });

  test('an owner whose main thread is blocked keeps renewing its lease', async () => {
    const target = await fresh();
    const peer = startPeer();
    const ledger = await open(target);
    await working(ledger, 'r');
    await peer.ask('open', target, { leaseMs: 400 });
    await peer.ask('claim', 'r');
    await peer.ask('block');
    await sleep(500);
    // Reading takes nothing over, so a renewal that comes late still counts.
    await expect.poll(async () => (await ledger.call('runs', {}))[0].live, PATIENT).toBe(true);
  });
}
