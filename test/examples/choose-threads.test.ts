import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tempDir } from '../support/harness.js';
import { startExample } from './support.js';

const choose = (flags, cwd = tempDir()) => startExample('choose-threads/choose.js', flags.split(' '), { cwd }).exited;

test('choosing threads draws the chart, and never offers a server the main thread', async () => {
  const cwd = tempDir();
  const { code, stdout } = await choose('--engines 2 --threads 0,1 --rounds 1 --latency 0', cwd);
  expect(code).toBe(0);
  expect(stdout).toMatch(
    /^2 at once\n {2}batch script +threads: [01] \(\d+ calls.*\n {2}server +threads: 1 \(\d+ .*\n$/,
  );
  expect(readFileSync(join(cwd, 'threads.svg'), 'utf8')).toContain('<svg');
});

test('a wrong flag ends it as it ends the benchmark', async () => {
  expect(await choose('--engines 0')).toMatchObject({
    code: 2,
    stdout: '',
    stderr: expect.stringContaining('--engines'),
  });
});
