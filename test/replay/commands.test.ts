import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { desk, say } from '../agents/support.js';
import { envFor, runCli } from '../support/cli.js';
import { serve, tempDir } from '../support/harness.js';
import { calls, countdown } from '../support/scripts.js';

/** Four conversations of the agent `support`, and a way to replay them under a config file with these options. */
async function recorded(script) {
  const cwd = tempDir();
  const ledger = join(cwd, 'ledger.db');
  const { runtime, server } = await desk(ledger, { script, agent: { tools: [] } });
  for (const id of 'abcd') await say(runtime.conversation('support', id), id, { taskId: 't' });
  await runtime.close();
  function replay(options, args, more = '') {
    const agents = { support: { model: { ...server.model, maxOutputTokens: 300 }, ...options } };
    writeFileSync(join(cwd, 'agents.mjs'), `export default ${JSON.stringify({ agents })};\n${more}`);
    return runCli(['replay', '--config', 'agents.mjs', '--ledger', ledger, ...args], { cwd });
  }
  return { replay, server };
}

const LAST = ['--agent', 'support', '--last', '3'];

test('runs are replayed side by side, and the report names what differs in each', async () => {
  const { opened, tick } = countdown(3);
  const { replay } = await recorded(async ({ body, prompt }) => {
    if (body.model !== 'gpt-4o-mini') return 'Fine.';
    tick();
    await opened;
    return prompt === 'c' ? '\u001b[2JWorse.' : 'Fine.';
  });
  const { code, stdout } = await replay({}, [...LAST, '--model', 'gpt-4o-mini']);
  expect(code).toBe(1);
  expect(stdout.replace(/\$[\d.]+( → \$[\d.]+)?/g, '$').split('\n')).toEqual([
    'same       support:d  status completed · outcome ok · tool calls 0 · rounds 1 · cost $',
    'different  support:c  status completed · outcome ok · tool calls 0 · rounds 1 · cost $',
    '  support:c, task t, step 2: The reply has other words.',
    '  - "Fine."',
    '  + "\\u001b[2JWorse."',
    'same       support:b  status completed · outcome ok · tool calls 0 · rounds 1 · cost $',
    '',
    '3 runs: 2 same, 1 different · tool calls 0 · rounds 3 · cost $',
    '',
  ]);
});

test('the exit code and --json say whether anything differs, and one bad run does not stop the others', async () => {
  const { replay, server } = await recorded(() => 'Fine.');
  const json = async (...given) => {
    const { code, stdout } = await replay(given[0], ['--recorded', '--json', ...given[1]], given[2]);
    return { code, ...JSON.parse(stdout) };
  };
  const changed = { systemPrompt: 'New' };
  expect(await json({}, ['support:a'])).toMatchObject({ code: 0, same: true, totals: { runs: 1, same: 1 } });
  expect(await json(changed, ['support:a'])).toMatchObject({
    code: 1,
    same: false,
    runs: [{ differences: [{ kind: 'system_prompt' }] }],
  });
  expect(await json(changed, ['support:a'], 'export const compare = () => true;')).toMatchObject({
    code: 0,
    same: true,
  });
  expect(await json({}, ['support:z', 'support:a'])).toMatchObject({
    code: 2,
    runs: [{ error: { code: 'not_found' } }, { same: true }],
  });
  expect(server.requests).toHaveLength(4);
  expect(await replay({}, [])).toMatchObject({ code: 2, stderr: expect.stringContaining('Name the runs') });
});

test('all the runs share one budget', async () => {
  const { replay, server } = await recorded(() => ({ text: 'Fine.', usage: { inputTokens: 100, outputTokens: 300 } }));
  const { code, stdout } = await replay({}, [...LAST, '--budget-tokens', '900']);
  expect([code, server.requests.length - 4]).toEqual([3, 2]);
  expect(stdout).toContain('3 runs: 2 same, 0 different, 1 unfinished');
});

test("a run of the command line replays with that command's own agent, and writes no file again", async () => {
  const cwd = tempDir();
  const server = await serve(({ round }) =>
    round === 0 ? calls(['write_file', { path: 'a.txt', content: 'new' }]) : 'Written.',
  );
  const options = { cwd, env: { ...envFor(server), ROOKERY_MODEL: 'unpriced-model' } };
  await runCli(['run', 'Write.', '--id', 'job', '--edits', 'allow', '--no-snapshots'], options);
  rmSync(join(cwd, 'a.txt'));
  await runCli(['export', 'job', '--out', 'job.jsonl'], options);
  for (const args of [
    ['job', 'job.jsonl'],
    ['job', 'job.jsonl', '--recorded'],
  ])
    expect(await runCli(['replay', ...args], options)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('2 runs: 2 same'),
    });
  expect(existsSync(join(cwd, 'a.txt'))).toBe(false);
});
