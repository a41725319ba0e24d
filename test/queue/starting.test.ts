// A signal ends a worker, whatever its start is waiting for.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { startCli } from '../support/cli.js';
import { tempDir } from '../support/harness.js';

/** Resolves once the worker has begun to load its config. */
async function startWorker(ledger, prelude = '') {
  const cwd = tempDir();
  const config = `console.log('loading'); ${prelude}; export default { agents: { echo: (input) => input } };`;
  writeFileSync(join(cwd, 'agents.mjs'), config);
  const worker = startCli(['worker', '--config', 'agents.mjs', '--ledger', ledger], { cwd });
  await worker.until(/loading/);
  return worker;
}

test('SIGTERM ends a worker that waits for its config, for a lock or for a silent server', async () => {
  const locked = new Database(join(tempDir(), 'ledger.db')).exec('BEGIN EXCLUSIVE');
  const silent = createServer((socket) => socket.on('error', () => {}).resume()).listen(0, '127.0.0.1');
  onTestFinished(() => {
    locked.close();
    silent.close();
  });
  await once(silent, 'listening');
  const starts = [
    startWorker('ledger.db', 'await new Promise(() => setInterval(() => {}, 1000))'),
    startWorker(locked.name),
    Promise.all([startWorker(`postgres://127.0.0.1:${silent.address().port}/db`), once(silent, 'connection')]),
  ];
  const stops = starts.map(async (starting) => {
    const [{ child, exited }] = [await starting].flat();
    child.kill('SIGTERM');
    return exited;
  });
  for (const stopped of await Promise.all(stops))
    expect(stopped).toMatchObject({ code: 0, stderr: expect.stringMatching(/^\S+ Stopped before it had started\n$/) });
});
