import { join } from 'node:path';
import { toolsFrom } from 'rookery';
import { describe, expect, test } from 'vitest';
import { latch, nextEvent, ofType, serve, setUp, start, tempDir } from '../support/harness.js';
import inline from './fixtures/stamped.js';

const script = ({ round, prompt }) => (round ? 'done' : { toolCalls: [{ name: prompt }] });
const kinds = {
  inline: async () => inline,
  module: () => toolsFrom(new URL('./fixtures/stamped.js', import.meta.url)),
};

describe.each(Object.keys(kinds))('%s tools', (kind) => {
  test.each(['random', 'fixed_date'])('the gate, the approver and the events see what %s runs with', async (name) => {
    const seen = [];
    const gate = ({ args }) => seen.push(JSON.parse(JSON.stringify(args))) && 'ask';
    const { engine, runtime, events } = await setUp(script, { tools: await kinds[kind](), gate }, { threads: 0 });
    engine.on('approval_requested', ({ approvalId }) => runtime.approve(approvalId));
    const [{ result }] = (await engine.runTask(name)).toolResults;
    seen.push(...['approval_requested', 'tool_start'].map((type) => ofType(events, type)[0].args));
    expect(result).toEqual({ stamp: expect.any(String) });
    expect(seen).toEqual([result, result, result]);
  });

  test('with no gate, tool_start has what runs', async () => {
    const { engine, events } = await setUp(script, { tools: await kinds[kind]() }, { threads: 0 });
    const [{ result }] = (await engine.runTask('random_set')).toolResults;
    expect(result).toEqual({ stamp: [expect.any(String)] });
    expect(ofType(events, 'tool_start')[0].args).toEqual(result);
  });

  test.each(['random', 'random_set'])('after a restart, %s runs as it was approved or not at all', async (name) => {
    const { model } = await serve(script);
    const ledger = join(tempDir(), 'ledger.db');
    const options = { id: 'lead', model, tools: await kinds[kind](), gate: () => 'ask' };
    const { runtime: first } = await start({ ledger, threads: 0 });
    const engine = await first.spawn(options);
    const asked = nextEvent(engine, 'approval_requested');
    const running = engine.runTask(name, { taskId: 'task' });
    const { approvalId, args } = await asked;
    await Promise.all([first.close(), running]);

    const { runtime } = await start({ ledger, threads: 0 });
    await runtime.approve(approvalId);
    const [{ result }] = (await (await runtime.spawn(options)).runTask(name, { taskId: 'task' })).toolResults;
    expect(result).toEqual(name === 'random' ? args : expect.stringContaining('changed after they were allowed'));
  });
});

test('a safe tool is replayed with the arguments that its gate allowed', async () => {
  const { model } = await serve(script);
  const ledger = join(tempDir(), 'ledger.db');
  const begun = latch();
  async function run(execute) {
    const { runtime } = await start({ ledger, threads: 0 });
    const tools = [{ ...inline[0], replay: 'safe', execute }];
    const engine = await runtime.spawn({ id: 'lead', model, tools, gate: () => 'allow' });
    return { runtime, result: engine.runTask('random', { taskId: 'task' }) };
  }
  const first = await run((args) => new Promise(() => begun.open(args)));
  const allowed = await begun.opened;
  await Promise.all([first.runtime.close(), first.result]);
  expect((await (await run((args) => args)).result).toolResults[0].result).toEqual(allowed);
});
