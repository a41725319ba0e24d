import { beforeEach, expect, test } from 'vitest';
import { needsSandbox } from '../support/sandbox.js';
import { block, runCode } from './support.js';

beforeEach(needsSandbox);

const hold = (megabytes) => `python3 -c 'import time; held = b"x" * (${megabytes} << 20); time.sleep(100)'`;

test.each([
  ['memory, over several processes', { memoryMb: 60 }, `${hold(35)} & ${hold(35)}`, '60 MiB of memory'],
  [
    'CPU time, over short processes',
    { cpuSeconds: 1 },
    'for i in $(seq 500); do seq 9999999 >/dev/null; done',
    '1 s of CPU time',
  ],
  [
    'processes, orphans too',
    { processes: 8 },
    'for i in $(seq 12); do (setsid sleep 100 &); done; sleep 100',
    '8 processes at once',
  ],
])('a block is stopped for its %s, and the next one runs', async (_, limits, code, limit) => {
  const script = [block(`echo begun; ${code}`), block('echo next'), 'Over.'];
  const { outputs, result } = await runCode('Go', script, { sandbox: 'workspace', limits });
  expect(outputs[0]).toMatch(new RegExp(`^Stopped: a block may use at most ${limit}\nbegun`));
  expect([outputs[1], result.status]).toEqual(['Exit code 0\nnext\n', 'completed']);
});

test('memory that is only reserved, threads and the sandbox itself do not count', async () => {
  const code = 'globalThis.reserved = new ArrayBuffer(2 ** 30); setTimeout(() => console.log("fine"), 400)';
  const limits = { memoryMb: 200, processes: 1 };
  const { outputs } = await runCode('Go', [block(code, 'node'), 'Over.'], { sandbox: 'workspace', limits });
  expect(outputs).toEqual(['Exit code 0\nfine\n']);
});
