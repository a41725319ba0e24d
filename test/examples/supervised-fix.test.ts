import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { startDashboard } from '../dashboard/support.js';
import { runCli } from '../support/cli.js';
import { tempDir } from '../support/harness.js';
import { needsSandbox } from '../support/sandbox.js';
import { startExample } from './support.js';

beforeEach(needsSandbox);

/** What the dashboard's page is given for a run. */
async function dashboardView(cwd, runId) {
  const url = new URL((await startDashboard(join(cwd, '.rookery/ledger.db'))).url);
  const response = await fetch(new URL('api/run', url), {
    method: 'POST',
    headers: { authorization: `Bearer ${url.searchParams.get('token')}`, 'content-type': 'application/json' },
    body: JSON.stringify({ runId }),
  });
  return response.json();
}

test('the fix survives a kill, is steered and approved from another process, and the dashboard has its cost', async () => {
  const cwd = tempDir();
  const inWorkspace = (name) => join(cwd, 'fix-workspace', name);
  const start = () => startExample('supervised-fix/fix.js', [], { cwd });

  const killed = start();
  const [, approvalId] = await killed.until(/rookery approve (\S+)\n/);
  await killed.until(/worker-1: completed/);
  killed.child.kill('SIGKILL');
  expect((await killed.exited).stderr).toMatch(/^No model server is set/);

  const resumed = start();
  await resumed.until(new RegExp(`rookery approve ${approvalId}`));
  expect(existsSync(inWorkspace('legacy.cjs'))).toBe(true);
  expect((await runCli(['send', 'fix/worker-2', 'Note the removal in CHANGES.md'], { cwd })).code).toBe(0);
  expect((await runCli(['approve', approvalId], { cwd })).code).toBe(0);

  const { code, stdout } = await resumed.exited;
  expect(code).toBe(0);
  const { costUsd, ...verdict } = JSON.parse(stdout);
  expect(verdict).toEqual({ approved: true, comment: '2 checks failed before, and 0 do now.' });
  expect(existsSync(inWorkspace('legacy.cjs'))).toBe(false);
  expect(readFileSync(inWorkspace('CHANGES.md'), 'utf8')).toBe('Removed legacy.cjs.\n');

  const { usage, steps } = await dashboardView(cwd, 'fix');
  expect(costUsd).toBeGreaterThan(0);
  expect(usage.costUsd).toBe(costUsd);
  const calls = (id) => steps.filter(({ nodeId, kind }) => nodeId === id && kind === 'model').length;
  expect(['fix', 'fix/worker-1', 'fix/worker-2', 'fix/reviewer'].map(calls)).toEqual([2, 2, 4, 2]);
});
