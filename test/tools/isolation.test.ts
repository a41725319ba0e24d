import { spawn } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { toolsFrom } from 'rookery';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { setUp, tempDir } from '../support/harness.js';
import { announced, caller, isRunning, until } from './support.js';

const module = new URL('./fixtures/unruly.js', import.meta.url);
const loaded = {
  thread: await toolsFrom(module),
  process: await toolsFrom(module, { isolation: 'process', memoryMb: 64 }),
};
const scratch = (name = 'file') => join(tempDir(), name);

test('ten children complete although one has a tool that spins', async () => {
  const { engine } = await setUp(({ round, prompt }) => (round === 0 ? { toolCalls: [{ name: prompt }] } : 'done'), {
    tools: loaded.thread,
  });
  const results = await Promise.all(
    ['spin', ...Array(9).fill('where')].map(async (name) =>
      (await engine.spawnChild({ inheritTools: true })).runTask(name),
    ),
  );
  expect(results.map(({ status }) => status)).toEqual(Array(10).fill('completed'));
  expect(results.map(({ toolResults }) => toolResults[0].isError)).toEqual([true, ...Array(9).fill(false)]);
  expect(results[0].toolResults[0].result).toContain('timed out after 500 ms');
});

test('neither loading nor waiting for a thread counts against a timeout, and stuck calls starve nobody', async () => {
  const { call } = await caller();
  const [file, started] = [scratch(), Array.from({ length: Math.max(2, availableParallelism()) }, () => scratch())];
  const stuck = started.map((each) => call(loaded.thread, 'wait_for', { file, started: each }));
  await Promise.all(started.map(announced));
  const hurried = loaded.thread.map((each) => ({ ...each, timeoutMs: 800 }));
  expect(await call(hurried, 'where')).toMatchObject({ isError: false });
  writeFileSync(file, '');
  expect((await Promise.all(stuck)).map(({ result }) => result)).toEqual(started.map(() => 'released'));
});

test('calls that wait for a thread still run after every thread has been killed', async () => {
  const { call } = await caller();
  const tools = await toolsFrom(new URL('./fixtures/hanging.js', import.meta.url));
  const count = Math.max(2, availableParallelism()) + 34;
  const answers = await Promise.all(Array.from({ length: count }, () => call(tools, 'hang')));
  expect(answers.filter(({ text }) => text.includes('timed out after 500 ms'))).toHaveLength(count);
});

describe.each(['thread', 'process'])('on a %s', (isolation) => {
  const tools = loaded[isolation];

  test('a tool runs off the main thread with its context, and stays loaded', async () => {
    const { call } = await caller();
    const [first, second] = [(await call(tools, 'where')).result, (await call(tools, 'where')).result];
    expect([first.pid === process.pid, first.threadId > 0]).toEqual(Array(2).fill(isolation === 'thread'));
    expect([second.pid, second.threadId]).toEqual([first.pid, first.threadId]);
    expect(second.idempotencyKey).not.toBe(first.idempotencyKey);
    expect(second.engineId).not.toBe(first.engineId);
  });

  test('a closed runtime leaves no subprocess of a finished call', async () => {
    const { call, runtime } = await caller();
    const { result: pid } = await call(tools, 'spawn_and_return');
    expect(isRunning(pid)).toBe(true);
    await runtime.close();
    await until(() => !isRunning(pid));
  });

  test('an error arrives with its code, status and cause', async () => {
    const { call } = await caller();
    expect((await call(tools, 'refuse')).error).toMatchObject({
      code: 'E_TICKET',
      status: 404,
      cause: { code: 'ECONNRESET', message: 'socket hang up' },
    });
    expect((await call(tools, 'spawn_child')).error.code).toBe('not_inline');
  });

  test('a tool that spins, exits or throws from a timer touches no other call', async () => {
    const { call } = await caller();
    const [file, started] = [scratch(), scratch()];
    const bystander = call(tools, 'wait_for', { file, started });
    await announced(started);
    expect((await call(tools, 'spin')).text).toContain('timed out');
    expect((await call(tools, 'exit')).text).toMatch(/code:? 3 ?\.? ?\(code tool_crashed/);
    expect((await call(tools, 'throw_from_timer')).text).toBe('Error: from a timer');
    writeFileSync(file, '');
    expect((await bystander).result).toBe('released');
  });

  test('what a finished call left behind is logged, and is not blamed on the next', async () => {
    const { call, logs } = await caller();
    for (const then of ['throw', 'reject', 'exit']) {
      await call(tools, 'leave_timer', { then });
      expect((await call(tools, 'outlast_timer')).result).toBe('unharmed');
    }
    expect(logs.filter(({ message }) => message === 'a tool threw after its call had ended')).toHaveLength(3);
  });

  test.each(['spawn_and_spin', 'spawn_and_wait', 'block_on_subprocess'])(
    'cancelling %s ends its subprocesses',
    async (name) => {
      const { call } = await caller();
      const [file, stop] = [scratch(), new AbortController()];
      const answer = call(tools, name, { file }, { signal: stop.signal });
      const pids = await announced(file);
      expect(pids.every(isRunning)).toBe(true);
      stop.abort();
      expect((await answer).status).toBe('cancelled');
      await until(() => !pids.some(isRunning));
    },
  );
});

describe('a tool process', () => {
  test.each(['eat_heap', 'eat_buffers'])('fails alone when it does %s', async (name) => {
    const { call } = await caller();
    const [file, started] = [scratch(), scratch()];
    const bystander = call(loaded.process, 'wait_for', { file, started });
    await announced(started);
    expect((await call(loaded.process, name)).error.code).toBe('tool_out_of_memory');
    writeFileSync(file, '');
    expect((await bystander).result).toBe('released');
  });

  test('may make far more garbage than its cap', async () => {
    const { call } = await caller();
    expect(await call(loaded.process, 'churn')).toMatchObject({ isError: false });
  });

  test('is gone after close, busy or idle', async () => {
    const { call, runtime } = await caller();
    const file = scratch();
    const busy = call(loaded.process, 'spin_for_ever', { file });
    const pids = [...(await announced(file)), (await call(loaded.process, 'where')).result.pid];
    await runtime.close();
    expect(pids.filter(isRunning)).toEqual([]);
    expect((await busy).status).toBe('cancelled');
  });

  test('does not outlive a parent that is killed, even while it spins', async () => {
    const file = scratch();
    const program = `
      import { toolsFrom } from 'rookery';
      const tools = await toolsFrom(process.argv[1], { isolation: 'process' });
      await tools.find(({ name }) => name === 'spawn_and_spin').execute({ file: process.argv[2] });`;
    const parent = spawn(process.execPath, ['--input-type=module', '-e', program, fileURLToPath(module), file]);
    onTestFinished(() => void parent.kill('SIGKILL'));
    const pids = await announced(file);
    parent.kill('SIGKILL');
    await until(() => !pids.some(isRunning));
  });
});

test('a cancelled tool hears its signal before it is ended', async () => {
  const { call } = await caller();
  const [file, stop] = [scratch(), new AbortController()];
  const answer = call(loaded.thread, 'clean_up', { file }, { signal: stop.signal });
  await announced(file);
  // A busy machine may not run the tool within its 100 ms of grace. The grace ends early once the tool returns.
  const real = setTimeout;
  vi.stubGlobal('setTimeout', (callback, ms, ...rest) => real(callback, ms === 100 ? 30_000 : ms, ...rest));
  onTestFinished(() => void vi.unstubAllGlobals());
  stop.abort();
  await answer;
  vi.unstubAllGlobals();
  await until(() => readFileSync(file, 'utf8') === '"cleaned up"');
});
