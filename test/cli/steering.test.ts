import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { latch, start as startRuntime } from '../support/harness.js';
import { noPostgres, startPostgres } from '../support/postgres.js';
import { call, delegate, project, write } from './support.js';

const APPROVE = /rookery approve (ap-[\w-]+)/;

describe('an approval, with no terminal', () => {
  test('shows the arguments, outlasts a stop, and is decided once from another process', async () => {
    const { start, cli, cwd } = await project([delegate('Part'), write('a.txt', 'one\ntwo'), 'Wrote.', 'Done.']);
    const first = start(['run', 'Go', '--id', 'job']);
    const [, id] = await first.until(APPROVE);
    const request = 'job/worker-s3 asks to call write_file\n  path: "a.txt"\n  content:\n  │ one\n  │ two\n';
    expect(first.output.stderr).toContain(
      'write_file\n  "a.txt": new file, +2 -0\n  @@ -0,0 +1,2 @@\n  +one\n  +two\n',
    );
    first.child.kill('SIGTERM');
    await first.exited;

    const second = start(['resume', 'job']);
    expect((await second.until(APPROVE))[1]).toBe(id);
    expect((await cli(['show', 'job'])).stdout).toContain(`${request}  rookery approve ${id}\n`);
    expect(existsSync(join(cwd, 'a.txt'))).toBe(false);
    expect(await cli(['approve', id])).toMatchObject({ code: 0, stdout: `${id} is approved.\n` });
    expect((await second.exited).code).toBe(0);
    expect(readFileSync(join(cwd, 'a.txt'), 'utf8')).toBe('one\ntwo');
    expect((await cli(['approve', id])).code).toBe(0);
    expect(await cli(['deny', id])).toMatchObject({ code: 1, stderr: `rookery: ${id} has already been approved.\n` });
  });

  test('is denied at once when nothing could ever answer it', async () => {
    const { cli, server } = await project([write('a.txt'), 'Could not.']);
    expect((await cli(['run', 'Go', '--ledger', ':memory:'])).code).toBe(0);
    expect(server.requests[1].last.content).toContain('no terminal to ask at');
  });

  test.skipIf(noPostgres)('can be denied with a reason through Postgres, whose password is not printed', async () => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.stop());
    const url = await postgres.database();
    const { start, cli, server } = await project([write('a.txt'), 'Could not.']);
    const run = start(['run', 'Go', '--ledger', url]);
    const [, id] = await run.until(APPROVE);
    await cli(['deny', id, 'not', 'today', '--ledger', url]);

    expect((await run.exited).stderr).not.toContain(new URL(url).password);
    expect(server.requests[1].last.content).toBe('Not run: the call was denied: not today');
    expect((await cli(['runs'], { env: { ROOKERY_LEDGER: url } })).stdout).toContain('completed');
  });
});

test('send reaches a busy child in its next request, and is refused once that child has completed', async () => {
  const [arrived, release] = [latch(), latch()];
  const { start, cli, server } = await project(async ({ prompt, round }) => {
    if (prompt === 'Go') return round === 0 ? delegate('Part') : 'Done.';
    if (prompt !== 'Part') return 'Heard.';
    arrived.open();
    await release.opened;
    return write('a.txt');
  });
  const run = start(['run', 'Go', '--id', 'job']);
  await arrived.opened;
  expect((await cli(['send', 'job/worker-s3', 'be', 'brief'])).stdout).toContain('in its next request');
  release.open();
  await cli(['deny', (await run.until(APPROVE))[1]]);
  await run.exited;

  expect(server.requests[2].last).toEqual({ role: 'user', content: 'be brief' });
  for (const refused of await Promise.all(['job/worker-s3', 'job/nobody'].map((id) => cli(['send', id, 'more']))))
    expect(refused).toMatchObject({ code: 1, stdout: '' });
});

test('cancel ends a live run, which prune keeps until then', async () => {
  const arrived = latch();
  const { start, cli, json } = await project(() => new Promise(() => arrived.open()));
  const run = start(['run', 'Go', '--id', 'job']);
  await arrived.opened;
  expect((await cli(['prune', '--older-than', '0s'])).stdout).toBe('Kept job, which is live\n');
  expect((await cli(['cancel', 'job'])).code).toBe(0);
  expect(await run.exited).toMatchObject({ code: 1, stderr: expect.stringContaining('cancelled · job') });

  expect((await cli(['prune', '--older-than', '1d'])).stdout).toBe('No run is that old.\n');
  expect((await cli(['prune', 'job', '--dry-run'])).stdout).toBe('Would delete job\n');
  expect((await cli(['prune', 'job'])).stdout).toBe('Deleted job\n');
  expect(await json('runs')).toEqual([]);
});

