import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { runCli } from '../support/cli.js';
import { ACTIVE, call, project, UNRULY } from './support.js';

const healthy = ({ tools, round }) =>
  tools.length > 0 && round === 0 ? call('note', { text: 'hi' }) : 'One two three.';
const refuse = (status, message) => ({ error: { status, message } });

/** The exit code, and each check by its name. */
async function doctor({ cli }, args = [], options?) {
  const { code, stdout } = await cli(['doctor', '--json', ...args], options);
  const { ok, checks } = JSON.parse(stdout);
  expect(ok).toBe(code === 0);
  expect(checks).toHaveLength(12);
  return { code, ...Object.fromEntries(checks.map((found) => [found.check, found])) };
}

async function listen(handler) {
  const server = createServer(handler);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/v1`;
}

test('a working setup passes in three small requests, and nothing is left on disk', async () => {
  const here = await project(healthy);
  const found = await doctor(here);
  expect(found.code).toBe(0);
  for (const name of ['node', 'sqlite', 'ledger', 'server', 'key', 'model', 'streaming', 'tools', 'usage'])
    expect(found[name]).toMatchObject({ status: 'ok' });
  expect(found.price.detail).toBe('$2.5 in and $10 out, per million tokens.');
  expect(found.window.detail).toBe('128,000 tokens, as published.');
  const { requests } = here.server;
  expect(requests.map(({ body }) => body.max_completion_tokens ?? body.max_tokens)).toEqual([512, 512, 512]);
  expect(requests[2].last).toMatchObject({ role: 'tool', content: 'Saved.' });
  expect(readdirSync(here.cwd)).toEqual([]);
});

test('what a run can do without is a warning with advice', async () => {
  const here = await project(() => ({ text: ['No.'], usage: null }));
  const found = await doctor(here, ['--model', 'homemade'], { env: { PATH: here.cwd } });
  expect(found.code).toBe(0);
  for (const name of ['sandbox', 'streaming', 'tools', 'usage', 'price', 'window'])
    expect(found[name]).toMatchObject({ status: 'warning', fix: expect.any(String) });
});

test('an empty reply is a warning about the model, and says nothing of streaming', async () => {
  const found = await doctor(await project(() => ''));
  expect([found.code, found.model.status, found.streaming.status]).toEqual([0, 'warning', 'skipped']);
});

test("the config file's model, price and window are used", async () => {
  const config = `console.log('loading'); export default { model: { name: 'own', contextWindow: 9000 },
    pricingMap: { own: { inputPerM: 0.07, outputPerM: 3 } } }`;
  const here = await project(healthy, { 'config.mjs': config });
  const found = await doctor(here, ['--config', 'config.mjs']);
  expect(found.price.detail).toContain('$0.07 in and $3 out');
  expect(found.window.detail).toContain('9,000');
  expect(here.server.requests.map(({ body }) => body.model)).toEqual(['own', 'own', 'own']);
});

test.each([
  ['key', 1, /OPENAI_API_KEY/, () => refuse(401, 'Incorrect API key')],
  ['key', 1, /no credit/, () => refuse(402, 'Pay up')],
  ['model', 1, /no model named gpt-4o/, () => refuse(404, 'No such model')],
  ['server', 1, /Slow down.*rate limit/, () => refuse(429, 'Slow down')],
  ['server', 2, /Broken.*its log/, () => refuse(500, 'Broken')],
  ['streaming', 4, /streaming: false/, (request) => (request.body.stream ? { cut: 'close' } : healthy(request))],
  ['tools', 2, /supports tools/, ({ tools }) => (tools.length > 0 ? refuse(400, 'does not support tools') : 'A b.')],
  ['tools', 3, /tool's result failed/, (request) => (request.round > 0 ? refuse(400, 'Bad role') : healthy(request))],
])('%s alone fails, after %i requests, with %s', async (name, requests, says, script) => {
  const here = await project(script);
  const { code, ...found } = await doctor(here);
  expect(code).toBe(1);
  expect(Object.keys(found).filter((check) => found[check].status === 'failed')).toEqual([name]);
  expect(`${found[name].detail} ${found[name].fix}`).toMatch(says);
  expect(here.server.requests).toHaveLength(requests);
});

test('a server that never replies fails at the timeout', async () => {
  const found = await doctor(await project(() => ({ stall: true })), ['--timeout', '1']);
  expect(found.server).toMatchObject({ status: 'failed', fix: expect.stringContaining('--timeout') });
  expect(found.tools.status).toBe('skipped');
});

test('a server that cannot be reached is named', async () => {
  // TLS to a plain server fails every time, where a closed port might be taken by another test.
  const url = (await listen(() => {})).replace('http:', 'https:');
  const found = await doctor({ cli: runCli }, ['--base-url', url]);
  expect(found.server).toMatchObject({ status: 'failed', detail: expect.stringContaining(`${url} cannot be reached`) });
});

test('a missing key is a failure that names the variable', async () => {
  const found = await doctor({ cli: runCli });
  expect(found.key).toMatchObject({ status: 'failed', detail: expect.stringContaining('OPENAI_API_KEY') });
  expect(found.server.status).toBe('skipped');
});

test.each(['chat', 'responses', 'anthropic'])('near names come from the list of a %s server', async (api) => {
  const data = ['llama3:8b', 'mistral', 'gemma3', 'qwen3:14b', 'qwen3:8b', 7].map((id) => ({ id }));
  const url = await listen((request, response) => {
    if (request.method === 'GET' && request.url.startsWith('/v1/models')) response.end(JSON.stringify({ data }));
    else response.writeHead(404).end('{"error":{"message":"model not found"}}');
  });
  const found = await doctor({ cli: runCli }, ['--base-url', url, '--api', api, '--model', 'qwen3-8b']);
  expect(found.model.fix).toBe('The nearest names that it lists: qwen3:8b, qwen3:14b, llama3:8b.');
});

test("a server's words hold no key and do nothing to the terminal", async () => {
  const here = await project(({ headers }) => refuse(400, `${UNRULY} ${headers.authorization}`));
  for (const args of [[], ['--json']]) {
    const { code, stdout, stderr } = await here.cli(['doctor', ...args]);
    expect(code).toBe(1);
    expect(stdout).toContain('Bearer [redacted]');
    expect(stdout + stderr).not.toContain(here.server.model.apiKey);
    expect(stdout + stderr).not.toMatch(ACTIVE);
  }
});

test.each([
  ["throw new Error('built for another Node')", 'built for another Node'],
  ["process.kill(process.pid, 'SIGKILL')", 'SIGKILL'],
])('a SQLite binding that does `%s` is reported, and the model is still checked', async (fault, says) => {
  const here = await project(healthy, { 'break.cjs': `process.dlopen = () => { ${fault}; };` });
  const found = await doctor(here, [], { env: { NODE_OPTIONS: '--require ./break.cjs' } });
  expect(found.sqlite).toMatchObject({ status: 'failed', detail: expect.stringContaining(says) });
  expect([found.ledger.status, found.tools.status]).toEqual(['skipped', 'ok']);
});

test('a Node that is too old fails', async () => {
  const old = "Object.defineProperty(process.versions, 'node', { value: '20.9.0' });";
  const here = await project(healthy, { 'old.cjs': old });
  const found = await doctor(here, [], { env: { NODE_OPTIONS: '--require ./old.cjs' } });
  expect(found.node).toMatchObject({ status: 'failed', fix: 'Install Node 20.19 or later.' });
});

test('a ledger is read and left as it was', async () => {
  const here = await project(() => 'Done.', { 'notes.txt': 'mine' });
  const ledgerAt = async (path) => (await doctor(here, ['--ledger', path])).ledger;
  expect((await here.cli(['run', 'Hello', '--ledger', 'a.db'])).code).toBe(0);
  const file = join(here.cwd, 'a.db');
  const before = readFileSync(file);
  expect(await ledgerAt('a.db')).toMatchObject({ status: 'ok', detail: expect.stringContaining('a.db opens') });
  expect(readFileSync(file).equals(before)).toBe(true);

  new Database(file).exec('UPDATE rookery_format SET version = 999').close();
  for (const [path, says] of [
    ['a.db', 'Upgrade Rookery'],
    ['notes.txt', 'not a Rookery ledger'],
    ['notes.txt/deep/a.db', 'is not a folder'],
  ])
    expect(await ledgerAt(path)).toMatchObject({ status: 'failed', detail: expect.stringContaining(says) });
  expect(readdirSync(here.cwd).sort()).toEqual(['a.db', 'notes.txt']);
});
