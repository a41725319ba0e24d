import { connectQueue } from 'rookery';
import { describe, expect, onTestFinished, test } from 'vitest';
import { latch, ofType } from '../support/harness.js';
import { noPostgres, sql } from '../support/postgres.js';
import { collect, firstOf, payScript, usingOneWorker, usingPostgres } from './support.js';

const fleet = usingPostgres();
const statuses = (results) => results.map((result) => result.status);

describe.skipIf(noPostgres)('submitted jobs', () => {
  test('wait for a worker unless they are cancelled, and give their events and results to any process', async () => {
    const { queue, worker, runtime, warnings, url, server } = await fleet();
    const early = await queue.submit('payer', 'early', { runId: 'early' });
    await early.cancel();
    expect((await early.result).status).toBe('cancelled');
    const job = await queue.submit('payer', 'ann', { runId: 'one' });
    const reader = await runtime();
    expect(warnings).toEqual(['No worker serves payer yet, so its work waits']);
    expect(await reader.runs({ status: 'queued' })).toMatchObject([{ id: 'one', purpose: 'payer' }]);

    await worker({ ONLY: 'plain,payer' }, '--concurrency', '1');
    const events = await collect(job.events());
    const result = await job.result;
    expect(result).toMatchObject({ id: 'one/0', status: 'completed', text: 'done ann', outcome: { status: 'ok' } });
    expect(events[0]).toMatchObject({ type: 'engine_spawned', engineId: 'one/0', runId: 'one' });
    expect(events.at(-1)).toMatchObject({ type: 'turn_complete', result: { usage: result.usage } });
    expect(ofType(events, 'tool_end')).toMatchObject([{ name: 'pay', result: 'paid' }]);
    expect(ofType(events, 'text_delta').reduce((text, event) => text + event.text, '')).toBe('done ann');
    expect(await reader.inspect('one')).toMatchObject({ status: 'completed', live: false, usage: result.usage });

    await using other = await connectQueue({ ledger: url });
    const batch = await other.attach('one');
    expect(await batch.results).toEqual([result]);
    expect(await collect(batch.events())).toEqual(events);
    await queue.submit('plain', 1);
    expect(warnings).toHaveLength(1);
    expect((await reader.inspect('early')).status).toBe('cancelled');
    expect(server.requests.map(({ prompt }) => prompt)).not.toContain('early');
  });

  test('hold no worker while they wait for an approval, and go on after one from anywhere', async () => {
    const { queue, worker, runtime, cli, effects } = await fleet((request) =>
      request.tools.includes('delegate') && request.round === 0
        ? { toolCalls: [{ name: 'delegate', args: { agent: 'clerk', task: 'dee' } }] }
        : payScript(request),
    );
    const running = await worker({ ONLY: 'careful,lead' }, '--concurrency', '1');
    const batch = await queue.map('careful', ['ann', 'bob', 'cy'], { runId: 'r' });
    const jobs = [...batch.jobs, await queue.submit('lead', 'go', { runId: 'r', key: 3 })];
    const results = Promise.all(jobs.map((job) => job.result));
    const asked = await Promise.all(jobs.map((job) => firstOf(job, 'approval_requested')));
    await running.until(/(is waiting[\s\S]*){4}/);
    const reader = await runtime();
    expect(await reader.inspect('r')).toMatchObject({ status: 'suspended', live: false, pendingApprovals: 4 });
    expect(await Promise.race([results, 'pending'])).toBe('pending');

    await reader.approve(asked[0].approvalId);
    expect((await cli(['deny', asked[1].approvalId, 'no'])).code).toBe(0);
    await jobs[2].cancel();
    await queue.approve(asked[3].approvalId);
    expect(statuses(await results)).toEqual(['completed', 'completed', 'cancelled', 'completed']);
    expect(effects().sort()).toEqual(['ann', 'dee']);

    const events = await collect(jobs[0].events());
    expect(ofType(events, 'turn_complete')).toMatchObject([{ result: { status: 'completed' } }]);
    expect(events.every((event, index) => index === 0 || event.seq > events[index - 1].seq)).toBe(true);
  });

  test('that were submitted before any worker ran are each run once, and so are those that the queue was never told of', async () => {
    const { queue, url, warnings, worker, server } = await fleet();
    const jobs = await Promise.all(
      Array.from({ length: 40 }, (_, key) => queue.submit('plain', `n${key}`, { runId: 'r', key })),
    );
    await worker({ ONLY: 'plain' });
    await Promise.all(jobs.map((job) => job.result));
    expect([server.requests.length, warnings.length]).toEqual([40, 1]);

    // As if the notification had been lost.
    await sql(
      url,
      `INSERT INTO rookery_jobs (id, agent, state, due_at, input) VALUES ('r/late', 'plain', 'due', 0, '"late"')`,
    );
    expect((await (await queue.attach('r')).results).at(-1).text).toBe('done late');
  });

  test('go only to workers of their own agent and ledger', async () => {
    const { queue, worker, url } = await fleet();
    await sql(url, 'CREATE SCHEMA other; CREATE SCHEMA spare');
    const otherUrl = `${url}?options=-csearch_path%3Dother`;
    const other = await connectQueue({ ledger: otherUrl, logger: { ...console, warn() {} } });
    onTestFinished(() => other.close());
    const jobs = [await queue.submit('payer', 'mine'), await other.submit('plain', 'theirs')];
    await worker({ ONLY: 'plain' });
    expect((await (await queue.submit('plain', 'served')).result).text).toBe('done served');
    // The ledger that this worker finds is not in its current schema.
    const ROOKERY_LEDGER = `${url}?options=-csearch_path%3Dspare,other`;
    await Promise.all([worker({ ONLY: 'payer' }), worker({ ONLY: 'plain', ROOKERY_LEDGER })]);
    expect(await Promise.all(jobs.map((job) => job.result))).toMatchObject([
      { text: 'done mine' },
      { text: 'done theirs' },
    ]);
  });
});

