import { cpSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { expectToServe, writeSamples } from '../serving/samples.js';
import { startProcess } from '../support/cli.js';

const NEXT = resolve('test/clients/node_modules/next/dist/bin/next');

test.each([
  { built: 'with its next.config.js', flags: [], isExternal: true },
  { built: 'by Turbopack with no config', flags: [] },
  { built: 'by webpack with no config', flags: ['--webpack'] },
])("the manual's Next.js route serves a chat from a production build $built", async ({ flags, isExternal }) => {
  const cwd = writeSamples('test/clients/.rookery');
  if (!isExternal) rmSync(join(cwd, 'next.config.js'));
  writeFileSync(join(cwd, 'package.json'), '{ "type": "module" }');
  // As it is once installed. Its own dependencies are found further up.
  for (const name of ['dist', 'package.json'])
    cpSync(name, join(cwd, 'node_modules/rookery', name), { recursive: true });
  const built = await startProcess([process.execPath, NEXT, 'build', ...flags], {
    cwd,
    env: { NEXT_TELEMETRY_DISABLED: '1' },
  }).exited;
  expect(built.code, built.stdout + built.stderr).toBe(0);
  expect(existsSync(join(cwd, '.rookery'))).toBe(false);
  await expectToServe(cwd, [NEXT, 'start', '--hostname', '127.0.0.1']);
});
