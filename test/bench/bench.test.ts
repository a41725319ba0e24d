import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { CLI, runCli, startCli, startProcess } from '../support/cli.js';
import { latch, tempDir } from '../support/harness.js';

const TINY = ['bench', '--engines', '3', '--threads', '0', '--latency', '0', '--rounds', '1'];

const preload = (name) => `--import=${new URL(`./fixtures/${name}.js`, import.meta.url)}`;

describe('rookery bench', () => {
  test('measures each point through faults, draws a chart, and leaves nothing else behind', async () => {
    const cwd = tempDir();
    const axes = ['--threads', '0,1', '--tool-ms', '1', '--token-rate', '1000', '--fault-rate', '0.3', '--slots', '2'];
    const { code, stdout, stderr } = await runCli([...TINY, ...axes, '--json', '--svg', 'chart.svg'], { cwd });

    expect(code, stderr).toBe(0);
    expect(stderr).toContain('2/2  3 engines, 1 thread');
    const { machine, points } = JSON.parse(stdout);
    expect(machine.node).toBe(process.versions.node);
    expect(points).toMatchObject([0, 1].map((threads) => ({ engines: 3, threads, calls: 6, wrong: 0 })));
    for (const point of points) {
      expect(Object.entries(point).filter(([, value]) => !Number.isFinite(value))).toEqual([]);
      expect(point.retries).toBeGreaterThan(0);
      expect(point.ledgerBytesPerStep).toBeGreaterThan(100);
    }
    expect(readdirSync(cwd)).toEqual(['chart.svg']);
    const chart = readFileSync(join(cwd, 'chart.svg'), 'utf8');
    expect(chart).toContain('1000 tokens a second, a module tool of 1 ms, 30% faults, 2 slots');
    expect(chart.match(/<rect x=/g)).toHaveLength(6);
    expect(chart).not.toMatch(/NaN|undefined/);
  });

  test.each([
    ['an answer', '"job-1"}', 'job-1 has the wrong answer'],
    ['the text of an earlier round', 'job-1#0', 'job-1 streamed the wrong text'],
  ])('exits 1 when one word of %s is wrong', async (_, GARBLE, mistake) => {
    const { code, stdout, stderr } = await runCli(TINY, { env: { NODE_OPTIONS: preload('garble'), GARBLE } });

    expect(code).toBe(1);
    expect(stderr).toContain(`rookery: 1 wrong result. The first: ${mistake}`);
    expect(stdout).toMatch(/retries +wrong\n.*\n +3 +0 .* 1\n/);
  });

  test.each(['SIGINT', 'SIGKILL'])('leaves no process running after %s', async (signal) => {
    const ends = [];
    const bothStarted = latch();
    const roll = createServer((socket) => {
      if (ends.push(new Promise((resolve) => socket.on('error', () => {}).on('close', resolve))) === 2)
        bothStarted.open();
    });
    await once(roll.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void roll.close());
    const cwd = tempDir();
    const env = { NODE_OPTIONS: preload('announce'), ROLL_PORT: roll.address().port };
    const { child, exited } = startCli([...TINY, '--latency', '30000', '--rounds', '100'], { cwd, env });

    await bothStarted.opened;
    child.kill(signal);
    await Promise.all(ends);

    const { code, stderr } = await exited;
    if (signal === 'SIGKILL') return expect(code).toBeNull();
    expect(code).toBe(1);
    expect(stderr).toContain('Stopped after 0 of 1 points.');
    expect(readdirSync(cwd)).toEqual([]);
  });

  const thirty = Array.from({ length: 30 }, (_, index) => index + 1).join();
  test.each([
    ['too many engines', ['--engines', '10,10001'], 'from 1 to 10000'],
    ['a thousands separator', ['--latency', '1,000'], 'write 1000'],
    ['a percentage for a share', ['--fault-rate', '5'], 'from 0 to 0.5'],
    ['too many points', ['--engines', thirty, '--latency', thirty], 'make 900 points'],
    ['a chart that cannot be written', ['--svg', 'missing/chart.svg'], 'cannot be written to missing/chart.svg'],
    ['a folder that is not there', ['--dir', 'missing'], 'No ledger can be made in missing'],
  ])('refuses %s', async (_, flags, message) => {
    const { code, stdout, stderr } = await runCli([...TINY, ...flags]);

    expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
    expect(stderr).toContain(message);
  });

  test('refuses more engines than it may open connections for', async () => {
    const limited = ['sh', '-c', 'ulimit -n 256 && exec "$@"', 'sh', process.execPath, CLI];
    const { code, stderr } = await startProcess([...limited, ...TINY, '--engines', '1000']).exited;

    expect(code).toBe(2);
    expect(stderr).toContain('the limit is 256. Raise it with `ulimit -n 1064`');
  });
});
