import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { describe, expect, test } from 'vitest';
import { jsonLines } from '../support/cli.js';
import { serve, tempDir } from '../support/harness.js';
import { needsSandbox } from '../support/sandbox.js';
import { ACTIVE, call, delegate, project, UNRULY, write } from './support.js';

function team({ prompt, round, last }) {
  if (prompt === 'Go') return round === 0 ? delegate('a.txt', 'missing.txt') : 'All read.';
  return round === 0 ? call('read_file', { path: prompt }) : `It says ${last.content}`;
}

describe('rookery run', () => {
  test('delegates by default, with the answer alone on stdout and plain lines on stderr', async () => {
    const { cli, server } = await project(team, { 'a.txt': 'hello' });
    const { code, stdout, stderr } = await cli(['run', 'Go', '--id', 'job']);

    expect([code, stdout]).toEqual([0, 'All read.\n']);
    expect(JSON.stringify(server.requests.at(-1).messages)).toContain('It says hello');
    expect(stderr).toMatch(/^worker-s3 +read_file a\.txt ·+ ✓ +[\d.]+m?s$/m);
    expect(stderr).toMatch(/^worker-s4 +read_file missing\.txt ·+ ✗ .*\n.*missing\.txt does not exist/m);
    expect(stderr).toMatch(/✓ completed · job · 3 engines · [\d.k]+ tokens · \$0\.\d+/);
    expect(stderr).not.toMatch(ACTIVE);
  });

  test('says when the lead completed over a child that did not', async () => {
    const { cli } = await project([delegate('Part'), { error: { status: 400, message: 'no good' } }, 'Done.']);
    const { code, stderr } = await cli(['run', 'Go']);
    expect(code).toBe(0);
    expect(stderr).toMatch(/worker-s3 +failed .*no good[\s\S]*1 engine did not complete/);
  });

  test('takes the task from stdin, and offers neither writing nor delegation when they are switched off', async () => {
    const { cli, server } = await project(['Yes.']);
    await cli(['run', '--edits', 'off', '--no-delegate'], { input: '\ufeffFrom a pipe\n' });
    const [{ prompt, tools }] = server.requests;
    expect([prompt, tools]).toEqual(['From a pipe', ['list_files', 'read_file', 'search_files', 'ask_user']]);
  });

  test('puts stdin after the words of a task, and writes in --workspace without asking under --edits allow', async () => {
    const { cli, server } = await project([write('b.txt'), 'Written.']);
    const workspace = tempDir();
    const args = ['run', 'Review', 'this:', '-', '--edits', 'allow', '--workspace', workspace];
    expect((await cli(args, { input: 'a diff\n' })).code).toBe(0);
    expect(server.requests[0].prompt).toBe('Review this:\n\na diff');
    expect(readFileSync(join(workspace, 'b.txt'), 'utf8')).toBe('new');
  });

  test('takes options from a TypeScript config file, which flags outrank, and keeps its logging off stdout', async () => {
    const config = `const answer: number = 42;
      console.log('loading');
      setInterval(() => {}, 1000);
      export const runtime = { threads: 0 };
      export default {
        model: { name: 'from-file', params: { temperature: 0 } },
        systemPrompt: 'Be brief.',
        tools: [{ name: 'read_file', description: 'Replaces the built-in one', execute: () => answer }],
      };`;
    const { cli, server } = await project([call('read_file', {}), 'Done.'], { 'c.ts': config });
    const { code, stdout, stderr } = await cli(['run', 'Go', '--config', 'c.ts', '--model', 'from-flag']);

    expect([code, stdout]).toEqual([0, 'Done.\n']);
    expect(stderr).toContain('loading\n');
    expect(server.requests[1]).toMatchObject({
      system: 'Be brief.',
      body: { model: 'from-flag', temperature: 0 },
      last: { content: '42' },
    });
  });

  test("does not send the config file's key to another --base-url", async () => {
    const first = await serve([]);
    const config = `export const runtime = { threads: 0 };
      export default { model: { name: 'm', baseURL: '${first.url}', apiKey: 'sk-for-the-first-server' } }`;
    const { cli, server } = await project(['Yes.'], { 'c.mjs': config });
    await cli(['run', 'Go', '--config', 'c.mjs', '--base-url', server.url]);
    expect(server.requests[0].headers.authorization).toBe(`Bearer ${server.model.apiKey}`);
  });

  test('sends the spans that a tracer provider still holds before it exits, and says if it cannot', async () => {
    const { resolve: find } = createRequire(import.meta.url);
    const config = `const { trace } = require(${JSON.stringify(find('@opentelemetry/api'))});
      const sdk = require(${JSON.stringify(find('@opentelemetry/sdk-trace-base'))});
      const send = (spans, done) => setImmediate(() => {
        require('node:fs').writeFileSync('spans', spans.map(({ name }) => name).join());
        done({ code: 1, error: new Error('the collector is full') });
      });
      const batches = new sdk.BatchSpanProcessor({ export: send, async shutdown() {} }, { scheduledDelayMillis: 1e6 });
      trace.setGlobalTracerProvider(new sdk.BasicTracerProvider({ spanProcessors: [batches] }));
      exports.__esModule = true;
      exports.runtime = { tracing: true, threads: 0 };
      exports.default = {};`;
    const { cli, cwd } = await project(['Yes.'], { 'c.cjs': config });
    const { code, stderr } = await cli(['run', 'Go', '--config', 'c.cjs']);

    expect(readFileSync(join(cwd, 'spans'), 'utf8')).toBe('chat gpt-4o,invoke_agent root');
    expect([code, stderr.split('\n').at(-2)]).toEqual([0, 'rookery: Some spans were not sent: the collector is full']);
  });

  test('adds the tools of an mcpServers file', async () => {
    const args = [resolve('node_modules/@modelcontextprotocol/server-everything/dist/index.js')];
    const file = JSON.stringify({ mcpServers: { demo: { command: process.execPath, args } } });
    const script = [call('demo_echo', { message: 'ping' }), 'Done.'];
    const { cli, server } = await project(script, { 'mcp.json': file });
    expect((await cli(['run', 'Go', '--mcp', 'mcp.json'])).code).toBe(0);
    expect(server.requests[1].last.content).toContain('Echo: ping');
  });

  test('fixes a failing check in code mode, inside the sandbox', async (context) => {
    needsSandbox(context);
    const block = (code) => `\`\`\`sh\n${code}\n\`\`\``;
    const replies = [block('sh test.sh'), block('echo 2 > n'), block('sh test.sh')];
    const { cli, cwd } = await project(() => replies.shift() ?? 'Fixed.', { n: '1', 'test.sh': 'test $(cat n) = 2' });
    const flags = ['--mode', 'code', '--workspace', cwd, '--verify', 'sh test.sh'];
    const { code, stdout, stderr } = await cli(['run', 'fix the failing test', ...flags], { cwd: tempDir() });

    expect([code, stdout]).toEqual([0, 'Fixed.\n']);
    expect(stderr).toMatch(/sh test\.sh ·+ ✗[\s\S]*sh test\.sh ·+ ✓/);
    expect(readFileSync(join(cwd, 'n'), 'utf8')).toBe('2\n');
  });
});

