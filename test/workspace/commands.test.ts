import * as fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { delegate, project } from '../cli/support.js';
import { block, GIT } from '../code/support.js';
import { latch, tempDir } from '../support/harness.js';
import { calls, never } from '../support/scripts.js';
import { byPrompt, contents, create, edit, idsIn, LINES, save, sh, textIn } from './support.js';

const RUN = ['run', 'top', '--id', 'r', '--isolate', '--edits', 'allow'];
const applyAll = (ids) => calls(...ids.map((id) => ['apply_changes', { id }]));
const copiesIn = (cwd) => sh(cwd, 'find .rookery -type d -name work').split('\n').filter(Boolean);

const dyingAt = (file) => ({
  env: { DIE_AT: file, NODE_OPTIONS: `--import=${new URL('fixtures/die-at-rename.js', import.meta.url)}` },
});

test('of four workers two are applied, one conflicts and one fails, and undo gives back every byte', async () => {
  let answers: string[];
  const plans = {
    top: [
      delegate('first', 'last', 'clash', 'fail'),
      (reports) => applyAll(idsIn(reports).slice(0, 3)),
      (results) => {
        answers = results;
        return 'Done.';
      },
    ],
    first: [calls(edit('one', 'ONE'))],
    last: [calls(edit('seven', 'SEVEN'), create('b.txt'))],
    clash: [calls(create('c.txt'), edit('one', 'uno'))],
    fail: [calls(edit('four', 'broken'), create('mess.txt')), { error: { status: 400, message: 'No.' } }],
  };
  const { cwd, cli, json } = await project(byPrompt(plans), { 'a.txt': LINES });
  sh(cwd, `git init -q; git add a.txt; ${GIT} commit -qm first; echo uncommitted >> a.txt; echo untracked > notes`);
  const before = contents(cwd);

  const { stderr } = await cli(RUN);

  const [first, , clash, fail] = idsIn(answers.slice(0, 4));
  const merged = `${LINES.replace('one', 'ONE').replace('seven', 'SEVEN')}uncommitted\n`;
  expect(JSON.parse(answers[3]).status).toBe('failed');
  expect(answers[6]).toMatch(/conflicting edits in a\.txt.*merge_conflict/);
  expect(textIn(cwd, 'a.txt')).toBe(merged);
  expect(Object.keys(contents(cwd)).filter((name) => !(name in before))).toEqual(['b.txt']);
  for (const text of [stderr, (await cli(['show', 'r'])).stdout]) {
    expect(text).toContain('Changed 2 files:\n  a.txt +2 -2\n  b.txt +1 -0\n');
    expect(text).toContain(`Not applied, from r/${fail} (failed):`);
  }
  expect((await cli(['diff', `r/${clash}`])).stdout).toContain('+uno');
  expect(await cli(['apply', `r/${first}`, `r/${clash}`])).toMatchObject({
    code: 1,
    stdout: `r/${first} has nothing more to apply.\n`,
    stderr: expect.stringContaining('conflicting edits in a.txt'),
  });

  await cli(['undo', 'r']);
  expect(contents(cwd)).toEqual(before);

  expect((await cli(['apply', `r/${clash}`, 'r/nobody'])).stderr).toContain('r/nobody has no copy');
  await cli(['apply', `r/${clash}`]);
  expect((await json('show', 'r')).changes.map(({ path }) => path)).toEqual(['a.txt', 'c.txt']);
  expect(copiesIn(cwd)).toHaveLength(4);
  await cli(['prune', 'r']);
  expect(copiesIn(cwd)).toEqual([]);
});

test('a copy outlives a kill, and a resume finishes an apply that another kill cut short', async () => {
  const edited = latch();
  let asked = 0;
  const hold = () => {
    edited.open();
    return asked++ === 0 ? never() : calls(create('c.txt'));
  };
  const plans = {
    top: [delegate('work'), (reports) => applyAll(idsIn(reports))],
    work: [calls(edit('one', 'ONE'), create('b.txt')), hold],
  };
  const { cwd, cli, start } = await project(byPrompt(plans), { 'a.txt': LINES });
  const before = contents(cwd);
  const run = start(RUN);
  await edited.opened;
  run.child.kill('SIGKILL');
  await run.exited;

  expect((await cli(['resume', 'r'], dyingAt(join(cwd, 'b.txt')))).signal).toBe('SIGKILL');
  expect([textIn(cwd, 'a.txt').slice(0, 3), fs.existsSync(join(cwd, 'b.txt'))]).toEqual(['ONE', false]);
  expect((await cli(['resume', 'r'])).code).toBe(0);

  expect(Object.keys(contents(cwd))).toEqual(['a.txt', 'b.txt', 'c.txt']);
  await cli(['undo', 'r']);
  expect(contents(cwd)).toEqual(before);
});

test('an apply that was killed is taken back if it can no longer be finished', async () => {
  const plans = { top: [delegate('work')], work: [block('echo more >> a.txt; echo new > b.txt')] };
  const { cwd, cli } = await project(byPrompt(plans), { 'a.txt': LINES });
  const { stderr } = await cli([...RUN, '--mode', 'code', '--sandbox', 'none']);
  const [, id] = /To apply: rookery apply (\S+)/.exec(stderr);
  expect((await cli(['apply', id], dyingAt(join(cwd, 'b.txt')))).signal).toBe('SIGKILL');
  save(cwd, { 'b.txt': 'mine' });

  expect((await cli(['apply', id])).stderr).toContain('conflicting edits in b.txt');

  expect(Object.keys(contents(cwd))).toEqual(['a.txt', 'b.txt']);
  expect([textIn(cwd, 'a.txt'), textIn(cwd, 'b.txt')]).toEqual([LINES, 'mine']);
});

test('at a terminal, the question about applying shows the diff', async () => {
  const plans = { top: [delegate('work'), (reports) => applyAll(idsIn(reports))], work: [calls(edit('one', 'ONE'))] };
  const { terminal } = await project(byPrompt(plans), { 'a.txt': LINES });
  const run = terminal(['run', 'top', '--isolate', '--shell', 'off'], { NO_COLOR: '1' });
  expect((await run.until(/a\.txt \+1 -1.*\+ONE/s))[0]).toContain('-one');
});

test('with no git, --isolate says so before any request', async () => {
  const { cli, server } = await project([]);
  const ended = await cli(RUN, { env: { PATH: tempDir() } });
  expect(ended).toMatchObject({ code: 2, stderr: expect.stringContaining('git is not on PATH') });
  expect(server.requests).toEqual([]);
});
