import { expect, test } from 'vitest';
import { runCli } from '../support/cli.js';
import { PROMPTS } from '../support/prompts.js';
import { ownServer } from './support/matrix.js';
import { modelAt, startLlama } from './support/servers.js';

test("a load test's token counts agree with llama-server's own metrics", async () => {
  const server = await ownServer(startLlama);
  const target = ['--model', 'tiny', '--base-url', modelAt(server).baseURL, '--prompts', '-'];
  const load = ['--concurrency', '1,2,4', '--duration', '1s', '--grace', '10m', '--json'];
  const input = [PROMPTS.text, PROMPTS.reasoning, PROMPTS.json].join('\n');
  const { code, stdout, stderr } = await runCli(['bench', ...target, ...load], { input });
  expect(code, stderr).toBe(0);

  const metrics = await (await fetch(`${server.origin}/metrics`)).text();
  const counter = (name) => Number(new RegExp(`^llamacpp:${name} (\\S+)`, 'm').exec(metrics)[1]);
  const { points, spent } = JSON.parse(stdout);
  const total = (name) => points.reduce((sum, point) => sum + point.total[name], 0);
  expect(points).toMatchObject([1, 2, 4].map((concurrency) => ({ concurrency, failed: 0, usdPerTask: null })));
  expect(spent).not.toHaveProperty('estimated');
  expect(total('outputTokens')).toBe(counter('tokens_predicted_total'));
  // The server counts only the prompt tokens that it had to process.
  expect(total('inputTokens') - total('cachedInputTokens')).toBe(counter('prompt_tokens_total'));
});
