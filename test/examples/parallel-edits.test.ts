import { expect, test } from 'vitest';
import { runCli } from '../support/cli.js';
import { tempDir } from '../support/harness.js';
import { startExample } from './support.js';

test('parallel edits keep the work that merges, and the command line undoes what a program applied', async () => {
  const cwd = tempDir();
  const { stdout } = await startExample('parallel-edits/edit.js', [], { cwd }).exited;
  expect(stdout).toMatch(/^port: applied.*\nlog: applied.*\nrival: conflicts in settings.ini\nworkers: failed/);
  expect(stdout).toContain('port = 8080\nhost = localhost\nworkers = 2\ntimeout = 30\nlog = debug\n');
  const [, id] = /rookery undo (\S+)/.exec(stdout);
  expect((await runCli(['undo', id], { cwd })).stdout).toBe('Restored settings.ini\n');
});
