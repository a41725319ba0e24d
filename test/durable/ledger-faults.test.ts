import { rmSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, test } from 'vitest';
import { setUp, start, tempDir } from '../support/harness.js';
import { calls, quickTool, spawnMany } from '../support/scripts.js';
import { ownStore } from '../support/store.js';
import { patchStatements } from '../support/threads.js';

const usage = { inputTokens: 10, outputTokens: 5 };

/** Room for one reservation at a time, so one that was left behind would hold up every later call. */
const tight = (server) => ({ model: { ...server.model, maxOutputTokens: 10_000 }, budget: { tokens: 18_000 } });

/** Ends the ledger's thread at the commit of the next transaction that runs a statement with this text. */
const dying = (when, text) => `
  let doomed = false;
  const { all } = statement;
  statement.all = function (...args) {
    doomed ||= this.source.includes(${JSON.stringify(text)});
    return all.apply(this, args);
  };
  statement.run = function (...args) {
    doomed ||= this.source.includes(${JSON.stringify(text)});
    if (!doomed || this.source !== 'COMMIT') return run.apply(this, args);
    if (${when === 'after'}) run.apply(this, args);
    process.exit(1);
  };`;

test.each([
  ['before', 'INSERT INTO rookery_holds'],
  ['after', 'INSERT INTO rookery_holds'],
  ['before', 'DELETE FROM rookery_holds'],
  ['after', 'DELETE FROM rookery_holds'],
  ['after', 'INSERT INTO rookery_tasks'],
])("the ledger's thread is replaced if it dies %s it commits %s", async (when, text) => {
  const ledger = join(tempDir(), 'ledger.db');
  const script = ({ round }) => (round === 0 ? { ...calls('push'), usage } : { text: 'done', usage });
  const { runtime, server } = await setUp(script, {}, { ledger });
  let pushes = 0;
  const lead = await runtime.spawn({ id: 'run', ...tight(server), tools: [quickTool('push', () => ++pushes)] });
  const children = await Promise.all([1, 2].map(() => lead.spawnChild({ inheritTools: true })));
  const { died } = await patchStatements(dying(when, text));

  const results = await Promise.all(children.map((child) => child.runTask('go')));
  await died;
  expect(results.map(({ error }) => error)).toEqual([undefined, undefined]);
  expect(results.map(({ status, messages }) => [status, messages.length])).toEqual(Array(2).fill(['completed', 4]));
  expect([pushes, server.requests.length]).toEqual([2, 4]);
  const { nodes } = await runtime.inspect('run');
  expect(nodes.find(({ id }) => id === 'run').spent).toMatchObject({ inputTokens: 40, outputTokens: 20 });

  const { runtime: rival } = await start({ ledger, threads: 0 });
  const takeOver = () => rival.spawn({ id: 'run', model: server.model });
  await expect(takeOver()).rejects.toMatchObject({ code: 'run_owned' });
  await runtime.close();
  await takeOver();
});

test('a reply that could not be recorded is charged once the store is back, and leaves no reservation', async () => {
  const store = ownStore();
  const script = ({ prompt }) => {
    store.broken = prompt === 'unlucky';
    return { text: 'done', usage };
  };
  const { runtime, server } = await setUp(script, {}, { ledger: store });
  const [first, second] = await spawnMany(await runtime.spawn({ id: 'run', ...tight(server) }), 2);
  expect((await first.runTask('unlucky')).error.code).toBe('ledger_failed');
  store.broken = false;
  expect((await second.runTask('go')).status).toBe('completed');
  expect((await runtime.inspect('run')).nodes.find(({ id }) => id === 'run').spent.inputTokens).toBe(20);
});

test('a reply that the store refuses for good is charged as lost, and leaves no reservation', async () => {
  const ledger = join(tempDir(), 'ledger.db');
  const { runtime, server } = await setUp(({ prompt }) => ({ text: `${prompt} reply`, usage }), {}, { ledger });
  const budget = { tokens: 18_000 };
  const lead = await runtime.spawn({ id: 'run', model: server.model, budget });
  const [first, second] = await spawnMany(lead, 2);
  new Database(ledger)
    .exec(`CREATE TRIGGER fault BEFORE UPDATE ON rookery_steps WHEN NEW.message LIKE '%unlucky reply%'
      BEGIN SELECT RAISE(ABORT, 'refused'); END`)
    .close();
  expect((await first.runTask('unlucky')).error.code).toBe('ledger_failed');
  expect((await second.runTask('go')).status).toBe('completed');
  const { steps } = await runtime.inspect('run');
  expect(steps.filter(({ kind }) => kind === 'model').map(({ status }) => status)).toEqual(['lost', 'done']);
});

test("a delegated child whose ending could not be written is ended with its parent's task", async () => {
  const ledger = join(tempDir(), 'ledger.db');
  const run = (sql) => new Database(ledger).exec(sql).close();
  function script({ prompt, round }) {
    if (prompt === 'lead' && round === 0) return calls(['delegate', { agent: 'worker', task: 'part' }]);
    if (prompt === 'lead') run('DROP TRIGGER fault');
    return 'done';
  }
  const subAgents = { worker: { description: 'Works', restart: 'never' } };
  const { runtime, engine } = await setUp(script, { id: 'run', subAgents }, { ledger });
  run(`CREATE TRIGGER fault BEFORE UPDATE ON rookery_tasks WHEN NEW.id = 'delegated' AND NEW.status <> 'running'
    BEGIN SELECT RAISE(ABORT, 'refused'); END`);
  expect((await engine.runTask('lead')).status).toBe('completed');
  expect((await runtime.inspect('run')).nodes.map(({ status }) => status)).toEqual(['completed', 'cancelled']);
});

test('a disk that is full for a few writes fails no call', async () => {
  const { engine } = await setUp(['done'], {}, { ledger: join(tempDir(), 'ledger.db') });
  await patchStatements(`
    let refusals = 3;
    statement.run = function (...args) {
      if (this.source.includes('DELETE FROM rookery_holds') && refusals-- > 0)
        throw Object.assign(new Error('database or disk is full'), { code: 'SQLITE_FULL' });
      return run.apply(this, args);
    };`);
  expect((await engine.runTask('go')).status).toBe('completed');
});

test('a ledger that is deleted in mid-run fails the call, and says so', async () => {
  const ledger = join(tempDir(), 'ledger.db');
  const { engine } = await setUp(() => rmSync(ledger) ?? 'done', {}, { ledger });
  expect((await engine.runTask('go')).error).toMatchObject({
    code: 'ledger_not_found',
    message: expect.stringContaining('deleted'),
  });
});
