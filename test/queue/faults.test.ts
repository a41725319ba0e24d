import { describe, expect, test } from 'vitest';
import { latch } from '../support/harness.js';
import { noPostgres, sql } from '../support/postgres.js';
import { collect, payScript, usingPostgres } from './support.js';

const fleet = usingPostgres();
const tokensOf = ({ inputTokens, outputTokens }) => inputTokens + outputTokens;

/** A model whose bank holds its first `count` payments until `release`. */
function slowBank(count) {
  const [paying, released] = [latch(), latch()];
  let payments = 0;
  const script = async (request) => {
    if (!request.prompt.startsWith('bank')) return payScript(request);
    if (++payments === count) paying.open();
    await released.opened;
    return 'ok';
  };
  return { script, paying: paying.opened, release: released.open };
}

/** Saves waiting for a dead worker's tickets to come round again. Its leases end with its process. */
function expireTickets(url) {
  return sql(
    url,
    `UPDATE bullmq.job SET locked_until_ms = 0, stalled_marked = true WHERE state = 'active';
    DELETE FROM bullmq.meta WHERE field = 'stalled-check'`,
  );
}

describe.skipIf(noPostgres)('workers', () => {
  test('finish 200 jobs within their budget, paying no one twice, through a kill, a freeze and a restart of Postgres', {
    timeout: 240_000,
  }, async () => {
    const usage = { inputTokens: 20, outputTokens: 100 };
    const hit = {};
    const midway = latch();
    let [payments, billed] = [0, 0];
    const script = ({ prompt, round, tools, last }) => {
      const [word, to, pid] = prompt.split(' ');
      if (word !== 'bank') {
        billed += tokensOf(usage);
        const pays = tools.includes('pay') && round === 0;
        return { usage, latencyMs: 20, ...(pays ? payScript({ prompt, round, tools }) : { text: last.content }) };
      }
      // Each blow falls on a worker that has made a payment and not yet recorded it.
      const strike = (signal) => {
        hit[signal] = { to, pid: Number(pid) };
        process.kill(Number(pid), signal);
      };
      payments++;
      if (payments >= 20 && !hit.SIGKILL) strike('SIGKILL');
      else if (payments >= 45 && !hit.SIGSTOP && Number(pid) !== hit.SIGKILL.pid) strike('SIGSTOP');
      if (payments === 70) midway.open();
      return 'ok';
    };
    const { queue, worker, postgres, runtime, effects } = await fleet(script, {
      LEASE_MS: '2000',
      ONLY: 'payer,steps',
    });
    const workers = await Promise.all([1, 2, 3].map(() => worker({}, '--concurrency', '4')));
    const names = (prefix) => Array.from({ length: 100 }, (_, index) => `${prefix}${index}`);
    const options = { runId: 'payroll', budget: { tokens: 40_000 }, key: (name) => name };
    await Promise.all([queue.map('payer', names('tree'), options), queue.map('steps', names('item'), options)]);
    const batch = await queue.attach('payroll');
    const settled = batch.results;

    await midway.opened;
    await postgres.restart('immediate');
    // The frozen worker's jobs are among these, so its lease has run out and they have been taken over.
    const paused = await settled;
    const reader = await runtime();
    const { usage: spent } = await reader.inspect('payroll');
    expect(new Set(paused.map(({ status }) => status))).toEqual(new Set(['completed', 'budget_exceeded']));
    expect(billed).toBeLessThanOrEqual(tokensOf(spent));
    expect(tokensOf(spent)).toBeLessThanOrEqual(40_000);

    process.kill(hit.SIGSTOP.pid, 'SIGCONT');
    await queue.setBudget('payroll', { tokens: 200_000 });
    const results = await batch.results;
    expect(results.map(({ status }) => status)).toEqual(Array(200).fill('completed'));

    // The thawed worker is of use again, and has had its chance to write what it should not.
    const [thawed] = workers.filter(({ child }) => child.pid === hit.SIGSTOP.pid);
    const [unharmed] = workers.filter(({ child }) => child !== thawed.child && child.pid !== hit.SIGKILL.pid);
    unharmed.child.kill('SIGTERM');
    expect((await unharmed.exited).code).toBe(0);
    expect((await (await queue.submit('payer', 'late')).result).status).toBe('completed');
    expect(await batch.results).toEqual(results);

    const paid = effects();
    expect(paid).toHaveLength(new Set(paid).size);
    const receipts = new Map(results.map(({ id, text, output }) => [id.split('/')[1], text ?? output[1]]));
    for (const [to, receipt] of receipts) {
      if (receipt === 'paid') expect(paid).toContain(to);
      else expect(receipt).toMatch(/unknown/);
    }
    for (const { to } of Object.values(hit)) expect(receipts.get(to)).toMatch(/unknown/);
    // The thawed worker may yet claim a job, to find that it has ended.
    await expect
      .poll(async () => (await reader.inspect('payroll', { limit: 1 })).live, { timeout: 30_000 })
      .toBe(false);
    const run = await reader.inspect('payroll', { limit: 1 });
    expect(run).toMatchObject({ status: 'completed', engineCount: 100, itemCount: 100 });
    expect(tokensOf(run.usage)).toBe(results.reduce((sum, result) => sum + tokensOf(result.usage), 0));
  });

  test('drain on SIGTERM: running steps finish, no others begin, and another worker goes on', async () => {
    const bank = slowBank(2);
    const { queue, worker, server, effects } = await fleet(bank.script, { ONLY: 'payer,steps' });
    const first = await worker();
    const jobs = [await queue.submit('payer', 'ann'), await queue.submit('steps', 'bob')];
    const events = collect(jobs[0].events());
    await bank.paying;
    first.child.kill('SIGTERM');
    await first.until(/Stopping/);
    jobs.push(await queue.submit('payer', 'cy'));
    bank.release();
    const { code, stderr } = await first.exited;
    expect([code, stderr.match(/was handed back/g).length]).toEqual([0, 2]);
    expect(server.requests).toHaveLength(4);

    await worker();
    expect(await Promise.all(jobs.map((job) => job.result))).toMatchObject([
      { text: 'done ann' },
      { output: ['done before bob', 'paid', 'done after bob'] },
      { text: 'done cy' },
    ]);
    expect(server.requests).toHaveLength(9);
    expect(effects().sort()).toEqual(['ann', 'bob', 'cy']);
    expect((await events).filter(({ type }) => type === 'turn_complete')).toMatchObject([
      { result: { status: 'completed', toolResults: [{ result: 'paid' }] } },
    ]);
  });

  test('give up on a step that outlasts the drain, and it is not run again', async () => {
    const bank = slowBank(2);
    const { queue, worker, effects } = await fleet(bank.script, { ONLY: 'payer,steps', DRAIN_MS: '50' });
    const first = await worker();
    const jobs = [await queue.submit('payer', 'ann'), await queue.submit('steps', 'bob')];
    await Promise.all([bank.paying.then(() => first.child.kill('SIGTERM')), bank.paying.then(() => worker())]);
    expect((await first.exited).code).toBe(0);
    const [tree, item] = await Promise.all(jobs.map((job) => job.result));
    expect([tree.status, item.output[1]]).toEqual(['completed', 'outcome_unknown']);
    expect(effects().sort()).toEqual(['ann', 'bob']);
  });

  test('leave a job cancelled whose owner died before it heard', async () => {
    const bank = slowBank(1);
    const { queue, worker, server, runtime, url } = await fleet(bank.script, { ONLY: 'payer' });
    const first = await worker();
    const job = await queue.submit('payer', 'ann', { runId: 'r' });
    await bank.paying;
    first.child.kill('SIGSTOP');
    await job.cancel();
    first.child.kill('SIGKILL');
    await first.exited;
    await expireTickets(url);
    await worker();
    expect((await job.result).status).toBe('cancelled');
    expect(server.requests).toHaveLength(2);
    expect((await (await runtime()).inspect('r')).status).toBe('cancelled');
  });

  test('stop taking a job that has brought down ten of them, or was beside it each time', async () => {
    const bank = slowBank(1);
    const { queue, worker, url } = await fleet(bank.script, { ONLY: 'poison,steps' });
    const first = await worker();
    const beside = await queue.submit('steps', 'ann');
    await bank.paying;
    const jobs = [beside, await queue.submit('poison')];
    expect((await first.exited).signal).toBe('SIGKILL');
    await sql(url, 'UPDATE rookery_jobs SET losses = 9');
    await expireTickets(url);
    const second = await worker();
    const lost = { status: 'failed', error: { code: 'worker_lost' } };
    expect(await Promise.race([Promise.all(jobs.map((job) => job.result)), second.exited])).toMatchObject([lost, lost]);
  });
});