test("runs and show give a run's tree, timeline, cost and conversations", async () => {
  const usage = { inputTokens: 1_000, outputTokens: 100 };
  const replies = [delegate('Part'), call('read_file', { path: 'a.txt' }), { text: 'It greets.' }, { text: 'Done.' }];
  const { cli, json } = await project([...replies.map((reply) => ({ ...reply, usage })), ''], { 'a.txt': 'hello' });
  await cli(['run', 'Read the file', '--id', 'job']);
  await cli(['run', 'Say nothing', '--id', 'blank']);

  const [runs, found, first, { stdout }, conversation] = await Promise.all([
    cli(['runs']),
    json('runs', '--search', 'THE FILE'),
    cli(['runs', '--limit', '1']),
    cli(['show', 'job']),
    cli(['show', 'job/worker-s3']),
  ]);
  const list = runs.stdout.split('\n');
  expect(list[1]).toMatch(/^blank +✓ completed \(1 degraded\) .* Say nothing$/);
  expect(list[2]).toMatch(/^job +✓ completed .* 2 engines +4\.4k +\$0\.0140 +Read the file$/);
  expect(found.map(({ id }) => id)).toEqual(['job']);
  expect(first.stderr).toContain('--offset 1');

  expect(stdout).toMatch(/^└─ ✓ worker-s3 +completed +2\.2k tok +\$0\.0070$/m);
  expect(stdout).toMatch(/worker-s3 +read_file +[\d.]+m?s +✓ +━/);
  expect(stdout).toMatch(/^gpt-4o +4 calls +4,000 in +400 out +\$0\.0140$/m);
  expect(conversation.stdout).toMatch(
    /^user\n {2}Part\n\nassistant .*\n {2}→ read_file\n {4}path: "a.txt"\n\ntool .*\n {2}hello\n\nassistant .*\n {2}It greets\.\n$/,
  );
});

test('a child that is named after a path is shown and found by that name, under a root that stands for its run', async () => {
  const { cli, cwd, server } = await project(({ prompt }) => `Read ${prompt}.`);
  const { runtime } = await startRuntime({ threads: 0, ledger: join(cwd, '.rookery/ledger.db') });
  const root = await runtime.spawn({ id: '5%25', model: server.model });
  const [src, srcA] = await Promise.all(['src', 'src/a'].map((id) => root.spawnChild({ id })));
  const children = [
    root.spawnChild({ id: 'lib/100%.ts' }),
    src.spawnChild({ id: 'a/b' }),
    srcA.spawnChild({ id: 'b' }),
  ];
  for (const child of await Promise.all(children)) await child.runTask(child.id);

  const [shown, byId, byName, sent, cancelled, unclear] = await Promise.all([
    cli(['show']),
    cli(['show', '5%25/lib%2F100%25.ts']),
    cli(['show', '5%25/lib/100%.ts']),
    cli(['send', '5%25/lib/100%.ts', 'more']),
    cli(['cancel', '5%25/lib/100%.ts']),
    cli(['cancel', '5%25/src/a/b']),
  ]);
  expect(shown.stdout).toMatch(/^✓ 5%25 +completed .* no task of its own$/m);
  expect(shown.stdout).toMatch(/^└─ ✓ lib\/100%\.ts +completed [\s\S]* lib\/100%\.ts +gpt-4o/m);
  expect(shown.stdout).toMatch(/To read a conversation: rookery show 5%25\/\S*%2F\S*\n$/);
  expect(byId.stdout).toContain('Read 5%25/lib%2F100%25.ts.');
  expect(byName.stdout).toBe(byId.stdout);
  expect([sent.code, cancelled.code, unclear.code]).toEqual([0, 0, 2]);
  expect(unclear.stderr).toContain('5%25/src/a%2Fb or 5%25/src%2Fa/b');
});

test('show keeps a large run short, and --json has every page of it', async () => {
  const { cli, json, cwd } = await project([]);
  const { runtime } = await startRuntime({ threads: 0, ledger: join(cwd, '.rookery/ledger.db') });
  const inputs = Array.from({ length: 101 }, (_, index) => index);
  const work = async (input, item) => {
    await Promise.all(inputs.slice(0, 50).map((n) => item.step(`s${n}`, () => n)));
    if (input === 100) throw new Error('the last one broke');
    return input;
  };
  await runtime.map(inputs, work, { runId: 'batch', key: (input) => String(input), concurrency: 101 });

  const [{ stdout }, whole] = await Promise.all([cli(['show', 'batch']), json('show', 'batch')]);
  expect(stdout.split('\n').length).toBeLessThan(110);
  expect(stdout).toMatch(/✗ 100 .*the last one broke\n… 52 more[\s\S]*5,010 earlier steps/);
  expect(whole.steps).toHaveLength(5_050);
});
