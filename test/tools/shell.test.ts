import { realpathSync } from 'node:fs';
import { createRuntime, workspaceTools } from 'rookery';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { serve, tempDir } from '../support/harness.js';
import { needsSandbox } from '../support/sandbox.js';

beforeEach(needsSandbox);

const commandIn = (folder) => workspaceTools(folder, { shell: true }).find(({ name }) => name === 'run_command');

async function resultOf(command, code) {
  const server = await serve([{ toolCalls: [{ name: 'run_command', args: { command } }] }, 'Done.']);
  const runtime = await createRuntime({ ledger: ':memory:', threads: 0 });
  onTestFinished(() => runtime.close());
  const model = { name: 'gpt-4o', baseURL: server.url, apiKey: 'sk-0123456789abcdef0123' };
  const engine = await runtime.spawn({ model, tools: [commandIn(tempDir())], code });
  const asked = [];
  engine.on('approval_requested', ({ approvalId, args }) => {
    asked.push(args);
    return runtime.approve(approvalId);
  });
  await engine.runTask('Go');
  expect(asked).toEqual([{ command }]);
  return server.requests[1].last.content;
}

test("a command gets the engine's code options, and its output hides the model's key", async () => {
  const result = await resultOf('echo $GREETING sk-0123456789abcdef0123', { env: { GREETING: 'hello' } });
  expect(result).toBe('Exit code 0\nhello [redacted]\n');
});

test('a command that outlasts code.timeoutMs is an error', async () => {
  expect(await resultOf('sleep 600', { timeoutMs: 50 })).toMatch(/Timed out after 50 ms.*command_unfinished/s);
});

test("a command runs in the tools' folder, even if the engine's workspace is an unrelated one", async () => {
  const [own, other] = [tempDir(), tempDir()].map((folder) => realpathSync(folder));
  const { execute } = commandIn(own);
  expect(await execute({ command: 'pwd' })).toBe(`Exit code 0\n${own}\n`);
  expect(await execute({ command: 'pwd' }, { workspace: other })).toBe(`Exit code 0\n${own}\n`);
  await expect(execute({ command: 'a\0b' })).rejects.toThrow('a command cannot hold a NUL');
});
