import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { describe, expect, test } from 'vitest';
import { latch } from '../support/harness.js';
import { call, delegate, project, UNRULY, write } from './support.js';

// The `script` of macOS takes other arguments.
describe.runIf(process.platform === 'linux')('in a terminal', () => {
  test('the tree shows a tool while it runs, and NO_COLOR leaves it plain', async () => {
    const config = `export default { tools: [{ name: 'wait', description: 'Waits',
      execute: (_, { signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve)) }] }`;
    const { terminal, cli } = await project([delegate('Part'), call('wait', { why: UNRULY }), 'Done.'], {
      'c.mjs': config,
    });
    const { until, exited } = terminal(['run', 'Go', '--id', 'job', '--config', 'c.mjs'], { NO_COLOR: '1' });
    await until(/└─ . worker-s3 +acting +wait a\\u001b.* ·+ +[\d.]+m?s +[\d.k]+ tok +\$0\.\d+/);
    await cli(['cancel', 'job/worker-s3']);

    const { code, stdout } = await exited;
    expect(code).toBe(0);
    expect(stdout).toMatch(/✓ job +completed .*\r\n└─ – worker-s3 +cancelled .*\r\n\r\nDone\./);
    const sequences = stdout.split('\x1b').slice(1);
    expect(sequences.filter((sequence) => !/^\[(J|\?7[hl]|\d+A)/.test(sequence))).toEqual([]);
  });

  test('approvals are asked one at a time, and one that is answered elsewhere is taken away', async () => {
    const toolCalls = ['a', 'b', 'c'].flatMap((path) => write(path, `for ${path}\u200b`).toolCalls);
    const { terminal, cli, json, server, cwd } = await project([{ toolCalls }, 'Done.']);
    const { child, until, exited } = terminal(['run', 'Go', '--id', 'job']);
    const asked = (path) => until(new RegExp(`\\+for ${path}\\\\u200b[\\s\\S]*Allow write_file\\?`));

    await asked('a');
    child.stdin.write('what\r');
    child.stdin.write('y\r');
    await asked('b');
    await cli(['approve', (await json('show', 'job')).approvals.at(-1).id]);
    await asked('c');
    child.stdin.write('n not that one\r');

    expect((await exited).code).toBe(0);
    expect(['a', 'b', 'c'].map((path) => existsSync(join(cwd, path)))).toEqual([true, true, false]);
    expect(server.requests[1].last.content).toBe('Not run: the call was denied: not that one');
  });

  test('a yes typed before the question approves nothing, and Ctrl-C leaves the question open', async () => {
    const typed = latch();
    // The main thread stalls for all the time in which early lines are dropped.
    const config = `const stall = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 250);
      export default { broadcast({ type }) { if (type === 'approval_requested') setImmediate(stall); } }`;
    const { terminal, json, cwd } = await project(() => typed.opened.then(() => write('a')), { 'c.mjs': config });
    const { child, until, exited } = terminal(['run', 'Go', '--id', 'job', '--config', 'c.mjs']);
    await until(/reasoning/);
    child.stdin.write('y\ry\ryes\r');
    await until(/yes\r\n/);
    typed.open();
    await until(/Allow write_file/);
    child.stdin.write('\x03');

    expect(stripVTControlCharacters((await exited).stdout)).toContain('To go on: rookery resume job');
    expect(existsSync(join(cwd, 'a'))).toBe(false);
    expect((await json('show', 'job')).pendingApprovals).toBe(1);
  });
});
