import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.js';

test('the example agent can be load-tested with no server', async () => {
  const [config, prompts] = ['agent.js', 'prompts.txt'].map((name) => resolve('examples/load-test', name));
  const short = ['--concurrency', '2', '--duration', '100ms', '--grace', '10m', '--json'];
  const { code, stdout, stderr } = await runCli(['bench', '--config', config, '--prompts', prompts, ...short]);

  expect(code, stderr).toBe(0);
  expect(JSON.parse(stdout).best).toMatchObject({ concurrency: 2, failed: 0, total: { failedRequests: 0 } });
});
