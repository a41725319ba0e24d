import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ACTIVE, call, delegate, project, UNRULY, write } from './support.js';

const edit = (path, old_text, new_text) => call('edit_file', { path, old_text, new_text });

test('a change is shown as a bounded, inert diff against the disk', async () => {
  const long = `${'x'.repeat(600)}\n${'line\n'.repeat(2_999)}`;
  const toolCalls = [
    edit('crlf.txt', 'two', UNRULY),
    write('whole.txt', 'kept\nnew\n'),
    write('long.txt', long),
    edit('whole.txt', 'absent', 'x'),
    write('.env', 'A=1'),
  ].flatMap((reply) => reply.toolCalls);
  const files = { 'crlf.txt': 'one\r\ntwo\r\n', 'whole.txt': 'kept\nold\n', '.env': 'TOKEN=hunter2hunter2\n' };
  const { cli } = await project([{ toolCalls }, 'Done.'], files);
  // Nothing can answer for a ledger in memory, so each call is shown and denied.
  const { stderr } = await cli(['run', 'Go', '--ledger', ':memory:']);

  expect(stderr).toContain('"crlf.txt": +1 -1\n  @@ -1,2 +1,2 @@\n   one\n  -two\n  +a\\u001b[2Jb');
  expect(stderr).toContain('"whole.txt": +1 -1\n  @@ -1,2 +1,2 @@\n   kept\n  -old\n  +new\n');
  expect(stderr).toContain(`"long.txt": new file, +3000 -0\n  +${'x'.repeat(499)} … 101 more characters\n`);
  expect(stderr).toMatch(/characters\n( {2}\+line\n){199} {2}… 2,?800 more lines\n/);
  expect(stderr).toContain('this call would fail: old_text is not in whole.txt');
  expect(stderr).toContain('this call would fail: .env may hold secrets');
  expect(stderr).not.toContain('hunter2');
  expect(stderr).not.toMatch(ACTIVE);
});

// The `script` of macOS takes other arguments.
test.runIf(process.platform === 'linux')('a allows that tool alone, also after a resume', async () => {
  const script = [write('a'), write('b'), edit('a', 'new', 'newer'), write('c'), 'Done.'];
  const { terminal, cli, cwd } = await project(script);
  const { child, until, exited } = terminal(['run', 'Go', '--id', 'job', '--shell', 'off']);
  await until(/Allow write_file\?/);
  child.stdin.write('a\r');
  await until(/Allow edit_file\?/);
  child.stdin.write('\x03');
  await exited;
  expect(['b', 'c'].map((name) => existsSync(join(cwd, name)))).toEqual([true, false]);

  await cli(['deny', '--all', 'job']);
  const { code, stderr } = await cli(['resume', 'job']);
  expect([code, stderr.includes('asks to call')]).toEqual([0, false]);
  expect(['a', 'c'].map((name) => readFileSync(join(cwd, name), 'utf8'))).toEqual(['new', 'new']);
});

test('approve and deny take several ids, or all that wait', async () => {
  const names = ['a', 'b', 'c', 'd', 'e'];
  const { start, cli, json, cwd } = await project(({ messages, last }) => {
    if (last.role === 'tool') return 'Done.';
    const name = names.find((each) => messages.at(-1).content.includes(`Write ${each}!`));
    return name ? write(name) : delegate(...names.map((each) => `Write ${each}!`));
  });
  const run = start(['run', 'Go', '--id', 'job']);
  await run.until(/(rookery approve[\s\S]*){5}/);
  const { approvals } = await json('show', 'job');
  const [a, b, c, d, e] = names.map((name) => approvals.find(({ args }) => args.path === name).id);

  expect(await cli(['approve', a, 'ap-none', b])).toMatchObject({
    code: 1,
    stdout: `${a} is approved.\n${b} is approved.\n`,
    stderr: expect.stringContaining('ap-none'),
  });
  expect((await cli(['deny', c, d, 'not', 'these'])).code).toBe(0);
  expect((await cli(['approve', '--all', 'job'])).stdout).toBe(`${e} is approved.\n`);
  expect((await run.exited).code).toBe(0);
  expect(names.filter((name) => existsSync(join(cwd, name)))).toEqual(['a', 'b', 'e']);
  const reasons = (await json('show', 'job')).approvals.flatMap(({ decision }) => decision.reason ?? []);
  expect(reasons).toEqual(['not these', 'not these']);
  expect((await cli(['approve', '--all', 'jbo'])).stderr).toContain('There is no run named jbo');
});
