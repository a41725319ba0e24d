import { expect, test } from 'vitest';
import { begun, codeOf, done, holding, open, said, usage, working } from '../support.js';

export function records(fresh) {
  test('a known node is taken up with its spend, its restarts and the new model', async () => {
    const ledger = await open(await fresh());
    const task = await working(ledger, 'r', { model: 'old', meta: { a: 1 }, conversation: 'r' });
    await ledger.call('finish', { ...task, step: done(1, { usage: usage(5, 0.5) }) });
    await ledger.call('updateNode', { id: 'r', stopped: true, restarts: { a: [1, 2] } });
    expect(await ledger.call('attach', { id: 'r', kind: 'engine', purpose: 'test', model: 'new' })).toEqual({
      ref: expect.any(Number),
      id: 'r',
      kind: 'engine',
      purpose: 'test',
      model: 'new',
      meta: { a: 1 },
      conversation: 'r',
      spent: usage(5, 0.5),
      restarts: { a: [1, 2] },
    });
    expect((await ledger.call('inspect', { runId: 'r' })).nodes[0].state).toBe('idle');
    expect(await ledger.call('node', { id: 'other' })).toBeUndefined();
  });

  test('a subtree holds neither a run whose id merely begins the same nor one that differs in case', async () => {
    const ledger = await open(await fresh());
    for (const id of ['r', 'r-1', 'r0', 'R', 'r/b', 'r/a', 'r/a/é', 'r-1/a', 'r0/a', 'R/a']) {
      await working(ledger, id, id.includes('/') ? { originTask: id === 'r/b' ? 'u' : 't' } : {});
    }
    const ids = async (args) => (await ledger.call('started', args)).map((node) => node.id);
    expect(await ids({ id: 'r' })).toEqual(['r/b', 'r/a', 'r/a/é']);
    expect(await ids({ id: 'r', originTask: 't' })).toEqual(['r/a']);
    expect((await ledger.call('inspect', { runId: 'r' })).engineCount).toBe(4);
  });

  test('a known task runs again only if it is unfinished and asks the same thing', async () => {
    const ledger = await open(await fresh());
    const task = await working(ledger, 'r');
    const error = { name: 'Error', message: 'no' };
    const last = () => ledger.call('lastTask', { nodeId: 'r' });
    await ledger.call('updateTask', { ...task, status: 'failed', activeMs: 1.5, reason: 'why', error });
    await ledger.call('openTask', { nodeId: 'r', taskId: 'later', fingerprint: 'f' });

    const failed = { ...task, fingerprint: 'f', status: 'failed', activeMs: 1.5, reason: 'why', error };
    expect(await ledger.call('openTask', { ...task, fingerprint: 'changed' })).toEqual(failed);
    expect((await last()).taskId).toBe('later');
    expect(await ledger.call('openTask', { ...task, fingerprint: 'f' })).toEqual(failed);
    expect(await last()).toEqual({ ...task, fingerprint: 'f', status: 'running', activeMs: 1.5 });

    await ledger.call('updateTask', { ...task, status: 'completed', value: null });
    await ledger.call('openTask', { ...task, fingerprint: 'f' });
    expect(await last()).toMatchObject({ status: 'completed', value: null });
  });

  test('any text comes back exactly, after a reopening', async () => {
    const text = "nul \0 lone \ud800 \udfff pair 🐦 '); DROP TABLE rookery_steps; -- ? $1 \\u0000";
    const target = await fresh();
    const first = await open(target);
    const task = await working(first, "r'?$1%_\\🐦", { purpose: text, meta: { [text]: text } });
    const step = said(1, text, { label: text, degraded: text, data: { failure: text, notes: [text] } });
    await first.call('finish', { ...task, step });
    await first.call('updateTask', { ...task, reason: text, value: text });
    await first.call('send', { nodeId: task.nodeId, text });
    await first.close();

    const ledger = await open(target);
    expect((await ledger.call('steps', task)).steps).toEqual([step]);
    expect(await ledger.call('lastTask', task)).toMatchObject({ reason: text, value: text });
    expect(await ledger.call('mail', task)).toMatchObject([{ text }]);
    expect(await ledger.call('runs', {})).toMatchObject([{ id: task.nodeId, purpose: text, meta: { [text]: text } }]);
    expect(await codeOf(ledger.call('inspect', { runId: text }))).toBe('not_found');
  });

  test('engines that share a conversation append rounds with no gaps', async () => {
    const ledger = await open(await fresh());
    const [lead, child] = [await working(ledger, 'r'), await working(ledger, 'r/c')];
    await Promise.all([
      ledger.call('finish', { ...lead, step: said(1, 'a') }),
      ledger.call('finish', { ...lead, step: said(2, 'b') }),
      ledger.call('finish', { ...child, step: said(1, 'c') }),
      ledger.call('append', { ...lead, conversation: 'r', steps: [2, 1] }),
      ledger.call('append', { ...child, conversation: 'r', steps: [1] }),
    ]);
    expect(await ledger.call('rounds', { conversation: 'r', from: 0 })).toMatchObject([
      { ...lead, position: 0, messages: [{ content: 'b' }, { content: 'a' }] },
      { ...child, position: 1, messages: [{ content: 'c' }] },
    ]);
    expect(await ledger.call('rounds', { conversation: 'r', from: 1 })).toMatchObject([{ position: 1 }]);
    expect(await ledger.call('appended', lead)).toEqual([2, 1]);
  });

  test('a rewind sets steps aside, closes the gap in the conversation, and keeps what was spent', async () => {
    const ledger = await open(await fresh());
    const first = await working(ledger, 'r');
    const second = { nodeId: 'r', taskId: 'u' };
    await ledger.call('openTask', { ...second, fingerprint: 'f' });
    const summary = (n, through) =>
      said(n, 's', { kind: 'summary', data: { summary: { conversation: 'r', through, end: through + 1 } } });
    await ledger.call('finish', { ...first, step: said(1, 'a', { usage: usage(7) }) });
    await ledger.call('append', { ...first, conversation: 'r', steps: [1] });
    await ledger.call('finish', { ...second, step: said(2, 'b') });
    await ledger.call('append', { ...second, conversation: 'r', steps: [2] });
    await ledger.call('finish', { ...second, step: summary(3, 1) });
    await ledger.call('finish', { ...first, step: summary(4, 1) });
    await ledger.call('begin', holding(first, 5, 3));
    expect((await ledger.call('summary', { conversation: 'r' })).n).toBe(4);

    await ledger.call('rewind', first);
    const spent = { ...usage(10), estimated: true };
    expect(await ledger.call('steps', first)).toEqual({ steps: [], rewound: spent, last: 5 });
    expect(await ledger.call('rounds', { conversation: 'r', from: 0 })).toMatchObject([{ ...second, position: 0 }]);
    expect(await ledger.call('summary', { conversation: 'r' })).toEqual(summary(3, 0));
    expect(await ledger.call('summary', { conversation: 'other' })).toBeUndefined();
    expect((await ledger.call('node', { id: 'r' })).spent).toEqual(spent);
  });

  test('a call that fails spoils no other in its batch, and leaves nothing behind', async () => {
    const ledger = await open(await fresh());
    const task = await working(ledger, 'r');
    const codes = await Promise.all(
      [
        ledger.call('finish', { ...task, step: done(1, { usage: usage(1) }) }),
        ledger.call('send', { nodeId: 'nobody', text: 'x' }),
        ledger.call('finish', { ...task, step: done(2) }, { key: 'r', token: 'stale' }),
        // This one fails after it has written its step.
        ledger.call('begin', { ...task, step: begun(3), hold: { usage: { ...usage(1), extra: 1n }, bounded: true } }),
        ledger.call('attach', { id: 'nobody/child', kind: 'engine', purpose: 'x' }),
        ledger.call('finish', { ...task, step: done(4, { usage: usage(1) }) }),
      ].map(codeOf),
    );
    expect(codes).toEqual(['no error', 'not_found', 'ownership_lost', 'ledger_failed', 'not_found', 'no error']);
    expect((await ledger.call('steps', task)).steps.map((step) => step.n)).toEqual([1, 4]);
    expect((await ledger.call('node', { id: 'r' })).spent).toEqual(usage(2));
  });

  test('close commits the calls that are waiting, and refuses later ones', async () => {
    const target = await fresh();
    const first = await open(target);
    const attached = first.call('attach', { id: 'r', kind: 'group', purpose: 'x' });
    await first.close();
    expect((await attached).id).toBe('r');
    expect(await codeOf(first.call('runs', {}))).toBe('closed');
    expect(await (await open(target, { create: false })).call('runs', {})).toMatchObject([{ id: 'r' }]);
  });

  test('a ledger that is only to be read is not made', async () => {
    const target = await fresh('unmade');
    expect(await codeOf(open(target, { create: false }))).toBe('ledger_not_found');
    expect(await codeOf(open(target, { create: false }))).toBe('ledger_not_found');
  });
}
