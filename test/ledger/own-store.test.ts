// What the ledger asks of its database, seen through a store that the test supplies.
import { expect, test } from 'vitest';
import { serve, start } from '../support/harness.js';
import { calls, quickTool } from '../support/scripts.js';
import { ownStore } from '../support/store.js';

/** A store that shows each statement to `watch`, which may throw. */
function watched(watch) {
  const store = ownStore();
  const through = (query) => (sql, params) => {
    watch(sql, params);
    return query(sql, params);
  };
  const transaction = (work, options) => store.transaction((query) => work(through(query)), options);
  return { db: store.db, ledger: { dialect: 'sqlite', transaction, close: store.close } };
}

test.each([
  ['the prompt', 'find it', []],
  ["a tool's result", 'found it', ['find it']],
  ['the last reply', 'told it', ['find it', '', 'found it']],
])('when %s cannot be stored, nothing that follows it is', async (_, text, kept) => {
  let failed = false;
  const { db, ledger } = watched((_sql, params) => {
    if (failed || !params.some((param) => String(param).includes(text))) return;
    failed = true;
    throw new Error('the disk hiccuped');
  });
  const server = await serve(({ last }) => (last.content === 'find it' ? calls(['find', {}]) : 'told it'));
  const { runtime } = await start({ ledger, threads: 0 });
  const engine = await runtime.spawn({ model: server.model, tools: [quickTool('find', () => 'found it')] });
  expect((await engine.runTask('find it')).status).toBe('failed');
  expect((await engine.messages()).map(({ content }) => content)).toEqual(kept);
  expect(db.prepare('SELECT * FROM rookery_rounds').all()).toHaveLength(Math.min(kept.length, 2));
  expect(server.requests).toHaveLength(Math.min(kept.length, 2));
  expect((await engine.runTask('hello')).status).toBe('completed');
  expect(server.rejected).toEqual([]);
});

test("a task's steps and a summary are found through indexes, and a status filter reads only likely runs", async () => {
  let statements = [];
  const { db, ledger } = watched((sql, params) => statements.push({ sql, params }));
  const plans = (pattern) =>
    statements
      .filter(({ sql }) => pattern.test(sql))
      .flatMap(({ sql, params }) => db.prepare(`EXPLAIN QUERY PLAN ${sql}`).all(params))
      .map(({ detail }) => detail);
  const server = await serve(({ prompt }) => (prompt === 'bad' ? { error: { status: 400 } } : 'fine'));
  const { runtime } = await start({ ledger, threads: 0 });
  const engine = await runtime.spawn({ id: 'unlucky', model: server.model });
  await engine.runTask('good');
  await engine.runTask('bad');
  await engine.runTask('bad');
  for (let n = 0; n < 5; n++) await (await runtime.spawn({ model: server.model })).runTask('good');
  expect(new Set(plans(/^SELECT \* FROM rookery_steps/))).toEqual(
    new Set([
      'SEARCH rookery_steps USING INDEX rookery_task_steps (task=?)',
      'SEARCH rookery_steps USING INDEX rookery_summaries (summary_of=?)',
    ]),
  );

  for (const filter of [{ status: 'failed' }, { outcome: 'failed' }]) {
    statements = [];
    expect((await runtime.runs(filter)).map(({ id }) => id)).toEqual(['unlucky']);
    expect(statements.filter(({ sql }) => sql.includes('AS latest'))).toHaveLength(1);
    expect(
      plans(/UNION/).filter((plan) => /^SCAN (?!j USING INDEX rookery_uncompleted)|PRIMARY KEY \(rowid</.test(plan)),
    ).toEqual([]);
  }
});
