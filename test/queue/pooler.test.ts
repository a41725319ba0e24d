// Runtimes, conversations and workers behind a real PgBouncer.
import { connectQueue, createRuntime } from 'rookery';
import { describe, expect, onTestFinished, test } from 'vitest';
import { desk } from '../agents/support.js';
import { runCli } from '../support/cli.js';
import { serve, start } from '../support/harness.js';
import { noPgBouncer, startPgBouncer } from '../support/pgbouncer.js';
import { sql } from '../support/postgres.js';
import { AGENTS, firstOf, payScript, usingPostgres } from './support.js';

const fleet = usingPostgres();

/** Few server connections, taken in turn, so that each transaction is likely to get another. */
const TRANSACTION = { pool_mode: 'transaction', default_pool_size: 3, min_pool_size: 3, server_round_robin: 1 };
const SESSION = { pool_mode: 'session' };

describe.skipIf(noPgBouncer).each([TRANSACTION, SESSION])('in $pool_mode mode', (settings) => {
  test('runtimes that start together share a ledger, and each step is recorded once', async () => {
    const ledger = await startPgBouncer(await fleet.database(), settings);
    const { model } = await serve(({ prompt }) => `re ${prompt}`);
    const ids = ['a', 'b', 'c'];
    const replies = ids.map(async (id) => {
      const { runtime } = await start({ ledger, threads: 0 });
      const engine = await runtime.spawn({ id, model, budget: { usd: 1 } });
      await engine.runTask('first');
      return (await engine.runTask(id)).text;
    });
    expect(await Promise.all(replies)).toEqual(['re a', 're b', 're c']);
    const { runtime } = await start({ ledger, threads: 1 });
    for (const id of ids)
      expect((await runtime.inspect(id)).steps.map(({ kind }) => kind)).toEqual(['input', 'model', 'input', 'model']);
  });

  test('a conversation in a schema of its own is posted to, and woken, from another runtime', async () => {
    const direct = await fleet.database();
    await sql(direct, 'CREATE SCHEMA own');
    const { client } = await desk(`${await startPgBouncer(direct, settings)}?options=-csearch_path%3Down`);
    const runtime = await client();
    const chat = runtime.conversation('support', 'c1');
    await chat.post('pay ann');
    await runtime.approve((await firstOf(chat, 'approval_requested')).approvalId);
    expect((await chat.result()).text).toBe('got paid');
    const where = "SELECT schemaname FROM pg_tables WHERE tablename = 'rookery_format'";
    expect(await sql(direct, where)).toEqual([{ schemaname: 'own' }]);
  });

  test('two workers run each job once, and leave nothing set on a session', async () => {
    const { url, worker, effects } = await fleet(payScript, { ONLY: 'payer' });
    const ledger = await startPgBouncer(url, settings);
    const workers = await Promise.all([1, 2].map(() => worker({ ROOKERY_LEDGER: ledger })));
    const queue = await connectQueue({ ledger });
    onTestFinished(() => queue.close());
    const names = Array.from({ length: 12 }, (_, n) => `n${n}`);
    const results = await (await queue.map('payer', names, { budget: { usd: 1 } })).results;
    expect(results.map(({ text }) => text)).toEqual(names.map((name) => `done ${name}`));
    expect(effects().sort()).toEqual(names.sort());

    const left = `SELECT current_setting('search_path') AS path,
      ARRAY(SELECT c FROM pg_listening_channels() AS c WHERE c IN ('rookery_due', 'bullmq_jobs')) AS channels`;
    for (let n = 0; n < 3; n++) expect(await sql(ledger, left)).toEqual([{ path: '"$user", public', channels: [] }]);
    for (const { child, exited } of workers) {
      child.kill('SIGTERM');
      expect(await exited).toMatchObject({ code: 0, stderr: expect.not.stringContaining('A queue operation failed') });
    }
  });
});

describe.skipIf(noPgBouncer)('a lasting refusal', () => {
  test("by the pooler ends a runtime's start, and says what was refused", async () => {
    const url = await startPgBouncer(await fleet.database(), TRANSACTION);
    for (const [ledger, code, message] of [
      [`${url}?options=-cwork_mem%3D8MB`, 'ledger_unavailable', /ALTER ROLE .*unsupported startup parameter.*/],
      [url.replace('throwaway', 'wrong'), 'ledger_denied', /user name or password/],
      [`${url}_missing`, 'ledger_not_found', /no such database/],
    ]) {
      const refused = { code, message: expect.stringMatching(message) };
      await expect(createRuntime({ ledger, threads: 0 })).rejects.toMatchObject(refused);
    }
  });

  test.each([
    [{ max_client_conn: 1 }, /no more connections allowed/],
    [{ max_client_conn: 3 }, /needs 4 connections beside the ledger's, and got 2: no more connections allowed/],
    [{ default_pool_size: 3, query_wait_timeout: 3 }, /needs 4 connections beside the ledger's, and got 2/],
  ])("of connections, by %j, ends a worker's start", async (limit, message) => {
    const ROOKERY_LEDGER = await startPgBouncer(await fleet.database(), { ...SESSION, ...limit });
    const env = { ROOKERY_LEDGER, MODEL_URL: 'http://127.0.0.1', ONLY: 'plain,payer' };
    const { code, stderr } = await runCli(['worker', '--config', AGENTS], { env });
    expect(stderr).toMatch(/^rookery: The queue at postgres:\/\/127\S+ cannot be set up/m);
    expect([code, stderr]).toEqual([1, expect.stringMatching(message)]);
  });
});
