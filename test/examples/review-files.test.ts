import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { envFor, runCli } from '../support/cli.js';
import { serve, tempDir } from '../support/harness.js';
import { startExample } from './support.js';

/** A folder whose first file has one long line. */
function project(files) {
  const cwd = tempDir();
  mkdirSync(join(cwd, 'src'));
  for (let n = 0; n < files; n++) writeFileSync(join(cwd, `src/${n}.js`), n ? 'go();\n'.repeat(200) : 'x'.repeat(140));
  return cwd;
}

async function review(budget, options) {
  const ended = await startExample('review-files/review.js', ['--budget', String(budget)], options).exited;
  const totals = /(\d+) reviewed, (\d+) paused, (\d+) failed\. \$([\d.]+)/.exec(ended.stderr);
  const [reviewed, paused, failed, spent] = totals?.slice(1).map(Number) ?? [];
  return { ...ended, reviewed, paused, failed, spent };
}

test('200 reviews stop at the cap, go on after a top-up, and a rerun pays only for the failures', async () => {
  const cwd = project(200);
  const capped = await review(0.1, { cwd });
  expect(capped.stderr).toMatch(/^No model server is set/);
  expect(capped.code).toBe(3);
  expect(capped.reviewed).toBeGreaterThan(0);
  expect(capped.spent).toBeLessThanOrEqual(0.1);

  const toppedUp = await review(2, { cwd });
  expect(toppedUp).toMatchObject({ code: 1, paused: 0, reviewed: 200 - toppedUp.failed });
  expect(await review(2, { cwd })).toMatchObject({
    code: 0,
    reviewed: 200,
    stdout: '"0.js:1" "This line has 140 characters."\n',
  });

  // Each failure took its first reply, two repairs, and one more on the rerun.
  const { steps } = JSON.parse((await runCli(['show', 'review', '--json'], { cwd })).stdout);
  expect(steps.filter(({ kind }) => kind === 'model')).toHaveLength(200 + 3 * toppedUp.failed);
});

test('the review uses the server and the price that the environment names, and redoes an edited file', async () => {
  const cwd = project(2);
  const server = await serve(() => ({ text: '{"problems":[]}', usage: { inputTokens: 100, outputTokens: 10 } }));
  const env = { ...envFor(server), ROOKERY_MODEL: 'house-model', MODEL_PRICE: '1,10' };
  const first = await review(1, { cwd, env });
  expect(first).toMatchObject({ code: 0, reviewed: 2, spent: 0.0004 });
  expect(first.stderr).toMatch(/^Using house-model at 127\.0\.0\.1/);

  writeFileSync(join(cwd, 'src/1.js'), 'edited();');
  expect(await review(1, { cwd, env })).toMatchObject({ code: 0, reviewed: 2 });
  expect(server.requests.slice(2)).toMatchObject([{ prompt: expect.stringContaining('edited();') }]);
});
