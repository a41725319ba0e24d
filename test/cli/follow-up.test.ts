import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ask, project, said, write } from './support.js';

test('a follow-up has the history and flags of its run, and a misspelt id reaches no model', async () => {
  const config = "export default { systemPrompt: 'Be brief.' }";
  const script = ({ prompt, round }) => (round === 0 ? write(prompt.slice(-1)) : `Did ${prompt}`);
  const { cli, server, cwd } = await project(script, { 'c.mjs': config });
  await cli(['run', 'Make a', '--id', 'job', '--config', 'c.mjs', '--edits', 'allow']);
  const second = await cli(['run', '--continue', 'now', 'b', '--model', 'gpt-4o-mini']);
  expect(second).toMatchObject({ code: 0, stdout: 'Did now b\n' });
  expect(second.stderr).toMatch(/Changed 2 files, over 2 tasks[\s\S]*To follow up: rookery run --continue job/);

  const refusals = await Promise.all([
    cli(['run', '--continue', 'jbo', 'more']),
    cli(['run', '--continue', 'other', 'Make more']),
    cli(['run', '--continue', 'other'], { input: 'Make more' }),
    cli(['run', '--continue', 'job']),
  ]);
  expect(refusals.map(({ code }) => code)).toEqual([2, 2, 2, 2]);
  expect(refusals[0].stderr).toContain('There is no run named jbo. Did you mean job?');
  expect(server.requests).toHaveLength(4);

  await cli(['undo', 'job']);
  await cli(['run', '--continue', 'job'], { input: 'Make c' });
  const request = server.requests[4];
  expect([request.system, request.body.model]).toEqual(['Be brief.', 'gpt-4o-mini']);
  expect(said(request).join('|')).toMatch(/^Make a.*Did Make a\|now b.*Did now b\|Make c$/);
  expect(readdirSync(cwd).sort()).toEqual(['.rookery', 'c', 'c.mjs']);
});

test('a paused follow-up is resumed, a fork goes its own way, and it outlives its source', async () => {
  const { cli, server } = await project(({ prompt }) => `Did ${prompt}`);
  await cli(['run', 'One', '--id', 'job']);
  const paused = await cli(['run', '--continue', 'Two', '--budget', '0']);
  expect([paused.code, paused.stderr]).toEqual([3, expect.stringContaining('rookery resume job --budget N')]);
  expect(await cli(['resume', 'job', '--budget', '1'])).toMatchObject({ code: 0, stdout: 'Did Two\n' });
  const [shown, forked] = await Promise.all([cli(['show', 'job']), cli(['fork', 'job', 'alt', '--before', 'turn-2'])]);
  expect(shown.stdout).toMatch(/Tasks\nmain +✓ completed .* One\nturn-2 +✓ completed .* Two\n/);
  expect(forked.stdout).toBe('alt\n');

  expect(await cli(['delete', 'none', 'job'])).toMatchObject({ code: 1, stdout: 'Deleted job\n' });
  await cli(['run', '--continue', 'alt', 'Three']);
  expect(said(server.requests.at(-1))).toEqual(['One', 'Did One', 'Three']);
});

test('a follow-up takes the place of a task that was left waiting', async () => {
  const { start, cli, json } = await project([ask('Which?'), 'Done.']);
  const first = start(['run', 'One', '--id', 'job']);
  await first.until(/rookery answer/);
  first.child.kill('SIGKILL');
  await first.exited;
  expect(await cli(['run', '--continue', 'Never mind'])).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(await json('show', 'job')).toMatchObject({ status: 'completed', waits: [] });
});
