// What jobs cost the server, and whom a transaction that is stuck holds up.
import { connectQueue } from 'rookery';
import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually } from '../agents/support.js';
import { latch, serve, start } from '../support/harness.js';
import { startLink } from '../support/link.js';
import { noPostgres } from '../support/postgres.js';
import { lockRows, waitingForLocks } from '../support/row-locks.js';
import { calls, quickTool } from '../support/scripts.js';
import { usingPostgres } from './support.js';

const { database } = usingPostgres();

describe.skipIf(noPostgres)('on Postgres', () => {
  test('a busy worker makes under 25 statements for a job of three model calls and two tool calls', async () => {
    const JOBS = 200;
    const link = await startLink(await database(), 5);
    onTestFinished(link.close);
    // Each round is answered for all jobs at once, so that how many share a commit depends little on the machine's speed.
    const rounds = [0, 1, 2].map(() => ({ asked: 0, ...latch() }));
    const { model } = await serve(async ({ round }) => {
      if (++rounds[round].asked === JOBS) rounds[round].open();
      await rounds[round].opened;
      return round < 2 ? calls(['find', {}]) : 'found';
    });
    const lookup = { model, tools: [quickTool('find', () => 'here')] };
    await start({ ledger: link.url, threads: 0, agents: { lookup }, concurrency: JOBS });
    const queue = await connectQueue({ ledger: link.url });
    onTestFinished(() => queue.close());

    const { ledger } = await link.count(async () => {
      const submitted = Array.from({ length: JOBS }, () => queue.submit('lookup', 'it', { budget: { tokens: 1e6 } }));
      const results = await Promise.all(submitted.map(async (job) => (await job).result));
      expect(results.map(({ text }) => text)).toEqual(Array(JOBS).fill('found'));
    });
    expect(ledger.statements / JOBS).toBeGreaterThan(1);
    expect(ledger.statements / JOBS).toBeLessThan(25);
  });

  test('a transaction that is stuck on one run and its account holds up no other run or account', async () => {
    const ledger = await database();
    const [asked, reply] = [latch(), latch()];
    const { model } = await serve(async ({ prompt }) => {
      if (prompt !== 'stick') return 'free';
      asked.open();
      await reply.opened;
      return 'unstuck';
    });
    const [{ runtime: stuck }, { runtime: other }] = await Promise.all([1, 2].map(() => start({ ledger, threads: 0 })));
    const late = (await stuck.spawn({ id: 'Aa', model })).runTask('stick', { accounts: ['slow'] });
    await asked.opened;
    // Recording the reply frees its hold, so that transaction stops here with the locks of its run and its account.
    const unlock = await lockRows(ledger, 'rookery_holds');
    reply.open();
    await eventually(() => waitingForLocks(ledger)).toBe(1);

    // The two ids are in one group of locks.
    const neighbour = await other.spawn({ id: 'BB', model });
    expect((await neighbour.runTask('go', { accounts: ['quick'] })).text).toBe('free');
    const sharer = (await other.spawn({ id: 'sharer', model })).runTask('go', { accounts: ['slow'] });
    await eventually(() => waitingForLocks(ledger)).toBe(2);
    await unlock();
    expect([(await late).text, (await sharer).text]).toEqual(['unstuck', 'free']);
  });
});
