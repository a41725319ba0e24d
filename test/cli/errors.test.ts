import { expect, test } from 'vitest';
import { serve } from '../support/harness.js';
import { project } from './support.js';

const files = {
  'typo.mjs': 'export default { maxRound: 3 }',
  'named.mjs': 'export const config = {}',
  'broken.mjs': 'export default {',
  'ledger.mjs': "export const runtime = { ledger: 'x.db' }; export default {}",
  'wide.mjs': Buffer.from('\ufeffexport default {}', 'utf16le'),
  'latin.mjs': Buffer.from("export default { systemPrompt: 'café' }", 'latin1'),
  'empty.ts': '',
  'c.json': '{}',
};

test.each([
  [['run'], /Give a task/],
  [['run', 'Go', '--budget', '1,5'], /--budget .* such as 5 or 0\.25/],
  [['run', 'Go', '--modle', 'x'], /unknown option '--modle'.*Did you mean.*--mode/],
  [['run', 'Go', '--id', 'a/b'], /--id must be .* no slash/],
  [['run', 'Go', '--base-url', 'localhost:8080'], /--base-url must be an http or https URL/],
  [['run', 'Go', '--workspace', 'nowhere'], /nowhere is not a folder/],
  [['run', 'Go', '--sandbox', 'none'], /--sandbox has no effect without --shell, --verify or --mode code/],
  [['run', 'Go', '--mode', 'code', '--shell', 'ask'], /--shell has no effect with --mode code/],
  [['approve'], /Give the ids of the approvals, or --all/],
  [['deny', 'ap-1', '--all', 'job'], /not both/],
  [['run', 'Go', '--model', 'home-made', '--budget', '1'], /price of home-made/],
  [['run', 'Go', '--mcp', 'c.json'], /c\.json cannot be used: .*mcpServers/],
  [['run', 'Go', '--config', 'none.ts'], /none\.ts cannot be used: there is no such file/],
  [['run', 'Go', '--config', 'typo.mjs'], /config\.maxRound is not an option\. Did you mean maxRounds\?/],
  [['run', 'Go', '--config', 'named.mjs'], /default export must be engine options/],
  [['run', 'Go', '--config', 'broken.mjs'], /broken\.mjs cannot be used: Unexpected end/],
  [['run', 'Go', '--config', 'ledger.mjs'], /name the ledger with --ledger/],
  [['run', 'Go', '--config', 'wide.mjs'], /saved as UTF-8/],
  [['run', 'Go', '--config', 'latin.mjs'], /saved as UTF-8/],
  [['run', 'Go', '--config', 'empty.ts'], /exports nothing/],
  [['run', 'Go', '--config', 'c.json'], /TypeScript or JavaScript/],
  [['prune'], /either a run or --older-than/],
  [['prune', '--older-than', '30'], /a number and a unit/],
])('%j is wrong usage, said in one line before any request', async (args, message) => {
  const { cli, server } = await project([], files);
  const { code, stdout, stderr } = await cli(args);
  expect([code, stdout, server.requests]).toEqual([2, '', []]);
  expect(stderr).toMatch(/^rookery: .*\n$/);
  expect(stderr).toMatch(message);
});

test('a --base-url with a key in it is refused, since flags are recorded', async () => {
  const { cli, server } = await project([]);
  const { code, stderr } = await cli(['run', 'Go', '--base-url', `${server.url}?key=a-secret-key`]);
  expect([code, stderr]).toEqual([2, expect.stringContaining('OPENAI_BASE_URL')]);
  expect(stderr).not.toContain('a-secret-key');
});

test('a task on stdin that is not text, or is too large, is refused', async () => {
  const { cli } = await project([]);
  expect((await cli(['run'], { input: Buffer.from([0x47, 0xe9, 0x6f]) })).stderr).toContain('give it as UTF-8');
  expect((await cli(['run'], { input: 'x'.repeat(5_000_000) })).stderr).toContain('over 4 MB');
});

test('a missing key ends in one sentence that names the variable', async () => {
  const { cli } = await project([{ error: { status: 401 } }]);
  const { code, stderr } = await cli(['run', 'Go'], { env: { OPENAI_API_KEY: '' } });
  expect(code).toBe(1);
  expect(stderr).toMatch(/\nrookery: .* needs an API key: set OPENAI_API_KEY.*\n$/);
});

test('a wrong model name ends in one sentence, and the run can go on with the right one', async () => {
  const { cli } = await project(({ body }) => (body.model === 'right' ? 'Yes.' : { error: { status: 404 } }));
  const { code, stderr } = await cli(['run', 'Go', '--id', 'job', '--model', 'wrong']);
  expect(code).toBe(1);
  expect(stderr).toMatch(/\nrookery: .* has no model named wrong: check the model's name and the base URL\.\n$/);
  expect(await cli(['resume', 'job', '--model', 'right'])).toMatchObject({ code: 0, stdout: 'Yes.\n' });
});

test('an unreachable server ends in one sentence that names it', async () => {
  const { cli } = await project([], {
    'c.mjs': 'export const runtime = { threads: 0 }; export default { retry: { backoffMs: 1 } }',
  });
  const gone = await serve([]);
  await gone.close();
  const { code, stderr } = await cli(['run', 'Go', '--config', 'c.mjs', '--base-url', gone.url]);
  expect(code).toBe(1);
  expect(stderr.split('\n').at(-2)).toMatch(new RegExp(`^rookery: .*${new URL(gone.url).host}.*check`));
});

test('reading a ledger that is not there makes none', async () => {
  const { shell } = await project([]);
  const { stdout, stderr } = await shell('rookery runs; echo $?; ls -A').exited;
  expect(stdout).toBe('1\n');
  expect(stderr).toMatch(/^rookery: There is no ledger at .*\n$/);
});
