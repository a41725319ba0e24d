// Batches with calls for many runs, which share statements and round trips on Postgres.
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { eventually } from '../agents/support.js';
import { startLink } from '../support/link.js';
import { noPostgres, sql, startPostgres } from '../support/postgres.js';
import { lockRows, waitingForLocks } from '../support/row-locks.js';
import { codeOf, done, holding, open, own, said, usage, usePeers, working } from './support.js';

const startPeer = usePeers();

const named = (count, prefix = 'r') => Array.from({ length: count }, (_, index) => `${prefix}${index}`);

const allWorking = (ledger, ids) => Promise.all(ids.map((id) => working(ledger, id, { budget: { tokens: 1000 } })));

function post(ledger, runId, more = {}) {
  const request = { prompt: { role: 'user', content: 'hello' } };
  return ledger.call('post', { runId, agent: 'support', taskId: 't', request, fingerprint: 'f', ...more });
}

describe.skipIf(noPostgres)('a batch on Postgres', () => {
  let server: Awaited<ReturnType<typeof startPostgres>>;
  beforeAll(async () => {
    server = await startPostgres();
  });
  afterAll(() => server?.stop());

  async function counted() {
    const link = await startLink(await server.database(), 1);
    onTestFinished(link.close);
    return { ledger: await open(link.url), count: async (work) => (await link.count(work)).ledger };
  }

  test('records a round of 40 runs in as many statements as a round of two', async () => {
    const { ledger, count } = await counted();
    async function statementsFor(ids) {
      const tasks = await allWorking(ledger, ids);
      const begin = (task, n) => ledger.call('begin', { ...holding(task, n, 10), accounts: [task.nodeId] });
      await Promise.all(tasks.map((task) => begin(task, 1)));
      const round = (task) => [
        ledger.call('finish', { ...task, step: said(1, 'hi', { usage: usage(3) }), conversation: task.nodeId }),
        ledger.call('mail', task),
        begin(task, 2),
      ];
      return (await count(() => Promise.all(tasks.flatMap(round)))).statements;
    }
    expect([await statementsFor(named(2, 'few')), await statementsFor(named(40))]).toEqual([16, 16]);
    expect((await ledger.call('account', { name: 'r39' })).spent).toEqual(usage(3));
  });

  test('posts to 40 conversations in fewer than ten round trips', async () => {
    const { ledger, count } = await counted();
    const { roundTrips } = await count(() => Promise.all(named(40).map((runId) => post(ledger, runId))));
    expect(roundTrips).toBeLessThan(10);
    expect((await ledger.call('dueJobs', { agent: 'support', limit: 100 })).length).toBe(40);
  });

  test('stores any text and number that shares a statement with others, at the first try', async () => {
    const { ledger, count } = await counted();
    const texts = ['NULL', '', '{"a",b}', '\\"', '\\', "'?$1", ' \n\0\ud800 é😀'];
    const tasks = await allWorking(ledger, ['NULL', 'a,b', '{c}', 'd"', 'e\\', ' ', '?']);
    const steps = texts.map((text, index) => said(1, text, { beganAt: index / 2, endedAt: index ? 1e21 : undefined }));
    const finish = (task, index) => ledger.call('finish', { ...task, step: steps[index], conversation: task.nodeId });
    expect((await count(() => Promise.all(tasks.map(finish)))).statements).toBe(9);
    for (const [index, task] of tasks.entries()) {
      expect((await ledger.call('steps', task)).steps).toEqual([steps[index]]);
      expect(await ledger.call('rounds', { conversation: task.nodeId })).toHaveLength(1);
    }
  });

  test('sees its own earlier writes, whatever it read ahead', async () => {
    const ledger = await open(await server.database());
    const task = await working(ledger, 'r');
    const [, , { steps, last }, , mail, ...claims] = await Promise.all([
      ledger.call('finish', { ...task, step: said(1, 'one'), conversation: 'r' }),
      ledger.call('finish', { ...task, step: said(2, 'two'), conversation: 'r' }),
      ledger.call('steps', task),
      ledger.call('send', { nodeId: 'r', text: 'hello' }),
      ledger.call('mail', task),
      ...['r/a', 'r', 'r/a/b', 'r/b'].map((key) => codeOf(own(ledger, key))),
    ]);
    expect([steps.length, last, mail.length]).toEqual([2, 2, 1]);
    expect(claims).toEqual(['no error', 'run_owned', 'run_owned', 'no error']);
    expect((await ledger.call('rounds', { conversation: 'r' })).map(({ position }) => position)).toEqual([0, 1]);
  });

  test("keeps to an owner's limit on posts across conversations", async () => {
    const ledger = await open(await server.database());
    const posts = named(5).map((runId) => codeOf(post(ledger, runId, { owner: 'ann', ownersLimit: 2 })));
    expect(await Promise.all(posts)).toEqual(['no error', 'no error', ...Array(3).fill('too_many_posts')]);
  });

  test('of each of three processes keeps to shared accounts, in any order, with no deadlock', async () => {
    const url = await server.database();
    const ledgers = await Promise.all([1, 2, 3].map(() => open(url)));
    const names = ['x', 'y', 'z'];
    for (const name of names) await ledgers[0].call('setAccount', { name, budget: { tokens: 250 } });
    let admitted = 0;
    await Promise.all(
      ledgers.map(async (ledger, at) => {
        const accounts = [...names.slice(at), ...names.slice(0, at)];
        const tasks = await allWorking(ledger, named(4, `p${at}-`));
        const step = async (task, n) => {
          if (await ledger.call('begin', { ...holding(task, n, 10), accounts })) return;
          admitted++;
          await ledger.call('finish', { ...task, step: done(n, { usage: usage(10) }) });
        };
        for (let n = 1; n <= 5; n++) await Promise.all(tasks.map((task) => step(task, n)));
      }),
    );
    expect(admitted).toBe(25);
    for (const name of names) expect((await ledgers[0].call('account', { name })).spent).toEqual(usage(250));
    await Promise.all(ledgers.map((ledger) => ledger.close()));
    expect(await sql(url, 'SELECT sum(deadlocks) FROM pg_stat_database')).toEqual([{ sum: '0' }]);
  });

  test("frees a dead process's hold on an account, under the lock of a run that it did not name", async () => {
    const url = await server.database();
    const [ledger, other] = await Promise.all([open(url), open(url)]);
    await ledger.call('setAccount', { name: 'shared', budget: { tokens: 100 } });
    const peer = startPeer();
    await peer.ask('open', url, {});
    const fence = await peer.ask('claim', 'dead');
    const hold = { usage: usage(80), ifLost: usage(5), bounded: true };
    const dead = await working(peer, 'dead');
    await peer.call('begin', { ...holding(dead, 1, 80), hold, accounts: ['shared', 'own'] }, fence);
    await peer.kill();
    const [needy, bystander] = await allWorking(ledger, ['needy', 'bystander']);

    const unlock = await lockRows(url, "rookery_nodes WHERE id = 'dead'");
    const earlier = other.call('updateNode', { id: 'dead', restarts: { dead: [1] } });
    await eventually(() => waitingForLocks(url)).toBe(1);
    const begun = Promise.all([
      ledger.call('begin', { ...holding(needy, 1, 50), accounts: ['shared'] }),
      ledger.call('begin', holding(bystander, 1, 50)),
    ]);
    await eventually(() => waitingForLocks(url)).toBe(2);
    await Promise.all([unlock(), earlier]);

    expect(await begun).toEqual([undefined, undefined]);
    expect(await ledger.call('node', { id: 'dead' })).toMatchObject({ spent: usage(5), restarts: { dead: [1] } });
    for (const name of ['shared', 'own'])
      expect((await ledger.call('account', { name })).spent).toMatchObject(usage(5));
  });

  test('with more runs than the server has locks for still waits for a writer to one of them', async () => {
    const url = await server.database();
    const [ledger, other] = await Promise.all([open(url), open(url)]);
    const task = await working(ledger, 'r0');
    const spend = (by, n) => by.call('finish', { ...task, step: done(n, { usage: usage(1) }) });
    const unlock = await lockRows(url, 'rookery_nodes');
    const first = spend(other, 1);
    await eventually(() => waitingForLocks(url)).toBe(1);
    const many = named(20_000).map((runId) => ledger.call('addEvents', { runId, chunks: [] }));
    const second = spend(ledger, 2);
    await eventually(() => waitingForLocks(url)).toBe(2);
    await Promise.all([unlock(), first, second, ...many]);
    expect((await ledger.call('node', { id: 'r0' })).spent).toEqual(usage(2));
  });

  test("gives a user's own store one statement at a time", async () => {
    const client = new pg.Client(await server.database());
    await client.connect();
    client.setTypeParser(20, Number);
    let [inFlight, most] = [0, 0];
    async function query(text, params) {
      most = Math.max(most, ++inFlight);
      const { rows } = await client.query(text, params);
      inFlight--;
      return rows;
    }
    async function transaction(work) {
      await client.query('BEGIN');
      return work(query).finally(() => client.query('COMMIT'));
    }
    const ledger = await open({ dialect: 'postgres', transaction, close: () => client.end() });
    expect(await Promise.all(named(3).map((runId) => post(ledger, runId)))).toEqual([true, true, true]);
    expect(most).toBe(1);
  });
});
