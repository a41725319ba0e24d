import { expect, test } from 'vitest';
import { ask, codeOf, done, holding, open, own, said, working } from '../support.js';

const PATIENT = { timeout: 30_000 };

export function steering(fresh) {
  test('a mailbox takes 1,000 messages, and a step uses one up', async () => {
    const ledger = await open(await fresh());
    const task = await working(ledger, 'r');
    const send = (text) => codeOf(ledger.call('send', { nodeId: 'r', text }));
    const codes = await Promise.all(Array.from({ length: 1001 }, (_, index) => send(`m${index}`)));
    expect(codes.indexOf('mailbox_full')).toBe(1000);
    const [first] = await ledger.call('mail', task);
    await ledger.call('finish', { ...task, step: done(1), mail: first.id });
    expect(await send('last')).toBe('no error');
    const mail = await ledger.call('mail', task);
    expect([first.text, mail[0].text, mail.at(-1).text]).toEqual(['m0', 'm1', 'last']);
  });

  test('the first decision stands, and the owner hears mail, decisions and cancels from elsewhere in order', async () => {
    const target = await fresh();
    const [ledger, other] = [await open(target), await open(target)];
    const { heard } = await own(ledger, 'r');
    await working(ledger, 'r');
    const approval = { ...(await working(ledger, 'r/a')), id: 'ap', name: 'push', args: { force: true } };
    expect(await ask(ledger, approval)).toBeUndefined();

    const decision = { approved: false, reason: 'no' };
    await other.call('send', { nodeId: 'r/a', text: 'hi' });
    expect(await other.call('decide', { id: 'ap', ...decision })).toEqual({ ...decision, fresh: true });
    expect(await other.call('decide', { id: 'ap', approved: true })).toEqual({ ...decision, fresh: false });
    expect(await other.call('cancel', { id: 'r/a' })).toEqual({ signalled: 1, cancelled: 1 });
    await expect
      .poll(() => heard, PATIENT)
      .toEqual([
        { kind: 'mail', nodeId: 'r/a' },
        { kind: 'wait_ended', nodeId: 'r/a', slot: 'ap' },
        { kind: 'cancel', nodeId: 'r/a' },
      ]);
    expect(await ask(ledger, approval)).toEqual(decision);
    expect(await codeOf(other.call('decide', { id: 'unknown', approved: true }))).toBe('not_found');
  });

  test('a signal from this process arrives before its call returns, and never reaches a later owner', async () => {
    const target = await fresh();
    const [ledger, other] = [await open(target), await open(target)];
    const first = await own(ledger, 'r');
    await working(ledger, 'r');
    await ledger.call('send', { nodeId: 'r', text: 'hi' });
    expect(first.heard).toEqual([{ kind: 'mail', nodeId: 'r' }]);

    await other.call('cancel', { id: 'r' });
    await first.release();
    const { heard } = await own(ledger, 'r');
    await other.call('send', { nodeId: 'r', text: 'hi' });
    await expect.poll(() => heard, PATIENT).toEqual([{ kind: 'mail', nodeId: 'r' }]);
  });

  test('an approval outlives a pause, is withdrawn when its task ends, and is revived by asking', async () => {
    const ledger = await open(await fresh());
    const task = await working(ledger, 'r');
    const approval = { ...task, id: 'ap', name: 'push', args: {} };
    const pending = async () => (await ledger.call('runs', {}))[0].pendingApprovals;
    await ask(ledger, approval);
    for (const status of ['suspended', 'budget_exceeded', 'credit_exhausted']) {
      await ledger.call('updateTask', { ...task, status });
      expect(await pending()).toBe(1);
    }
    await ledger.call('updateTask', { ...task, status: 'failed' });
    expect(await pending()).toBe(0);
    expect(await codeOf(ledger.call('decide', { id: 'ap', approved: true }))).toBe('approval_withdrawn');
    await ask(ledger, approval);
    await ledger.call('decide', { id: 'ap', approved: true });
    expect((await ledger.call('inspect', { runId: 'r' })).approvals).toMatchObject([
      { ...approval, status: 'approved', decision: { approved: true } },
    ]);
  });

  test('cancelling a group ends its unfinished members, and signals those that have an owner', async () => {
    const ledger = await open(await fresh());
    await ledger.call('attach', { id: 'g', kind: 'group', purpose: 'x' });
    const { heard } = await own(ledger, 'g/owned');
    await working(ledger, 'g/owned');
    await working(ledger, 'g/orphan');
    await ledger.call('updateTask', { ...(await working(ledger, 'g/done')), status: 'completed' });
    expect(await ledger.call('cancel', { id: 'g' })).toEqual({ signalled: 1, cancelled: 2 });
    expect(heard).toEqual([{ kind: 'cancel', nodeId: 'g/owned' }]);
    const { nodes } = await ledger.call('inspect', { runId: 'g' });
    expect(nodes.map((node) => node.status)).toEqual(['idle', 'cancelled', 'cancelled', 'completed']);
    expect(await codeOf(ledger.call('cancel', { id: 'unknown' }))).toBe('not_found');
  });

  test('a cancel holds against an owner that has not heard it, until the task is asked for by name', async () => {
    const target = await fresh();
    const [ledger, other] = [await open(target), await open(target)];
    const { heard } = await own(ledger, 'r');
    await working(ledger, 'r');
    const task = await working(ledger, 'r/a');
    const { fingerprint } = await ledger.call('lastTask', task);
    const status = async ({ nodeId }) => (await other.call('lastTask', { nodeId })).status;
    await other.call('cancel', { id: 'r' });

    expect(await ledger.call('begin', { ...task, step: { ...done(1), status: 'begun' } })).toBe('cancelled');
    expect(heard).toEqual([{ kind: 'cancel', nodeId: 'r' }]);
    expect(await ask(ledger, { ...task, id: 'ap', name: 'push', args: {} })).toMatchObject({ approved: false });
    expect(await ledger.call('updateTask', { ...task, status: 'suspended' })).toMatchObject({ status: 'cancelled' });
    await ledger.call('openTask', { ...task, fingerprint, automatic: true });
    expect([await status(task), await status(await working(ledger, 'r/later'))]).toEqual(['cancelled', 'cancelled']);
    await ledger.call('openTask', { ...task, fingerprint });
    expect(await status(task)).toBe('running');
  });

  test('withdrawing denies what a task and its delegated children hold, and nothing of other children', async () => {
    const ledger = await open(await fresh());
    const task = await working(ledger, 'r');
    await ledger.call('attach', { id: 'r/a', kind: 'engine', purpose: 'x', originTask: task.taskId, meta: {} });
    const tasks = [task, await working(ledger, 'r/a'), await working(ledger, 'r/b')];
    const askAll = () =>
      Promise.all(tasks.map((key) => ask(ledger, { ...key, id: key.nodeId, name: 'push', args: {} })));
    await askAll();
    const withdrawn = await ledger.call('withdraw', { ...task, reason: 'late' });
    expect(withdrawn.map(({ engineId }) => engineId)).toEqual(['r', 'r/a']);
    const denial = { approved: false, reason: 'late' };
    expect(await askAll()).toEqual([denial, denial, undefined]);
  });

  test('prune spares live and unfinished runs unless forced, and a dry run deletes nothing', async () => {
    const ledger = await open(await fresh());
    const prune = (options) => ledger.call('prune', options);
    const ids = async () => (await ledger.call('runs', {})).map((run) => run.id);
    const { heard, fence } = await own(ledger, 'live');
    const live = await working(ledger, 'live');
    await ledger.call('begin', holding(live, 1, 5));
    await ledger.call('updateTask', { ...(await working(ledger, 'old-paused')), status: 'budget_exceeded' });
    const old = await working(ledger, 'old');
    await ledger.call('finish', { ...old, step: said(1, 'a') });
    await ledger.call('append', { ...old, conversation: 'old', steps: [1] });
    await ask(ledger, { ...old, id: 'ap', name: 'x', args: {} });
    await ledger.call('send', { nodeId: 'old', text: 'hi' });
    await ledger.call('updateTask', { ...old, status: 'completed' });

    const codes = [{ runId: 'live' }, { runId: 'old-paused' }, { runId: 'unknown' }, {}].map(prune).map(codeOf);
    expect(await Promise.all(codes)).toEqual(['run_owned', 'run_unfinished', 'not_found', 'invalid_option']);
    expect(await prune({ olderThanMs: 3_600_000 })).toEqual({ pruned: [], skipped: [] });
    const skipped = [
      { runId: 'live', why: 'live' },
      { runId: 'old-paused', why: 'unfinished' },
    ];
    expect(await prune({ olderThanMs: 0, dryRun: true })).toEqual({ pruned: ['old'], skipped });
    expect(await prune({ olderThanMs: 0 })).toEqual({ pruned: ['old'], skipped });
    expect(await ids()).toEqual(['old-paused', 'live']);

    await working(ledger, 'old');
    expect((await ledger.call('steps', old)).last).toBe(0);
    expect(await ledger.call('rounds', { conversation: 'old', from: 0 })).toEqual([]);
    expect(await ledger.call('mail', old)).toEqual([]);
    expect(await codeOf(ledger.call('decide', { id: 'ap', approved: true }))).toBe('not_found');

    await prune({ olderThanMs: 0, force: true });
    expect([await ids(), heard]).toEqual([[], ['lost']]);
    expect(await codeOf(ledger.call('finish', { ...live, step: done(1) }, fence))).toBe('ownership_lost');
  });
}
