import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { serve } from '../support/harness.js';
import { call, delegate, project, write } from './support.js';

const config = (options = {}) => ({
  'c.mjs': `export const runtime = { threads: 0 }; export default ${JSON.stringify(options)}`,
});
const JOB = ['run', 'Go', '--id', 'job', '--config', 'c.mjs'];

test("a config file's keys, a sub-agent's too, do not follow --base-url to another server", async () => {
  const script = ({ prompt, round }) => (prompt === 'Go' && round === 0 ? delegate('Part') : 'Done.');
  const model = { name: 'm', apiKey: 'sk-secret-0123456789', headers: { 'x-token': 'secret-0123456789' } };
  const { cli, server } = await project(script, config({ model, subAgents: { worker: { description: 'd', model } } }));
  const other = await serve(script);
  for (const { url } of [server, other]) await cli(['run', 'Go', '--config', 'c.mjs', '--base-url', url]);
  const secrets = ({ requests }) => requests.map(({ headers }) => JSON.stringify(headers).split('secret').length - 1);
  expect(secrets(server)).toEqual([2, 2, 2]);
  expect(secrets(other)).toEqual([0, 0, 0]);
});

test('a conversation moves to another server only when a flag names it', async () => {
  const { cli } = await project([call('list_files', {})], config());
  const other = await serve(['Done.']);
  await cli([...JOB, '--max-rounds', '1']);
  const again = (...args) => cli([...args, '--max-rounds', '5'], { env: { OPENAI_BASE_URL: other.url } });
  for (const args of [JOB, ['resume', 'job']])
    expect(await again(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining('--base-url') });
  expect(other.requests).toEqual([]);
  expect(await again('resume', 'job', '--base-url', other.url)).toMatchObject({ code: 0, stdout: 'Done.\n' });
});

test('a known id keeps its recorded flags, and takes no other workspace', async () => {
  const { cli, server, cwd } = await project([call('list_files', {}), write('a.txt'), 'Done.'], config());
  await cli([...JOB, '--edits', 'off', '--no-delegate', '--max-rounds', '1']);
  expect((await cli([...JOB, '--max-rounds', '5'])).code).toBe(0);
  expect(server.requests[2].body.tools).toEqual(server.requests[0].body.tools);
  expect(existsSync(join(cwd, 'a.txt'))).toBe(false);

  mkdirSync(join(cwd, 'b'));
  expect(await cli([...JOB, '--workspace', 'b'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('another workspace'),
  });
  expect(await cli([...JOB, '--workspace', '.'])).toMatchObject({ code: 0, stdout: 'Done.\n' });
});

test('the default budget pauses a priced model until it is lifted, and leaves an unpriced one alone', async () => {
  // No request to this model fits in $10.
  const pricingMap = { dear: { inputPerM: 1e6, outputPerM: 1e6 } };
  const subAgents = { worker: { description: 'd', model: 'dear' } };
  const script = ({ prompt, round }) => (prompt === 'Go' && round === 0 ? delegate('Part') : 'Done.');
  const { cli, server } = await project(script, config({ model: 'home-made', pricingMap, subAgents }));
  const paused = await cli(JOB);
  expect([paused.code, paused.stderr]).toEqual([3, expect.stringMatching(/budget of \$10,.*\n.*--budget none/)]);
  expect((await cli(['resume', 'job'])).code).toBe(3);
  expect(server.requests.map(({ body }) => [body.model, body.max_tokens ?? body.max_completion_tokens])).toEqual([
    ['home-made', undefined],
  ]);
  expect(await cli(['resume', 'job', '--budget', 'none'])).toMatchObject({ code: 0, stdout: 'Done.\n' });
});

test.each(['length', 'content_filter'])(
  'a reply that ends in %s exits 4, and stays off stdout',
  async (finishReason) => {
    const { cli } = await project(() => ({ text: 'DELETE FROM orders', finishReason }), config());
    expect(await cli(JOB)).toMatchObject({ code: 4, stdout: '', stderr: expect.stringContaining(finishReason) });
  },
);

test.each([
  ['by default', [], {}, [false, false]],
  ['with --edits off', ['--edits', 'off'], { needsApproval: false }, [false, false]],
  ['with --edits allow', ['--edits', 'allow'], {}, [false, true]],
  ['with autoApprove', ['--edits', 'allow'], { autoApprove: ['write_file'] }, [true, false]],
])('MCP tools that write run unasked only where that was chosen: %s', async (_, flags, entry, made) => {
  const calls = () => [
    { name: 'fs_write_file', args: { path: join(cwd, 'file'), content: 'x' } },
    { name: 'fs_create_directory', args: { path: join(cwd, 'folder') } },
    { name: 'fs_list_directory', args: { path: cwd } },
  ];
  const { cli, cwd, server } = await project(({ round }) => (round ? 'Done.' : { toolCalls: calls() }), config());
  const args = [resolve('node_modules/@modelcontextprotocol/server-filesystem/dist/index.js'), cwd];
  const fs = { command: process.execPath, args, ...entry };
  writeFileSync(join(cwd, 'mcp.json'), JSON.stringify({ mcpServers: { fs } }));
  // With no terminal and no ledger file, whatever asks is denied.
  await cli([...JOB, '--mcp', 'mcp.json', '--ledger', ':memory:', ...flags]);
  expect(['file', 'folder'].map((name) => existsSync(join(cwd, name)))).toEqual(made);
  expect(server.requests[1].messages.at(-1).content).toContain('mcp.json');
});

test('prune keeps a failed run until it has been finished', async () => {
  const { cli } = await project([{ error: { status: 401 } }, 'Done.'], config());
  await cli(JOB);
  expect((await cli(['prune', '--older-than', '0s'])).stdout).toBe('Kept job, which is unfinished\n');
  await cli(JOB);
  expect((await cli(['prune', 'job'])).stdout).toBe('Deleted job\n');
});
