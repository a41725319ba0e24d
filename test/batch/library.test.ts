import { join } from 'node:path';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { latch, serve, start, tempDir } from '../support/harness.js';

const REJECTED = { error: { status: 400, message: 'Too odd.' } };
const asked = (server) => server.requests.map(({ prompt }) => prompt).sort();

test('each row gets an engine, a typed answer and a count', async () => {
  const server = await serve(({ prompt }) => (prompt.startsWith('b') ? REJECTED : `{"n":${prompt.indexOf('\n')}}`));
  const { runtime } = await start();
  const agent = { model: server.model, prompt: (row) => row.text, output: z.object({ n: z.number() }) };
  const rows = [{ text: 'a' }, { text: 'bb' }, { text: 'ccc' }];
  const seen = [];
  const options = { runId: 'r', key: (row) => row.text, onProgress: (progress) => seen.push(progress) };
  expect(await runtime.map(rows, agent, { ...options, only: ['ccc'] })).toMatchObject([
    { id: 'ccc', output: { n: 3 } },
  ]);
  expect(await runtime.map(rows, agent, options)).toMatchObject([
    { id: 'a', status: 'completed', output: { n: 1 } },
    { id: 'bb', status: 'failed', error: { code: 'bad_request' } },
    { id: 'ccc', output: { n: 3 } },
  ]);
  // A refused request is tried once more, without the strict JSON mode.
  expect(server.requests.map(({ prompt }) => prompt.split('\n')[0]).sort()).toEqual(['a', 'bb', 'bb', 'ccc']);
  const { usage, batch } = await runtime.inspect('r');
  expect(seen.at(-1)).toMatchObject({ total: 3, done: 3, replayed: 1, failed: 1, degraded: 0, etaMs: 0 });
  expect(seen.at(-1).usage.inputTokens).toBe(usage.inputTokens);
  expect(batch).toMatchObject({ total: 3, failed: 1, reasons: [{ count: 1, example: 'r/bb' }] });
  await expect(runtime.map(rows, agent, { ...options, only: ['z'] })).rejects.toThrow(/z, but no input has that key/);
  await expect(runtime.map(rows, { prompt: String })).rejects.toThrow(/needs a model/);
});

test('a rerun keeps real errors, and starts only the bad rows afresh under the new prompt', async () => {
  const replies = { 'old bad': REJECTED, 'old cut': { text: 'Half', finishReason: 'length' } };
  const server = await serve(({ prompt }) => replies[prompt] ?? `Re: ${prompt}`);
  const { runtime } = await start({ threads: 0 });
  const run = (word, rerun?) =>
    runtime.map(
      ['good', 'bad', 'cut'],
      { model: server.model, systemPrompt: word, prompt: (row) => `${word} ${row}` },
      { runId: 'r', rerun },
    );
  const first = await run('old');
  expect(first).toMatchObject([
    {},
    { reason: expect.stringContaining('Too odd.') },
    { outcome: { reason: 'stop_reason:length' } },
  ]);
  expect(await runtime.runs()).toMatchObject([{ worstOutcomeStatus: 'failed', degradedCount: 1 }]);
  expect(await run('new')).toMatchObject(first.map(({ status, outcome }) => ({ status, outcome })));

  const again = await run('new', ['failed', 'degraded']);
  expect(again.map(({ output }) => output)).toEqual(['Re: old good', 'Re: new bad', 'Re: new cut']);
  expect(server.requests.slice(3).map(({ messages }) => messages.length)).toEqual([2, 2]);
  expect(again[2].usage.outputTokens).toBeGreaterThan(first[2].usage.outputTokens);
  expect(await runtime.runs()).toMatchObject([{ status: 'completed', worstOutcomeStatus: 'ok', degradedCount: 0 }]);
});

test('rows pause at the budget, and go on under a higher one and another prompt', async () => {
  const server = await serve(() => 'Fine');
  const { runtime } = await start({ threads: 0 });
  const run = (word, tokens) =>
    runtime.map(['a', 'b'], { model: server.model, prompt: (row) => word + row }, { runId: 'r', budget: { tokens } });
  expect(await run('old ', 1)).toMatchObject([{ status: 'budget_exceeded' }, { status: 'budget_exceeded' }]);
  expect(await run('new ', 1e6)).toMatchObject([{ output: 'Fine' }, { output: 'Fine' }]);
  expect(asked(server)).toEqual(['new a', 'new b']);
  expect(await runtime.runs()).toMatchObject([{ status: 'completed' }]);
});

test('a drain keeps the reply that is in flight', async () => {
  const [arrived, held] = [latch(), latch()];
  const server = await serve(async () => {
    arrived.open();
    await held.opened;
    return 'Fine';
  });
  const options = { threads: 0, ledger: join(tempDir(), 'ledger.db') };
  const run = (runtime) => runtime.map(['a', 'b'], { model: server.model }, { runId: 'r', concurrency: 1 });
  const { runtime } = await start(options);
  const first = run(runtime);
  await arrived.opened;
  const closed = runtime.close({ drainMs: 60_000 });
  held.open();
  await Promise.all([first, closed]);
  expect(await run((await start(options)).runtime)).toMatchObject([{ output: 'Fine' }, { output: 'Fine' }]);
  expect(asked(server)).toEqual(['a', 'b']);
});

test("a function's own engine refuses a new prompt without replacing the item's error", async () => {
  const server = await serve([REJECTED]);
  const { runtime, logs } = await start({ threads: 0 });
  const run = (prompt) =>
    runtime.map(
      ['a'],
      async () => {
        const engine = await runtime.spawn({ id: 'own', model: server.model });
        throw (await engine.runTask(prompt, { taskId: 'task' })).error;
      },
      { runId: 'r', rerun: 'failed' },
    );
  await run('old');
  expect(await run('new')).toMatchObject([{ status: 'failed', error: { code: 'bad_request' } }]);
  expect(logs).toContainEqual(expect.objectContaining({ message: expect.stringContaining('keeps its result') }));
});
