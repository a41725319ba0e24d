import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ACTIVE, ask, call, project, ROOKERY, UNRULY, write } from './support.js';

const ANSWER = /rookery answer (wait-[\w-]+)/;

const config = `import { waitFor } from '${ROOKERY}';
  export default { tools: [{ name: 'count', description: 'Counts',
    execute: () => waitFor({ data: { shelf: 7 }, schema: { type: 'integer' } }) }] }`;

test('questions and approvals are listed, and ended from another process', async () => {
  const script = [ask(`Which? ${UNRULY}`), call('count', {}), write('a'), 'Done.'];
  const { start, cli, json, server, cwd } = await project(script, { 'c.mjs': config });
  const run = start(['run', 'Go', '--id', 'job', '--config', 'c.mjs']);
  const [, question] = await run.until(ANSWER);
  const listed = await cli(['waits', 'job']);
  expect(listed.stdout).toMatch(new RegExp(`^\\? job asks:\n  │ Which\\? .*\n  rookery answer ${question} ANSWER\n$`));
  await cli(['answer', question, '-'], { input: '12\n' });

  await run.until(/shelf: 7[\s\S]*rookery answer/);
  const [{ id, schema }] = await json('waits');
  expect(schema).toEqual({ type: 'integer' });
  expect(await cli(['answer', id, 'many'])).toMatchObject({ code: 1, stderr: expect.stringContaining('schema') });
  expect((await cli(['answer', id, '-3'])).code).toBe(0);

  const [, approval] = await run.until(/rookery approve (ap-[\w-]+)/);
  await cli(['approve', approval, '--args', '{"path":"b","content":"edited"}']);
  const { code, stderr } = await run.exited;
  expect([code, readFileSync(join(cwd, 'b'), 'utf8')]).toEqual([0, 'edited']);
  expect(server.requests.slice(1, 3).map(({ last }) => last.content)).toEqual(['12', '-3']);
  expect(stderr + listed.stdout).not.toMatch(ACTIVE);
});

test('the model is told when no one could ever answer', async () => {
  const { cli, server } = await project([ask('Which?'), 'Guessed.']);
  expect((await cli(['run', 'Go', '--ledger', ':memory:'])).code).toBe(0);
  expect(server.requests[1].last.content).toContain('no one can answer');
});

// The `script` of macOS takes other arguments.
test.runIf(process.platform === 'linux')(
  'at a terminal a question is put in place, until its answer fits',
  async () => {
    const { terminal, server } = await project([ask('Which?'), call('count', {}), 'Done.'], { 'c.mjs': config });
    const { child, until, exited } = terminal(['run', 'Go', '--config', 'c.mjs', '--shell', 'off'], { NO_COLOR: '1' });
    await until(/Answer: /);
    child.stdin.write('the blue one\r');
    await until(/shelf: 7[\s\S]*Answer, or/);
    child.stdin.write('many\r');
    await until(/does not fit/);
    child.stdin.write('4\r');
    expect((await exited).code).toBe(0);
    expect(server.requests.slice(1).map(({ last }) => last.content)).toEqual(['the blue one', '4']);
  },
);