describe('--json', () => {
  test("writes every event, the root's turn_complete last", async () => {
    const { cli } = await project(team, { 'a.txt': 'hello' });
    const events = jsonLines((await cli(['run', 'Go', '--json', '--id', 'job'])).stdout);

    expect(events.at(-1)).toMatchObject({ type: 'turn_complete', engineId: 'job', result: { text: 'All read.' } });
    for (const id of ['job', 'job/worker-s3', 'job/worker-s4']) {
      const numbers = events.filter(({ engineId }) => engineId === id).map(({ seq }) => seq);
      expect(numbers.length).toBeGreaterThan(5);
      expect(numbers).toEqual(numbers.map((_, index) => index + 1));
    }
  });

  const pieces = Array.from({ length: 3_000 }, (_, index) => `${index} ${'é'.repeat(600)}`);

  test('is whole for a reader that takes nothing until the run has ended', async () => {
    const { start } = await project([{ text: pieces }]);
    const { child, until, exited } = start(['run', 'Go', '--json']);
    child.stdout.pause();
    await until(/completed/);
    child.stdout.resume();
    const events = jsonLines((await exited).stdout);

    expect(events.map((event) => (event.type === 'text_delta' ? event.text : '')).join('')).toBe(pieces.join(''));
    expect(events.at(-1).result.status).toBe('completed');
  });

  test('lets the run finish when its reader leaves', async () => {
    const { shell } = await project([{ text: pieces }]);
    const { stderr } = await shell('(rookery run Go --json; echo "exit $?" >&2) | head -1').exited;
    expect(stderr).toMatch(/^✓ completed.*\n(To .*\n){2}exit 0\n$/);
  });

  test.runIf(process.platform === 'linux')('fails if its output cannot be written', async () => {
    const { shell } = await project(['Yes.']);
    const { code, stderr } = await shell('rookery run Go --json > /dev/full').exited;
    expect([code, stderr.split('\n').at(-2)]).toEqual([1, 'rookery: The output could not be written (ENOSPC).']);
  });
});

test('no command passes on an escape sequence from a model, a tool or a task', async () => {
  const script = [{ text: UNRULY, ...call('read_file', { path: UNRULY }) }, call('read_file', { path: 'a' }), UNRULY];
  const { cli } = await project(script, { a: UNRULY });
  const run = await cli(['run', UNRULY, '--id', 'job']);
  const reads = [
    ['runs'],
    ['show'],
    ['show', '--conversation'],
    ['show', UNRULY],
    [UNRULY],
    ['resume', 'job', '--json'],
  ];
  const outputs = [run, ...(await Promise.all(reads.map((args) => cli(args))))];

  expect(run.stdout).toBe('a\\u001b[2Jb\\u001b]0;title\\u0007c\\u009b31md\\u000de\\u202ef\n');
  for (const { stdout, stderr } of outputs) {
    expect(stdout + stderr).toContain('\\u001b');
    expect(stdout + stderr).not.toMatch(ACTIVE);
  }
  expect(jsonLines(outputs.at(-1).stdout).at(-1).result.text).toBe(UNRULY);
});
