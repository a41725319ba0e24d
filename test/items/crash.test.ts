import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test, vi } from 'vitest';
import { latch, serve, start } from '../support/harness.js';
import { ledgerFile, never } from './support.js';

const JOB = fileURLToPath(new URL('fixtures/job.js', import.meta.url));
const NAMES = [...'abcdefghijkl'];

function launch(ledger, server, options, fatal = '') {
  const child = spawn(process.execPath, [JOB, ledger, server.url, JSON.stringify(options), fatal], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const kill = () => child.kill('SIGKILL');
  onTestFinished(() => void kill());
  const lines = [];
  createInterface(child.stdout).on('line', (line) => lines.push(line));
  return { kill, lines, closed: once(child, 'close') };
}

test('after each SIGKILL the job goes on, with no finished call bought again and no unsafe step run twice', async () => {
  const ledger = ledgerFile();
  const bought = new Set();
  const boughtAgain = [];
  const server = await serve(({ prompt }) => {
    if (bought.has(prompt)) boughtAgain.push(prompt);
    return prompt.toUpperCase();
  });
  const lines = [];
  for (const fatal of ['bought 2', 'pushed 3', 'pushed 3', '']) {
    const job = launch(ledger, server, { budget: { tokens: 10_000 } }, fatal);
    expect(await job.closed).toEqual(fatal ? [null, 'SIGKILL'] : [0, null]);
    for (const line of job.lines) if (line.startsWith('bought')) bought.add(line.at(-1));
    lines.push(...job.lines);
  }
  expect(JSON.parse(lines.at(-1)).map((result) => result.output)).toEqual(NAMES.map((name) => name.toUpperCase()));
  expect(boughtAgain).toEqual([]);
  const pushes = lines.filter((line) => line.startsWith('pushed'));
  expect(pushes).toEqual([...new Set(pushes)]);
});

test("a live owner is refused, and a dead one's time and calls in flight stay charged", async () => {
  const ledger = ledgerFile();
  const asked = latch();
  const server = await serve(() => never(asked.open()));
  const job = launch(ledger, server, { concurrency: 1, wallClockMs: 600_000, budget: { tokens: 10_000 } });
  await asked.opened;

  const { runtime } = await start({ ledger });
  const fn = vi.fn();
  const rerun = () => runtime.map(['a'], fn, { runId: 'job', wallClockMs: 900 });
  await expect(rerun()).rejects.toMatchObject({ code: 'run_owned' });
  const activeMs = async () => (await runtime.inspect('job')).nodes[1].tasks[0].activeMs;
  await expect.poll(activeMs, { timeout: 30_000 }).toBeGreaterThan(900);
  job.kill();
  await job.closed;

  expect(await rerun()).toMatchObject([{ status: 'wall_clock', usage: { outputTokens: 50, estimated: true } }]);
  expect(fn).not.toHaveBeenCalled();
});
