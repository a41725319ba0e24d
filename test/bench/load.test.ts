import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readPrompts } from '../../src/cli/bench/load/prompts.js';
import { envFor, runCli, startCli } from '../support/cli.js';
import { latch, serve, tempDir } from '../support/harness.js';

const SHORT = ['bench', '--threads', '0', '--duration', '100ms', '--warmup', '0', '--grace', '10m'];
const OWN = [...SHORT, '--prompts', 'prompts.txt'];

function folder(files = {}) {
  const cwd = tempDir();
  for (const [name, text] of Object.entries({ 'prompts.txt': 'one\ntwo\n', ...files }))
    writeFileSync(join(cwd, name), text);
  return cwd;
}

async function bench(server, flags, cwd = folder()) {
  const ended = await runCli([...OWN, '--json', ...flags], { cwd, env: envFor(server) });
  return { ...ended, report: JSON.parse(ended.stdout) };
}

describe('a load test', () => {
  test("runs the agent's tools, gate and sub-agents, and accounts for every request", async () => {
    const usage = { inputTokens: 10, outputTokens: 3 };
    const server = await serve(({ system, round }) => {
      if (system !== 'Lead.' || round > 0) return { text: 'It is done.', usage };
      const delegate = { name: 'delegate', args: { agent: 'aide', task: 'Help' } };
      return { toolCalls: [{ name: 'look' }, { name: 'drop' }, delegate], usage };
    });
    const cwd = folder({
      'agent.mjs': `export default {
        systemPrompt: 'Lead.',
        tools: ['look', 'drop'].map((name) => ({ name, description: name, execute: () => name + ' ran' })),
        gate: ({ name }) => (name === 'drop' ? { deny: 'Never.' } : 'allow'),
        subAgents: { aide: { description: 'Helps', systemPrompt: 'Aide.' } },
      };`,
    });
    const flags = ['--config', 'agent.mjs', '--concurrency', '2,1', '--repeat', '2', '--svg', 'load.svg', '--dir', '.'];
    const { code, stderr, report } = await bench(server, flags, cwd);

    expect(code, stderr).toBe(0);
    const { points, best, spent } = report;
    expect(points).toMatchObject([1, 2].map((concurrency) => ({ concurrency, failed: 0, unfinished: 0, runs: 2 })));
    expect(points).toContainEqual(best);
    for (const point of points) {
      expect(point.outputTokensPerSecond / point.tasksPerSecond).toBeCloseTo(9);
      expect(point.usdPerTask).toBeCloseTo(spent.costUsd / (server.requests.length / 3), 9);
      const times = [point.ttftMs, point.interTokenMs, point.queuedMs, point.taskMs];
      expect(times.flatMap(({ p50, p95, p99 }) => [p50, p95, p99]).filter(Number.isFinite)).toHaveLength(12);
    }
    expect(points[0].total.requests + points[1].total.requests).toBe(server.requests.length);
    expect(spent.outputTokens).toBe(3 * server.requests.length);
    expect(new Set(server.requests.map(({ prompt }) => prompt))).toEqual(new Set(['one', 'two', 'Help']));
    const sent = JSON.stringify(server.requests.map(({ messages }) => messages));
    expect([sent.includes('look ran'), sent.includes('drop ran')]).toEqual([true, false]);
    expect(readFileSync(join(cwd, 'load.svg'), 'utf8')).toContain('knee');
    expect(readdirSync(cwd).sort()).toEqual(['agent.mjs', 'load.svg', 'prompts.txt']);
  });

  test('under a rate, starts every task while none is answered, and counts those that fail', async () => {
    const allArrived = latch();
    const server = await serve(async ({ prompt }) => {
      if (server.requests.length === 6) allArrived.open();
      await allArrived.opened;
      return prompt === 'one' ? 'Done.' : { error: { status: 400, message: 'Not two.' } };
    });
    const { report } = await bench(server, ['--rate', '60']);

    expect(report.points).toMatchObject([
      { rate: 60, completed: 3, failed: 3, failure: expect.stringContaining('Not two.') },
    ]);
  });

  test('prints a table for the scripted model, compares it, and exits 1 when the objective is missed', async () => {
    const cwd = tempDir();
    const flags = [...SHORT, '--slots', '1', '--rounds', '1', '--latency', '5', '--concurrency', '2'];
    writeFileSync(join(cwd, 'old.json'), (await runCli([...flags, '--json'])).stdout);
    const { code, stdout } = await runCli([...flags, '--compare', 'old.json', '--slo', 'task:p50=1'], { cwd });

    expect(code).toBe(1);
    expect(stdout).toMatch(/1 slot\n.* missed\n.*concurrency 2 +tasks per s .* no spread known\n/s);
    expect(stdout).toMatch(/\nVerdict: no load meets task:p50=1\.\n$/);
  });

  test('stops at its budget, and exits 3', async () => {
    const server = await serve(() => ({ text: 'Done.', usage: { inputTokens: 5, outputTokens: 200 } }));
    const { code, stderr, report } = await bench(server, [
      '--concurrency',
      '4',
      '--duration',
      '10m',
      '--budget-tokens',
      '2000',
    ]);

    expect(code).toBe(3);
    expect(stderr).toContain('raise --budget');
    expect(report).toMatchObject({ points: [], best: null, stopped: expect.stringContaining('budget ran out') });
    expect(report.spent.outputTokens).toBeGreaterThan(0);
    expect(report.spent.inputTokens + report.spent.outputTokens).toBeLessThanOrEqual(2000);
    expect(server.requests.length).toBeLessThanOrEqual(10);
  });

  test.each([
    ['refuses every request', { error: { status: 400, message: 'Not today.' } }, [], 'Not today.'],
    ['never finishes', { stall: true }, ['--grace', '0'], 'give a longer --duration'],
  ])('goes no further with a server that %s', async (_, reply, flags, why) => {
    const { code, stderr, report } = await bench(await serve(() => reply), ['--concurrency', '1,2', ...flags]);

    expect(code).toBe(1);
    expect(report).toMatchObject({ points: [{ concurrency: 1, completed: 0 }], best: null });
    expect(stderr).toContain('No task completed at concurrency 1.');
    expect(stderr).toContain(why);
  });

  test('stops when a tool asks for approval', async () => {
    const tools = "[{ name: 'pay', description: 'Pays', needsApproval: true, execute() {} }]";
    const cwd = folder({ 'agent.mjs': `export default { tools: ${tools} };` });
    const server = await serve(() => ({ toolCalls: [{ name: 'pay' }] }));
    const { code, stderr } = await bench(server, ['--config', 'agent.mjs'], cwd);

    expect(code).toBe(2);
    expect(stderr).toContain('The tool pay asks for approval');
  });

  test('keeps just that many tasks going, and leaves nothing behind after Ctrl-C', async () => {
    const full = latch();
    const server = await serve(() => {
      if (server.requests.length === 5) full.open();
      return { stall: true };
    });
    const cwd = folder();
    const { child, exited } = startCli([...OWN, '--concurrency', '5', '--dir', '.'], { cwd, env: envFor(server) });
    await full.opened;
    child.kill('SIGINT');

    expect(await exited).toMatchObject({ code: 1, stderr: expect.stringContaining('The test was stopped.') });
    expect(server.requests).toHaveLength(5);
    expect(readdirSync(cwd)).toEqual(['prompts.txt']);
  });

  test.each([
    [['--model', 'tiny'], 'Give --prompts'],
    [['--model', 'tiny', '--slots', '8'], '--slots is for the scripted model'],
    [['--engines', '8'], '--engines is for a sweep'],
    [['--latency', '1,2'], 'one value for --latency'],
    [['--rate', '20', '--concurrency', '2'], 'cannot be used with'],
    [['--rate', '1'], 'no task would arrive'],
    [['--slo', 'ttft=500'], 'as in ttft:p95=500'],
    [['--compare', 'prompts.txt'], 'is not what a load test writes'],
  ])('refuses %j', async (flags, message) => {
    const { code, stdout, stderr } = await runCli([...SHORT, ...flags], { cwd: folder() });

    expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
    expect(stderr).toContain(message);
  });
});

