import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createRuntime, tool } from 'rookery';
import { expect, test } from 'vitest';
import { awkward } from '../mcp/support.js';
import { envFor, runCli } from '../support/cli.js';
import { serve, setUp, start, tempDir } from '../support/harness.js';
import { calls } from '../support/scripts.js';

test("a named agent's tasks share one MCP connection, which its tools function asks for", async () => {
  const server = await serve(({ round, last }) => (round === 0 ? calls(['state', {}]) : last.content));
  const agents = { reader: { model: server.model, tools: ({ mcp }) => mcp(awkward) } };
  const { runtime } = await start({ agents });
  const pids = await Promise.all(
    ['a', 'b'].map(async (id) => {
      const chat = runtime.conversation('reader', id);
      await chat.post('Look');
      return (await chat.result()).toolResults[0].result.pid;
    }),
  );
  expect(pids).toEqual([expect.any(Number), pids[0]]);
});

test('an MCP server that cannot start fails the task before the model is asked', async () => {
  const { engine, server } = await setUp(['unused'], { tools: ({ mcp }) => mcp({ command: 'no-such-program' }) });
  expect(await engine.runTask('Look')).toMatchObject({
    status: 'failed',
    reason: expect.stringContaining('no-such-program'),
  });
  expect(server.requests).toEqual([]);
});

test('a function that reads a missing context is named, with the likely cause', async () => {
  const { engine } = await setUp(['unused'], { systemPrompt: ({ context }) => context.name });
  expect((await engine.runTask('Hello')).reason).toMatch(/systemPrompt function, for a task that has no context/);
});

test('a forgotten await, and an unknown option of a named agent, point to the fix', async () => {
  const { runtime } = await start({ threads: 0 });
  await expect(runtime.spawn({ model: 'm', tools: Promise.resolve([]) })).rejects.toThrow(/is an await missing/);
  await expect(createRuntime({ agents: { a: { model: 'm', outputSchema: {} } } })).rejects.toThrow(/ output,/);
});

test("a tool's result says why the call failed", async () => {
  const stuck = tool({ name: 'stuck', description: '', timeoutMs: 1, execute: () => new Promise(() => {}) });
  const { engine } = await setUp([calls(['stuck', {}]), 'Gave up'], { tools: [stuck] });
  expect((await engine.runTask('Go')).toolResults).toMatchObject([{ isError: true, failure: 'timeout' }]);
});

test("a command's config can ask for an MCP server in the same way", async () => {
  const server = await serve(({ round, last }) => (round === 0 ? calls(['state', {}]) : last.content));
  const cwd = tempDir();
  writeFileSync(join(cwd, 'agent.mjs'), `export default { tools: ({ mcp }) => mcp(${JSON.stringify(awkward)}) };`);
  const { code, stdout } = await runCli(['run', 'Look', '--config', 'agent.mjs'], { cwd, env: envFor(server) });
  expect([code, stdout]).toEqual([0, expect.stringContaining('"pid"')]);
});
