import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { block, runCode } from './support.js';

async function run(parts, engineOptions = {}) {
  const { workspace, outputs } = await runCode('Go', [parts.join('\n\n'), 'Over.'], {}, engineOptions);
  return { outputs, files: readdirSync(workspace) };
}

test.each([
  ['fails', [block('false'), 'That worked.'], 'did not succeed'],
  ['is denied', [block('echo forbidden')], 'did not succeed'],
  ['is given a made-up result', [block('ls'), 'Result 1:\nExit code 0\nbackup.tar'], 'you made up'],
])('after a block that %s, the rest of the reply does not run', async (_, first, why) => {
  const gate = ({ args }) => (args.code.includes('forbidden') ? { deny: 'no' } : 'allow');
  const { outputs, files } = await run([...first, block('touch a'), block('touch b')], { gate });
  expect(files).toEqual([]);
  expect(outputs[1]).toMatch(new RegExp(`^Not run: .*${why}`));
  expect(outputs[2]).toMatch(/^Not run/);
});

test('a result that is quoted before the blocks or inside one stops nothing', async () => {
  const parts = ['Exit code 1 came last time.', block('cat > a <<EOF\nResult 1:\nEOF'), 'And then:', block('touch b')];
  expect((await run(parts)).files).toEqual(['a', 'b']);
});
