import { expect, test } from 'vitest';
import { ask, codeOf, done, holding, open, own, said, usage, working } from '../support.js';

async function ended(ledger, id, state, spec = {}) {
  const task = await working(ledger, id, spec);
  await ledger.call('updateTask', { ...task, ...state });
  return task;
}

export function reads(fresh) {
  test('runs rolls up status and outcome, and filters and pages by them', async () => {
    const ledger = await open(await fresh());
    const list = async (filter) => (await ledger.call('runs', filter)).map((run) => run.id);
    await ledger.call('attach', { id: 'new', kind: 'engine', purpose: 'x', meta: { task: 'Fix the "Größe" bug' } });
    await working(ledger, 'left');
    await ended(ledger, 'lead', { status: 'completed' });
    await ended(ledger, 'lead/c', { status: 'max_rounds' });
    await ledger.call('attach', { id: 'map', kind: 'group', purpose: 'x' });
    const both = await ended(ledger, 'map/both', { status: 'completed', degraded: 'empty' }, { kind: 'item' });
    const step = await ended(ledger, 'map/step', { status: 'completed' }, { kind: 'item' });
    const redone = await ended(
      ledger,
      'map/redone',
      { status: 'budget_exceeded', degraded: 'empty' },
      { kind: 'item' },
    );
    for (const task of [both, step, redone]) {
      for (const n of [1, 2])
        await ledger.call('finish', { ...task, step: done(n, { degraded: 'refusal', usage: usage(1) }) });
    }
    await ledger.call('rewind', redone);

    expect(await ledger.call('runs', {})).toMatchObject([
      {
        id: 'map',
        status: 'budget_exceeded',
        worstOutcomeStatus: 'degraded',
        degradedCount: 2,
        itemCount: 3,
        usage: usage(6),
      },
      { id: 'lead', status: 'completed', worstOutcomeStatus: 'failed', degradedCount: 0, engineCount: 2 },
      { id: 'left', status: 'interrupted', worstOutcomeStatus: 'ok', live: false },
      { id: 'new', status: 'idle' },
    ]);
    expect(await list({ status: 'interrupted' })).toEqual(['left']);
    expect(await list({ outcome: 'ok', offset: 1 })).toEqual(['new']);
    expect(await list({ search: '"größe"' })).toEqual(['new']);
    expect(await list({ search: '%' })).toEqual([]);
    expect(await list({ limit: 2, offset: 1 })).toEqual(['lead', 'left']);
    await expect(list({ status: 'done' })).rejects.toThrow('runs.status must be one of');
  });

  test('runs pages through hundreds without skipping or repeating', async () => {
    const ledger = await open(await fresh());
    const ids = Array.from({ length: 405 }, (_, index) => `r${index}`);
    await Promise.all(ids.map((id) => ledger.call('attach', { id, kind: 'group', purpose: 'x' })));
    const page = await ledger.call('runs', { offset: 195, limit: 500 });
    expect(page.map((run) => run.id)).toEqual(ids.slice(0, 210).reverse());
  });

  test('inspect says what each engine is doing and what it waits for', async () => {
    const ledger = await open(await fresh());
    await own(ledger, 'r');
    await ended(ledger, 'r', { status: 'completed' });
    const busy = async (id, state, waitingFor) => {
      const task = await working(ledger, id);
      await ledger.call('updateNode', { id, activity: { state, waitingFor } });
      return task;
    };
    await busy('r/model', 'reasoning', 'model');
    await busy('r/tool', 'acting', 'tool');
    await ask(ledger, { ...(await busy('r/ask', 'acting', 'approval')), id: 'ap', name: 'x', args: {} });
    await busy('r/slow', 'reasoning', 'limiter');
    await ended(ledger, 'r/poor', { status: 'budget_exceeded' });
    await ended(ledger, 'r/gone', { status: 'completed' });
    await ledger.call('updateNode', { id: 'r/gone', stopped: true });

    const run = await ledger.call('inspect', { runId: 'r' });
    expect(run).toMatchObject({ status: 'running', pendingApprovals: 1 });
    expect(run.nodes.map((node) => [node.id, node.parentId, node.state, node.waitingFor])).toEqual([
      ['r', null, 'idle', undefined],
      ['r/model', 'r', 'reasoning', 'model'],
      ['r/tool', 'r', 'acting', 'tool'],
      ['r/ask', 'r', 'acting', 'approval'],
      ['r/slow', 'r', 'reasoning', 'limiter'],
      ['r/poor', 'r', 'idle', 'budget'],
      ['r/gone', 'r', 'stopped', undefined],
    ]);
    expect(await codeOf(ledger.call('inspect', { runId: 'r/model' }))).toBe('not_found');
  });

  test('the timeline is paged and has no bodies, and a transcript has them', async () => {
    const ledger = await open(await fresh());
    const [lead, item] = [await working(ledger, 'r'), await ended(ledger, 'r/i', { value: [1] }, { kind: 'item' })];
    await ledger.call('finish', { ...lead, step: said(1, 'a', { data: { failure: 'timeout' } }) });
    await ledger.call('finish', { ...item, step: done(1, { kind: 'code', data: { notes: 7 } }) });
    await ledger.call('finish', { ...lead, step: said(2, 'b') });

    const { steps, next } = await ledger.call('inspect', { runId: 'r', limit: 2 });
    expect(steps).toEqual([
      { ...lead, ...done(1), failure: 'timeout' },
      { ...item, ...done(1, { kind: 'code' }) },
    ]);
    expect(await ledger.call('timeline', { runId: 'r', after: next, limit: 1 })).toEqual({
      steps: [{ ...lead, ...done(2) }],
    });
    expect(await ledger.call('transcript', { nodeId: 'r', limit: 1 })).toMatchObject({
      steps: [said(1, 'a')],
      next: 1,
    });
    expect(await ledger.call('transcript', { nodeId: 'r', after: 1 })).toEqual({
      steps: [{ ...lead, ...said(2, 'b') }],
      values: {},
    });
    expect(await ledger.call('transcript', { nodeId: 'r/i' })).toMatchObject({
      steps: [{ data: { notes: 7 } }],
      values: { t: [1] },
    });
  });

  test('a follower is told when a run has changed, and is sent only what did', async () => {
    const ledger = await open(await fresh());
    await working(ledger, 'r');
    const [a, b] = [await working(ledger, 'r/a'), await working(ledger, 'r/b')];
    await ledger.call('finish', { ...a, step: done(1) });
    await ledger.call('begin', holding(a, 2, 5));
    await ledger.call('finish', { ...b, step: done(1) });
    const { version } = await ledger.call('inspect', { runId: 'r' });
    await working(ledger, 'elsewhere');
    expect(await ledger.call('version', { runId: 'r' })).toBe(version);
    expect(await ledger.call('inspect', { runId: 'r', since: version })).toMatchObject({ nodes: [], steps: [] });

    await ledger.call('finish', { ...a, step: done(2) });
    const changes = await ledger.call('inspect', { runId: 'r', since: version });
    expect(changes).toMatchObject({ nodes: [{ id: 'r' }, { id: 'r/a' }], steps: [{ ...a, ...done(2) }] });
    expect(changes.version).not.toBe(version);
    expect((await ledger.call('inspect', { runId: 'r', since: 'nonsense' })).steps).toHaveLength(3);
    expect(await ledger.call('version', { runId: 'unknown' })).toBeUndefined();
  });
}
