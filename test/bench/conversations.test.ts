import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { runCli } from '../support/cli.js';
import { tempDir } from '../support/harness.js';

const TINY = ['bench', '--conversations', '2', '--posts', '3', '--threads', '0', '--latency', '0', '--rounds', '1'];

const preload = (name) => `--import=${new URL(`./fixtures/${name}.js`, import.meta.url)}`;

describe('rookery bench --conversations', () => {
  test('measures each point, draws a chart, and leaves nothing else behind', async () => {
    const cwd = tempDir();
    const flags = ['--threads', '0,1', '--rounds', '2', '--tool-ms', '1', '--json', '--svg', 'chart.svg'];
    const { code, stdout, stderr } = await runCli([...TINY, ...flags], { cwd });

    expect(code, stderr).toBe(0);
    expect(stderr).toContain('2/2  2 conversations, 1 thread');
    const report = JSON.parse(stdout);
    const points = [0, 1].map((threads) => ({ conversations: 2, threads, calls: 18, wrong: 0 }));
    expect(report).toMatchObject({ rounds: 2, posts: 3, points });
    for (const point of report.points) {
      expect(Object.entries(point).filter(([, value]) => !Number.isFinite(value))).toEqual([]);
      expect(point).not.toHaveProperty('engines');
      expect(point.callsPerSecond / point.postsPerSecond).toBeCloseTo(3);
      expect(point.ledgerBytesPerStep).toBeGreaterThan(100);
    }
    expect(readdirSync(cwd)).toEqual(['chart.svg']);
    const chart = readFileSync(join(cwd, 'chart.svg'), 'utf8');
    for (const label of ['3 posts a conversation', '2 conversations', 'p99 of a post']) expect(chart).toContain(label);
    expect(chart).not.toMatch(/NaN|undefined|engine/);
  });

  test('prints a table with only the columns that it measures, for five posts by default', async () => {
    const { code, stdout, stderr } = await runCli(['bench', '--conversations', '1', '--threads', '0', '--rounds', '0']);

    expect(code, stderr).toBe(0);
    expect(stdout).toContain('Each conversation gets 5 posts, and answers each after 0 tool rounds.');
    const [names, , cells] = stdout
      .trimEnd()
      .split('\n')
      .slice(-3)
      .map((line) => line.trim().split(/ {2,}/));
    expect(names.join()).toBe('conversations,threads,posts,calls,per call,p50,p99,1st token,loop,ledger,wrong');
    expect(cells).toEqual(names.map(() => expect.stringMatching(/^-?\d/)));
  });

  test.each([
    ['lacks an earlier post', 'post', 'The history has 5 messages, and should have 9.'],
    ['has a wrong tool result', 'result', 'Message 2 of the history is wrong: lost'],
    ['has an answer that was cut short', 'answer', 'Message 3 of the history is wrong'],
    ["has another conversation's prompt", 'stranger', 'Message 0 of the history is wrong: job-0/post-0'],
  ])('exits 1 when the history that reaches the model %s', async (_, FORGET, mistake) => {
    const { code, stdout, stderr } = await runCli(TINY, { env: { NODE_OPTIONS: preload('forget'), FORGET } });

    expect(code).toBe(1);
    expect(stderr).toContain(`1 wrong result. The first: job-1/post-2 has the wrong answer: "${mistake}`);
    expect(stdout).toMatch(/wrong\n.*\n +2 +0 .* 1\n/);
  });

  test('exits 1 when one word of the last answer is wrong', async () => {
    const env = { NODE_OPTIONS: preload('garble'), GARBLE: '"job-1/post-2"}' };
    const { code, stderr } = await runCli(TINY, { env });

    expect(code).toBe(1);
    expect(stderr).toContain('1 wrong result. The first: job-1/post-2 has the wrong answer');
  });

  test.each([
    ['no conversations', [...TINY, '--conversations', '0'], 'from 1 to 10000'],
    ['too many posts', [...TINY, '--posts', '101'], 'from 1 to 100.'],
    ['a list of posts', [...TINY, '--posts', '1,5'], 'Give a whole number'],
    ['posts without conversations', ['bench', '--posts', '2'], 'give --conversations'],
    ['engines as well', [...TINY, '--engines', '2'], "cannot be used with option '--engines"],
    ['faults', [...TINY, '--fault-rate', '0,0.1'], '--fault-rate is for a sweep of --engines'],
    ['a flag of a load test', [...TINY, '--duration', '1s'], '--conversations is for a sweep'],
  ])('refuses %s', async (_, args, message) => {
    const { code, stdout, stderr } = await runCli(args);

    expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
    expect(stderr).toContain(message);
  });
});
