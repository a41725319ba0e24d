import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { runCli, startProcess } from '../support/cli.js';
import { tempDir } from '../support/harness.js';
import { startExample } from './support.js';

test('a stricter prompt changes three of twenty conversations, and one is kept as a test', {
  timeout: 180_000,
}, async () => {
  const cwd = tempDir();
  expect((await startExample('replay/record.js', [], { cwd }).exited).stderr.match(/Money/g)).toHaveLength(10);

  const config = resolve('examples/replay/stricter.js');
  const { code, stdout, stderr } = await runCli(['replay', '--agent', 'support', '--last', '20', '--config', config], {
    cwd,
  });
  expect([code, stderr.includes('Money')]).toEqual([1, false]);
  expect(stdout.match(/(?<=^different +)\S+/gm)).toEqual([20, 18, 16].map((n) => `support:customer-${n}`));
  expect(stdout).toMatch(
    /20 runs: 17 same, 3 different · tool calls 30 → 27 · rounds 50 → 47 · cost \$0\.\d+ → \$0\.\d+\n$/,
  );

  // The example's own test, in a project of its own: on the file that ships with it, and on a new export.
  cpSync('examples/replay', cwd, { recursive: true });
  writeFileSync(join(cwd, 'package.json'), '{ "type": "module" }');
  mkdirSync(join(cwd, 'node_modules'));
  for (const [name, path] of [
    ['rookery', '.'],
    ['zod', 'node_modules/zod'],
    ['vitest', 'node_modules/vitest'],
  ])
    symlinkSync(resolve(path), join(cwd, 'node_modules', name));
  const exported = await runCli(['export', 'support:customer-20', '--out', 'new.jsonl'], { cwd });
  writeFileSync(
    join(cwd, 'new.test.js'),
    readFileSync(join(cwd, 'refund.test.js'), 'utf8').replace('large-refund', 'new'),
  );
  const tested = await startProcess([process.execPath, resolve('node_modules/vitest/vitest.mjs'), 'run'], {
    cwd,
    env: { NO_COLOR: '1' },
  }).exited;
  expect([exported.code, tested.code, tested.stdout]).toEqual([0, 0, expect.stringContaining('2 passed')]);
});