describe('prompts', () => {
  const read = (name, text, template?) => readPrompts(join(folder({ [name]: text }), name), template);

  test.each([
    ['a.txt', '\ufeffa, b\r\n\r\n{"c"}', undefined, ['a, b', '{"c"}']],
    ['a.csv', 'id;Prompt\r\n1;"a\nb"\r\n2;\r\n', undefined, ['a\nb']],
    ['a.csv', 'id,text\n007,a\n', 'Say {{text}}', ['Say a']],
    ['a.csv', 'id,text\n007,a\n', undefined, ['{"id":"007","text":"a"}']],
    ['a.jsonl', '"a"\n{"text":"b"}\n', undefined, ['a', 'b']],
  ])('are read from %s (%#)', async (name, text, template, prompts) => {
    expect(await read(name, text, template)).toEqual(prompts);
  });

  test('that cannot be used are refused', async () => {
    await expect(read('a.txt', ' \n')).rejects.toThrow('has no prompts');
    await expect(read('a.txt', Buffer.from([0x61, 0xe9, 0x0a]))).rejects.toThrow('UTF-8');
    await expect(read('a.csv', 'id,text\n1,a\n', '{{body}}')).rejects.toThrow('{{body}}, which is no column');
    await expect(readPrompts(join(tempDir(), 'gone.txt'), undefined)).rejects.toThrow('no such file');
  });
});
