import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ACTIVE, ask, call, project, ROOKERY, said, UNRULY, write } from './support.js';

const agents = `import { waitFor } from '${ROOKERY}';
  export default { agents: { support: { model: 'gpt-4o', tools: [
    { name: 'refund', description: 'Refunds', needsApproval: true, execute: (_, { context }) => context.user },
    { name: 'ask_user', description: 'Asks', execute: (data) => waitFor({ data }) },
  ] } } }`;

/** A reply that stops after its first word, for good. */
const endless = { text: ['Once ', 'more'], beforePiece: (index) => index > 0 && new Promise(() => {}) };

test('piped lines are messages and answers, and the chat can be taken up again', async () => {
  const { cli, server } = await project([ask('Which?'), UNRULY, 'Two.', 'Three.']);
  const first = await cli(['chat', '--id', 'c'], { input: 'one\n\nblue\ntwo\n' });
  expect([first.code, first.stdout]).toEqual([0, expect.stringMatching(/^a\\u001b.*\nTwo\.\n$/)]);
  expect(first.stdout).not.toMatch(ACTIVE);
  expect(first.stderr).toMatch(/To come back: rookery chat c\n$/);
  expect((await cli(['chat', 'c'], { input: 'three' })).stdout).toBe('Three.\n');
  expect(said(server.requests[3]).filter(Boolean)).toEqual(['one', 'blue', UNRULY, 'two', 'Two.', 'three']);
});

test("a worker's agent is talked to, paid for by an account, and forked", async () => {
  const { cli, start, json, server } = await project(({ prompt }) => `Re ${prompt}`, { 'w.mjs': agents });
  await start(['worker', '--config', 'w.mjs']).until(/Serving/);
  const chat = await cli(['chat', '--agent', 'support', '--id', 'ann', '--account', 'acme'], { input: 'one\ntwo\n' });
  expect(chat).toMatchObject({ code: 0, stdout: 'Re one\nRe two\n' });

  const [account, run, resumed] = await Promise.all([
    json('accounts', 'acme', '--budget', '5', '--per', 'day'),
    json('show', 'support:ann'),
    cli(['resume', 'support:ann']),
  ]);
  expect(account).toMatchObject({ budget: { usd: 5, per: 'day' }, spent: { inputTokens: run.usage.inputTokens } });
  expect(resumed).toMatchObject({ code: 2, stderr: expect.stringContaining('rookery chat support:ann') });
  await cli(['fork', 'support:ann', 'alt', '--before', run.nodes[0].tasks[1].taskId]);
  await cli(['chat', 'support:alt'], { input: 'three' });
  expect(said(server.requests[2])).toEqual(['one', 'Re one', 'three']);
});

// The `script` of macOS takes other arguments.
describe.runIf(process.platform === 'linux')('in a terminal', () => {
  test('text is live, Ctrl-C interrupts it, an edit asks, and a paste is one message', async () => {
    const { terminal, server, cwd } = await project([endless, write('a'), 'Wrote.']);
    const { child, until, exited } = terminal(['chat', '--id', 'c', '--shell', 'off'], { NO_COLOR: '1' });
    await until(/> /);
    child.stdin.write('Tell\r');
    await until(/Once /);
    child.stdin.write('\x03');
    await until(/interrupted[\s\S]*> /);
    child.stdin.write('Write\rthis\r');
    await until(/Allow write_file\?/);
    child.stdin.write('y\r');
    await until(/Wrote\.[\s\S]*> /);
    child.stdin.write('\x03');

    const { code, stdout } = await exited;
    expect([code, existsSync(join(cwd, 'a')), server.requests[1].prompt]).toEqual([0, true, 'Write\nthis']);
    expect(stdout).toMatch(/rookery undo c[\s\S]*To come back: rookery chat c/);
  });

  test("a named agent's approval outlasts a Ctrl-D, and its question and text are in place", async () => {
    const { terminal, server } = await project([call('refund', {}), ask('Why?'), endless], { 'w.mjs': agents });
    const first = terminal(['chat', '--config', 'w.mjs', '--id', 'ann', '--context', '{"user":"Ann"}']);
    await first.until(/> /);
    first.child.stdin.write('Refund\r');
    await first.until(/Allow refund\?/);
    first.child.stdin.write('\x04');
    expect((await first.exited).code).toBe(0);

    const { child, until, exited } = terminal(['chat', 'support:ann', '--config', 'w.mjs']);
    await until(/Allow refund\?/);
    child.stdin.write('y\r');
    await until(/Answer: /);
    child.stdin.write('broken\r');
    await until(/Once /);
    child.stdin.write('\x03');
    await until(/interrupted[\s\S]*> /);
    child.stdin.write('\x04');
    expect((await exited).code).toBe(0);
    expect(server.requests.slice(1).map(({ last }) => last.content)).toEqual(['Ann', 'broken']);
  });
});
