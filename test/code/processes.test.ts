import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { serve, setUp } from '../support/harness.js';
import { needsSandbox } from '../support/sandbox.js';
import { block, project, runCode } from './support.js';

// These tests read /proc, so even the unconfined ones run only where the sandbox does.
beforeEach(needsSandbox);

const PATIENT = { timeout: 30_000 };

/** A background process, and the means to see that it has started and whether it still lives. */
function straggler() {
  const marker = randomUUID();
  const workspace = project();
  const holdsMarker = (pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes(marker);
    } catch {
      return false;
    }
  };
  return {
    workspace,
    start: `bash -c 'trap "" HUP; touch started; sleep 100; :' ${marker} &\nuntil [ -e started ]; do sleep 0.01; done`,
    started: () => expect.poll(() => existsSync(join(workspace, 'started')), PATIENT).toBe(true),
    living: () => readdirSync('/proc').filter(holdsMarker),
  };
}

describe.each(['workspace', 'none'])("under '%s'", (sandbox) => {
  test('a block that loops for ever times out with nothing left running', async () => {
    const { workspace, start, living } = straggler();
    const { result } = await runCode('Go', [block(`${start}\ntrap '' TERM; while :; do :; done`), 'Over.'], {
      workspace,
      sandbox,
      timeoutMs: 300,
    });
    expect(result.toolResults).toMatchObject([
      { isError: true, result: expect.stringMatching(/^Timed out after 300 ms/) },
    ]);
    await expect.poll(living, PATIENT).toEqual([]);
  });

  test('a block that waits on stdin finds it empty', async () => {
    const { outputs } = await runCode('Go', [block('cat; read -r line || echo empty'), 'Over.'], { sandbox });
    expect(outputs).toEqual(['Exit code 0\nempty\n']);
  });

  test('a background child ends with its block', async () => {
    const { workspace, start, living } = straggler();
    const { outputs } = await runCode('Go', [block(`${start}\necho over`), 'Over.'], { workspace, sandbox });
    expect(outputs).toEqual(['Exit code 0\nover\n']);
    await expect.poll(living, PATIENT).toEqual([]);
  });

  test('a cancel ends the block and its children', async () => {
    const { workspace, start, started, living } = straggler();
    const { engine } = await setUp([block(`${start}\nwait`)], { mode: 'code', code: { workspace, sandbox } });
    const running = engine.runResponse('Go');
    await started();
    expect(living()).not.toEqual([]);
    await engine.cancel();
    expect((await running).status).toBe('cancelled');
    await expect.poll(living, PATIENT).toEqual([]);
  });

  test("a SIGKILL of the engine's process ends the block and its children", async () => {
    const { workspace, start, started, living } = straggler();
    const server = await serve([block(`${start}\nwait`)]);
    const program = `import { createRuntime } from 'rookery';
      const runtime = await createRuntime({ threads: 0, ledger: ':memory:' });
      await (await runtime.spawn(JSON.parse(process.argv[1]))).runResponse('Go');`;
    const options = JSON.stringify({ model: server.model, mode: 'code', code: { workspace, sandbox } });
    const child = spawn(process.execPath, ['--input-type=module', '-e', program, options], { stdio: 'inherit' });
    onTestFinished(() => void child.kill('SIGKILL'));
    await started();
    expect(living()).not.toEqual([]);
    child.kill('SIGKILL');
    await expect.poll(living, PATIENT).toEqual([]);
  });
});

test('in the sandbox, even a child that leaves its process group ends with the block', async () => {
  const { workspace, start, living } = straggler();
  const { outputs } = await runCode('Go', [block(`setsid ${start}`), 'Over.'], { workspace, sandbox: 'workspace' });
  expect(outputs).toEqual(['Exit code 0\n(no output)']);
  await expect.poll(living, PATIENT).toEqual([]);
});

test('a gigabyte of output costs little memory, and keeps its head and its tail', async () => {
  const before = process.resourceUsage().maxRSS;
  const flood = block('echo first; dd if=/dev/zero bs=1000000 count=1000 status=none; echo; echo last');
  const { outputs } = await runCode('Go', [flood, 'Over.'], { sandbox: 'workspace' });
  expect(outputs[0]).toMatch(/^Exit code 0\nfirst\n\0+\n\[… 99999\d{4} bytes left out …\]\nlast\n$/);
  expect((process.resourceUsage().maxRSS - before) / 1024).toBeLessThan(300);
});
