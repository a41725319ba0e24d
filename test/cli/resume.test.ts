import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { latch, start as startRuntime, tempDir } from '../support/harness.js';
import { call, delegate, project, write } from './support.js';

/** A lead and a worker. The worker's first request waits for `release`. */
function heldTeam() {
  const [arrived, release] = [latch(), latch()];
  async function script({ prompt, round }) {
    if (prompt !== 'Part') return round === 0 ? delegate('Part') : 'All done.';
    if (round > 0) return 'Part done.';
    arrived.open();
    await release.opened;
    return call('list_files', {});
  }
  return { script, arrived: arrived.opened, release: release.open };
}

test.each(['SIGINT', 'SIGTERM'])('%s drains and says how to resume, and no call is bought twice', async (signal) => {
  const { script, arrived, release } = heldTeam();
  const { start, cli, server } = await project(script);
  const first = start(['run', 'Go', '--id', 'job']);
  await arrived;
  first.child.kill(signal);
  await first.until(/Stopping once/);
  release();

  const { code, stdout, stderr } = await first.exited;
  expect([code, stdout]).toEqual([1, '']);
  expect(stderr).toMatch(/suspended · job .*\nTo go on: rookery resume job\n$/);
  expect(await cli(['resume', 'job'])).toMatchObject({ code: 0, stdout: 'All done.\n' });
  expect(server.requests).toHaveLength(4);
});

test('a second signal cuts the drain short', async () => {
  const { script, arrived } = heldTeam();
  const { start } = await project(script);
  const { child, until, exited } = start(['run', 'Go', '--id', 'job']);
  await arrived;
  child.kill('SIGINT');
  await until(/Stopping once/);
  // One that follows within 100 ms is taken for an echo of the first. Any longer wait will do.
  await sleep(150);
  child.kill('SIGINT');
  await until(/Stopping now/);
  expect(await exited).toMatchObject({ code: 1, stderr: expect.stringContaining('To go on: rookery resume job') });
}, 25_000);

test('after a kill, resume in another folder has the same long task, model, workspace and gate', async () => {
  const [arrived, task] = [latch(), 'Go on. '.repeat(1_000)];
  const replies = [undefined, call('read_file', { path: 'a.txt' }), write('b.txt'), 'Done.'];
  const script = () => replies.shift() ?? new Promise(() => arrived.open());
  const config = "export default { gate: ({ name }) => (name === 'write_file' ? { deny: 'the gate' } : 'allow') }";
  const { start, cli, server, cwd } = await project(script, { 'c.mjs': config, 'a.txt': 'hello' });
  const flags = ['--id', 'job', '--config', 'c.mjs', '--workspace', '.', '--edits', 'allow'];
  const first = start(['run', task, ...flags], { env: { ROOKERY_MODEL: 'gpt-4o-mini' } });
  await arrived.opened;
  expect((await cli(['resume', 'job'])).stderr).toContain(`${first.child.pid}`);
  first.child.kill('SIGKILL');
  await first.exited;
  expect((await cli(['show'])).stdout).toMatch(/interrupted[\s\S]*To go on: rookery resume job/);

  const { code } = await cli(['resume', 'job', '--ledger', join(cwd, '.rookery/ledger.db')], { cwd: tempDir() });
  const { prompt, body, messages } = server.requests.at(-1);
  expect([code, prompt, body.model]).toEqual([0, task, 'gpt-4o-mini']);
  expect(messages.filter(({ role }) => role === 'tool').map(({ content }) => content)).toEqual([
    'hello',
    'Not run: the call was denied: the gate',
  ]);
  expect(existsSync(join(cwd, 'b.txt'))).toBe(false);
  for (const name of readdirSync(join(cwd, '.rookery')))
    expect(readFileSync(join(cwd, '.rookery', name), 'latin1')).not.toContain(server.model.apiKey);
});

test('a spent budget exits 3, and a raised one outlasts a plain resume', async () => {
  const { cli, json, server } = await project([{ error: { status: 402 } }, 'Done.']);
  const paused = await cli(['run', 'Go', '--id', 'job', '--budget', '0.001']);
  expect([paused.code, server.requests.length]).toEqual([3, 0]);
  expect(paused.stderr).toMatch(/budget of \$0\.001.*\n.*: rookery resume job --budget N\n$/);
  expect((await cli(['resume', 'job'])).code).toBe(3);

  const broke = await cli(['resume', 'job', '--budget', '$5']);
  expect([broke.code, broke.stderr]).toEqual([3, expect.stringContaining('no credit left')]);
  expect(await cli(['resume', 'job'])).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect((await json('show', 'job')).budget).toEqual({ usd: 5 });
});

test('a dollar top-up for a model with no price is refused, and leaves the budget as it was', async () => {
  const { cli } = await project(['Done.']);
  const paused = await cli(['run', 'Go', '--id', 'job', '--model', 'home-made', '--budget-tokens', '10']);
  expect(paused.stderr).toContain('rookery resume job --budget-tokens N');
  expect((await cli(['resume', 'job', '--budget', '5'])).code).toBe(2);
  const { code, stderr } = await cli(['resume', 'job', '--budget-tokens', '100000']);
  expect([code, stderr]).toEqual([0, expect.stringContaining('no price')]);
});

test('a run that reached its round limit exits 1, and goes on under a higher one', async () => {
  const { cli } = await project([call('list_files', {}), 'Done.']);
  const { code, stderr } = await cli(['run', 'Go', '--id', 'my job', '--max-rounds', '1']);
  expect([code, stderr]).toEqual([1, expect.stringContaining("rookery resume 'my job' --max-rounds N")]);
  expect(await cli(['resume', 'my job', '--max-rounds', '5'])).toMatchObject({ code: 0, stdout: 'Done.\n' });
});

test('a known id gives its stored answer, but takes no other task or config file', async () => {
  const { cli, server } = await project(['Done.'], { 'c.mjs': 'export default {}' });
  const run = (task, ...flags) => cli(['run', task, '--id', 'job', ...flags]);
  await run('Go', '--config', 'c.mjs');

  expect(await run('Stop', '--config', 'c.mjs')).toMatchObject({ code: 2, stderr: expect.stringContaining('task') });
  expect(await run('Go')).toMatchObject({ code: 2, stderr: expect.stringContaining('another config file') });
  expect(await cli(['resume', 'job'])).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(server.requests).toHaveLength(1);
});

test("a program's run is continued neither by resume nor by run", async () => {
  const { cli, server, cwd } = await project([]);
  const { runtime } = await startRuntime({ threads: 0, ledger: join(cwd, '.rookery/ledger.db') });
  await (await runtime.spawn({ id: 'theirs', model: server.model, budget: { tokens: 1 } })).runTask('Go');
  await runtime.close();

  for (const args of ['resume theirs', 'run Go --id theirs'])
    expect(await cli(args.split(' '))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('rerun that program'),
    });
  expect(await cli(['resume', 'other'])).toMatchObject({ code: 1, stderr: expect.stringContaining('no run named') });
  expect(server.requests).toEqual([]);
});