describe.skipIf(noPostgres)('jobs on a running worker', () => {
  const served = usingOneWorker(fleet.database);

  test('carry any JSON there and back, under any key, and fail alone', async () => {
    const { queue, runtime, hasSaid } = await served(({ prompt }) => JSON.stringify({ to: prompt.split('\n')[0] }));
    const inputs = ['nul \0 and \ud800', null, { "'; --": [1.5, '\\u0000'] }, '😀'.repeat(200_000), undefined];
    const keys = ['a/b:c', '%2F', "it's", '7', '{"é",}'];
    const batch = await queue.map('echo', inputs, { runId: 'odd: "run"', key: (_, index) => keys[index] });
    expect((await batch.results).map(({ status, output }) => [status, output])).toEqual(
      inputs.map((input) => ['completed', input]),
    );

    const [good, bad] = await (await queue.map('typed', [{ city: 'oslo' }, {}], { runId: 'typed' })).results;
    expect(good.output).toEqual({ to: 'Weather in OSLO' });
    expect(bad).toMatchObject({ status: 'failed', error: { code: 'invalid_input' } });
    expect(await (await runtime()).inspect('typed')).toMatchObject({ status: 'failed', live: false });
    expect((await (await queue.submit('payer')).result).reason).toMatch(/makes no prompt: there is none/);
    expect((await (await queue.submit('careless')).result).output).toBe('fine');
    await hasSaid(/never awaited: nobody waits/);
    expect(await (await queue.map('echo', [])).results).toEqual([]);
  });

  test('fail their run too when the task completes with an output that cannot be stored', async () => {
    const { queue, runtime } = await served(() => '{"to":"ann"}');
    const job = await queue.submit('mapped', 'go', { runId: 'endless' });
    expect(await job.result).toMatchObject({ status: 'failed', error: { code: 'unstorable_value' } });
    expect(await (await runtime()).inspect('endless')).toMatchObject({
      status: 'failed',
      worstOutcomeStatus: 'failed',
    });
  });

  test('run once however often they are submitted, and bad ones are refused whole', async () => {
    const { queue, effects, runtime } = await served();
    const submit = (inputs, options = {}) => queue.map('payer', inputs, { runId: 'pay', ...options });
    await Promise.all([submit(['a', 'b']), submit(['a', 'b'])]);
    await (await submit(['a', 'b'])).results;
    expect(statuses(await (await submit(['a', 'b', 'c'])).results)).toEqual(Array(3).fill('completed'));

    const reader = await runtime();
    await reader.spawn({ id: 'tree', model: { name: 'm', apiKey: 'k' } });
    const endless = function* () {
      for (;;) yield 0;
    };
    const refusals = {
      task_changed: [() => submit(['a', 'x', 'c', 'd']), () => queue.submit('echo', 'a', { runId: 'pay' })],
      duplicate_key: [() => submit(['d', 'e'], { key: () => 'same' })],
      unstorable_value: [() => submit(['d', new Date()], { key: (_, index) => index + 10 })],
      run_conflict: [() => submit(['d'], { runId: 'tree' })],
      not_found: [() => queue.attach('tree'), () => queue.resume('none'), () => queue.setBudget('none', {})],
      invalid_option: [
        () => queue.submit('no such', 'd'),
        () => submit('text'),
        () => submit(endless()),
        () => submit(['d'], { budget: { usd: -1 } }),
        () => connectQueue({ ledger: ':memory:' }),
      ],
    };
    for (const [code, tries] of Object.entries(refusals))
      for (const attempt of tries) await expect(attempt()).rejects.toMatchObject({ code });
    expect((await queue.attach('pay')).jobs).toHaveLength(3);
    expect(effects().sort()).toEqual(['a', 'b', 'c']);
  });

  test("record an item's OpenAI and Anthropic calls with no instrument()", async () => {
    const { queue, runtime } = await served((request) =>
      request.path.endsWith('messages') ? { raw: ['{}'] } : payScript(request),
    );
    const steps = await queue.submit('steps', 'ann', { runId: 'sdks', key: 'openai' });
    const claude = await queue.submit('claude', 'Hi', { runId: 'sdks', key: 'anthropic' });
    expect(await steps.result).toMatchObject({ output: ['done before ann', 'paid', 'done after ann'] });
    expect((await steps.result).usage.outputTokens).toBeGreaterThan(0);
    expect((await claude.result).output).toBe('asked');
    const calls = (await (await runtime()).inspect('sdks')).steps.filter((step) => step.kind === 'model');
    expect(calls.map((step) => step.nodeId).sort()).toEqual(['sdks/anthropic', 'sdks/openai', 'sdks/openai']);
  });

  test('miss no decision that comes while they are being parked', async () => {
    const { queue, runtime, effects } = await served();
    const reader = await runtime();
    const names = Array.from({ length: 20 }, (_, index) => `p${index}`);
    const { results } = await queue.map('careful', names, { runId: 'parking' });
    for (const decided = new Set(); decided.size < names.length; ) {
      const fresh = (await reader.inspect('parking', { limit: 1 })).approvals.filter(({ id }) => !decided.has(id));
      await Promise.all(fresh.map(({ id }) => decided.add(id) && reader.approve(id)));
    }
    expect(new Set(statuses(await results))).toEqual(new Set(['completed']));
    expect(effects()).toHaveLength(names.length);
  });

  test('pause at their shared budget, and go on when it is raised', async () => {
    const usage = { inputTokens: 400, outputTokens: 100 };
    const { queue, runtime, server } = await served(() => ({ text: 'ok', usage }));
    const batch = await queue.map('payer', Array(12).fill('x'), { runId: 'budget', budget: { tokens: 4000 } });
    expect(new Set(statuses(await batch.results))).toEqual(new Set(['completed', 'budget_exceeded']));
    const paused = await (await runtime()).inspect('budget');
    expect(paused).toMatchObject({ status: 'budget_exceeded', live: false });
    expect(server.requests.length * 500).toBeLessThanOrEqual(4000);

    await queue.setBudget('budget', { tokens: 20_000 });
    expect(new Set(statuses(await batch.results))).toEqual(new Set(['completed']));
    expect(server.requests).toHaveLength(12);
  });

  test('can be cancelled while they run, and stay so until they are resumed', async () => {
    const [arrived, resumed] = [latch(), latch()];
    let waiting = 0;
    const { queue } = await served(async () => {
      if (++waiting === 2) arrived.open();
      await resumed.opened;
      return '1';
    });
    const jobs = [
      await queue.submit('payer', 'tree', { runId: 'cancel' }),
      await queue.submit('flaky', 0, { runId: 'cancel', key: 1 }),
    ];
    await arrived.opened;
    const batch = await queue.attach('cancel');
    await batch.cancel();
    expect(statuses(await batch.results)).toEqual(['cancelled', 'cancelled']);
    expect((await (await queue.submit('payer', 'tree', { runId: 'cancel' })).result).status).toBe('cancelled');

    resumed.open();
    await queue.resume('cancel');
    expect(await Promise.all(jobs.map((job) => job.result))).toMatchObject([{ text: '1' }, { output: 1 }]);
  });

  test('that failed or ran out of credit are continued by resume', async () => {
    let broken = true;
    const { queue } = await served(({ prompt }) => {
      if (!broken) return '1';
      return prompt === 'try' ? { error: { status: 400 } } : { error: { status: 429, code: 'insufficient_quota' } };
    });
    await queue.submit('flaky', 0, { runId: 'resume' });
    await queue.submit('payer', 'x', { runId: 'resume', key: 1 });
    expect(statuses(await (await queue.attach('resume')).results)).toEqual(['failed', 'credit_exhausted']);
    broken = false;
    expect(statuses(await (await queue.resume('resume')).results)).toEqual(['completed', 'completed']);
  });

  test('are spared by a prune until they end, and a forced one tells whoever waits', async () => {
    const { queue, cli, url } = await served();
    const { result } = await queue.submit('unserved', 'x', { runId: 'prune' });
    expect((await cli(['prune', 'prune'])).stderr).toMatch(/unfinished/);
    expect((await cli(['prune', 'prune', '--force'])).code).toBe(0);
    await expect(result).rejects.toMatchObject({ code: 'not_found' });
    expect(await sql(url, "SELECT * FROM rookery_jobs WHERE agent = 'unserved'")).toEqual([]);

    const open = (await queue.submit('unserved', 'x')).result;
    await queue.close();
    await expect(open).rejects.toMatchObject({ code: 'closed' });
  });
});
