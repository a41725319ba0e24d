import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { inspect } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { openPostgres } from '../../src/ledger/postgres.js';
import { MIGRATIONS, migrate } from '../../src/ledger/schema.js';
import { noPostgres, sql, startPostgres } from '../support/postgres.js';
import { ask, codeOf, done, open, own, usage, working } from './support.js';

/** A relay to the server that can do something else with the next COMMIT, given both sockets. */
async function relayTo(target) {
  const url = new URL(target);
  const port = Number(url.port);
  const relay = { url: '', atCommit: undefined };
  const server = createServer((client) => {
    const database = connect(port, '127.0.0.1');
    for (const socket of [client, database]) socket.setNoDelay().on('error', () => {});
    database.pipe(client);
    client.on('end', () => database.end());
    client.on('data', (bytes) => {
      const act = bytes.includes('COMMIT\0') && relay.atCommit;
      if (!act) return database.write(bytes);
      relay.atCommit = undefined;
      act({ client, database, bytes });
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  url.port = String(server.address().port);
  relay.url = url.href;
  return relay;
}

function spend(ledger, task, n, fence?) {
  return ledger.call('finish', { ...task, step: done(n, { usage: usage(1) }) }, fence);
}

async function spentBy(ledger, id) {
  return (await ledger.call('node', { id })).spent.inputTokens;
}

describe.skipIf(noPostgres)('Postgres', () => {
  let server: Awaited<ReturnType<typeof startPostgres>>;
  beforeAll(async () => {
    server = await startPostgres();
  });
  afterAll(() => server?.stop());

  test.each(['fast', 'immediate'])('writes go on through a restart in %s mode, each applied once', async (mode) => {
    const ledger = await open(await server.database());
    const { fence, heard } = await own(ledger, 'r');
    const task = await working(ledger, 'r');
    let restarted = false;
    const restart = server.restart(mode).finally(() => {
      restarted = true;
    });
    let n = 0;
    while (!restarted) await spend(ledger, task, ++n, fence);
    await restart;
    await spend(ledger, task, ++n, fence);
    expect([await spentBy(ledger, 'r'), heard]).toEqual([n, []]);
  });

  test.each([
    ['reached the server', true],
    ['never left', false],
  ])('a commit that %s as the connection broke is applied once', async (_, delivered) => {
    const relay = await relayTo(await server.database());
    const ledger = await open(relay.url);
    const task = await working(ledger, 'r');
    await ask(ledger, { ...task, id: 'ap', name: 'x', args: {} });
    relay.atCommit = ({ client, database, bytes }) => {
      client.destroy();
      database.end(delivered ? bytes : '');
    };
    const [, decision] = await Promise.all([
      spend(ledger, task, 1),
      ledger.call('decide', { id: 'ap', approved: true }),
    ]);
    expect(relay.atCommit).toBeUndefined();
    expect([await spentBy(ledger, 'r'), decision]).toEqual([1, { approved: true, fresh: true }]);
  });

  test('a process that stalls inside a transaction loses its locks, and its write is made once it is back', async () => {
    const url = await server.database();
    const relay = await relayTo(url);
    const other = await open(url);
    const stalling = await open(relay.url, { leaseMs: 900 });
    const task = await working(other, 'r');
    const stalled = new Promise((resolve) => {
      relay.atCommit = resolve;
    });
    const late = spend(stalling, task, 1);
    await stalled;
    await spend(other, task, 2);
    await late;
    expect(await spentBy(other, 'r')).toBe(2);
  });

  test('a write that the server refuses fails its own call, though it was not waited for', async () => {
    const ledger = await open(await server.database());
    const task = await working(ledger, 'r');
    // Too large for its column.
    const calls = [1, 2 ** 40, 3].map((n) => spend(ledger, task, n).catch((error) => error.code));
    expect(await Promise.all(calls)).toEqual([undefined, 'ledger_failed', undefined]);
    expect(await spentBy(ledger, 'r')).toBe(2);
  });

  test('workers that write to the same runs in opposite orders neither deadlock nor lose a charge', async () => {
    const url = await server.database();
    const ledgers = await Promise.all([1, 2, 3].map(() => open(url)));
    const tasks = [];
    for (const id of ['a', 'b', 'c']) tasks.push(await working(ledgers[0], id));
    await Promise.all(
      ledgers.map(async (ledger, at) => {
        for (let n = 1; n <= 15; n++) {
          await Promise.all((at % 2 ? tasks : tasks.toReversed()).map((task) => spend(ledger, task, 100 * at + n)));
        }
      }),
    );
    for (const { nodeId } of tasks) expect(await spentBy(ledgers[0], nodeId)).toBe(45);
    await Promise.all(ledgers.map((ledger) => ledger.close()));
    expect(await sql(url, 'SELECT sum(deadlocks) FROM pg_stat_database')).toEqual([{ sum: '0' }]);
  });

  test("the ledger shares a database with others' tables, and refuses a newer format", async () => {
    const url = await server.database();
    await sql(url, 'CREATE TABLE steps (id INTEGER)');
    await (await open(url)).close();
    const strangers = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename NOT LIKE 'rookery%'";
    expect(await sql(url, strangers)).toEqual([{ tablename: 'steps' }]);
    await sql(url, 'UPDATE rookery_format SET version = 99');
    expect(await codeOf(open(url))).toBe('ledger_too_new');
  });

  test('a ledger of format 1 keeps its summaries', async () => {
    const url = await server.database();
    const store = await openPostgres(url, 60_000);
    await migrate(store, 'old', true, { migrations: MIGRATIONS.slice(0, 1) });
    await store.close();
    await sql(
      url,
      `INSERT INTO rookery_steps (node, n, task, revision, kind, status, rewound, label, attempt, began_at, data)
        VALUES (1, 7, 1, 1, 'summary', 'done', 0, '"m"', 1, 0, '{"summary":{"conversation":"r","through":2,"end":4}}')`,
    );
    const ledger = await open(url);
    expect((await ledger.call('summary', { conversation: 'r' })).n).toBe(7);
    await ledger.call('updateTask', { ...(await working(ledger, 'r')), status: 'failed' });
    expect(await ledger.call('runs', { status: 'failed' })).toMatchObject([{ id: 'r' }]);
  });

  test('a server that cannot be used is named, and the password is not', async () => {
    const hangsUp = createServer((socket) => socket.destroy());
    await once(hangsUp.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void hangsUp.close());
    const { host } = new URL(server.url);
    for (const [url, code] of [
      [`postgres://rookery:hunter22@${host}/missing`, 'ledger_not_found'],
      [`postgresql://stranger@${host}/postgres?password=hunter22`, 'ledger_denied'],
      [
        `postgres://rookery:hunter22@${host}/postgres?options=-cdefault_transaction_read_only%3Don`,
        'ledger_unwritable',
      ],
      [`postgres://rookery:hunter22@127.0.0.1:${hangsUp.address().port}/db`, 'ledger_unavailable'],
      ['postgres://rookery:hunter22@127.0.0.1:port/db', 'ledger_unavailable'],
    ]) {
      const error = await open(url).catch((thrown) => thrown);
      expect(error).toMatchObject({ code, message: expect.stringContaining('postgres://127.0.0.1:') });
      expect(inspect(error, { depth: 9 })).not.toContain('hunter22');
    }
  });
});
