import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { envFor, startProcess } from '../support/cli.js';
import { serve, tempDir } from '../support/harness.js';
import { call } from './support.js';

const tour = (options) => startProcess([process.execPath, resolve('examples/tour.js')], options).exited;

test('with no model the tour says so, reports on the real files, restarts one reader, and can run twice', async () => {
  const cwd = tempDir();
  const lines = readFileSync('machines/engine.ts', 'utf8').trimEnd().split('\n').length;
  for (const _ of [1, 2]) {
    const { code, stdout, stderr } = await tour({ cwd });
    expect(code).toBe(0);
    expect(stdout).toContain(`machines/engine.ts: ${lines} lines`);
    expect(stdout.match(/has \d+ TypeScript files/g)).toHaveLength(4);
    expect(stderr).toMatch(/^No model server is set, so a scripted one stands in/);
    expect(stderr.match(/↻ restarted/g)).toHaveLength(1);
  }
});

test('the tour uses the server, the key and the model that the environment names', async () => {
  const delegation = call('delegate', { agent: 'reader', task: 'Look' });
  const server = await serve([delegation, call('read_file', { path: 'LICENSE' }), 'It is MIT.', 'An overview.']);
  const { code, stdout, stderr } = await tour({ env: { ...envFor(server), ROOKERY_MODEL: 'local' } });

  expect([code, stdout]).toEqual([0, 'An overview.\n']);
  expect(stderr).toMatch(/^Using local at 127\.0\.0\.1[\s\S]*↻ restarted/);
  expect(server.requests[2]).toMatchObject({
    body: { model: 'local' },
    headers: { authorization: `Bearer ${server.model.apiKey}` },
    last: { content: readFileSync('LICENSE', 'utf8') },
  });
});
