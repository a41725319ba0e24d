import { request } from 'node:http';
import { tool } from 'rookery';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.js';
import { nextEvent } from '../support/harness.js';
import { noPostgres, startPostgres } from '../support/postgres.js';
import { newLedger, startDashboard, watched } from './support.js';

/** Through node:http, since fetch will not send a Host of the caller's choosing. */
function send(url, path, { headers = {}, body = undefined } = {}) {
  return new Promise((resolve, reject) => {
    const options = { host: '127.0.0.1', port: new URL(url).port, path, headers, method: body ? 'POST' : 'GET' };
    request(options, async (response) => {
      const text = Buffer.concat(await response.toArray()).toString();
      resolve({ status: response.statusCode, headers: response.headers, text });
    })
      .on('error', reject)
      .end(body);
  });
}

const tokenOf = (url) => new URL(url).searchParams.get('token');

async function api(url, name, args, headers = {}) {
  const body = typeof args === 'string' ? args : JSON.stringify(args);
  const all = { authorization: `Bearer ${tokenOf(url)}`, ...headers };
  const { status, text } = await send(url, `/api/${name}`, { headers: all, body });
  return { status, body: JSON.parse(text) };
}

async function awaitingApproval(ledger?) {
  const deploy = tool({ name: 'deploy', description: 'Deploy', needsApproval: true, execute: () => 'deployed' });
  const world = await watched([{ toolCalls: [{ name: 'deploy' }] }, 'Done.'], { tools: [deploy] }, ledger);
  const asked = nextEvent(world.engine, 'approval_requested');
  const result = world.engine.runTask('Deploy');
  return { ...world, result, approval: { id: (await asked).approvalId, approved: true } };
}

test('a request without the token, from another origin or for another host is refused, and does nothing', async () => {
  const { url, runtime, approval, result } = await awaitingApproval();
  const { origin, port } = new URL(url);
  expect(origin).toBe(`http://127.0.0.1:${port}`);

  for (const [headers, status, code] of [
    [{ authorization: '' }, 401, 'token_refused'],
    [{ authorization: `Bearer ${tokenOf(url)}x` }, 401, 'token_refused'],
    [{ origin: 'https://other.example' }, 403, 'origin_refused'],
    [{ origin: 'http://127.0.0.1:1' }, 403, 'origin_refused'],
    [{ origin: 'null' }, 403, 'origin_refused'],
    [{ host: `other.example:${port}`, origin: `http://other.example:${port}` }, 403, 'host_refused'],
    [{ host: 'other.example@localhost' }, 403, 'host_refused'],
  ]) {
    expect(await api(url, 'decide', approval, headers)).toMatchObject({ status, body: { code } });
    expect((await api(url, 'runs', {}, headers)).status).toBe(status);
  }
  for (const path of ['/', '/?token=', '/?token=wrong', '/other']) expect((await send(url, path)).status).toBe(401);
  expect((await runtime.inspect('lead')).pendingApprovals).toBe(1);

  expect((await api(url, 'decide', approval, { origin })).status).toBe(200);
  expect((await result).status).toBe('completed');
  expect(await api(url, 'decide', { ...approval, approved: false })).toMatchObject({ status: 409 });
});

test('the page comes under a policy that lets nothing else load, and the command ends cleanly', async () => {
  const { url, cli } = await watched([]);
  const { status, headers } = await send(url, `/?token=${tokenOf(url)}`);
  expect(status).toBe(200);
  expect(headers['content-security-policy']).toMatch(/^default-src 'none'; script-src 'sha256-[^']+'; /);
  expect(headers['content-security-policy']).toContain("frame-ancestors 'none'");
  expect(headers['referrer-policy']).toBe('no-referrer');
  cli.child.kill('SIGTERM');
  expect(await cli.exited).toMatchObject({ code: 0, stdout: `${url}\n` });
});

test('a bad request is told what is wrong with it', async () => {
  const { url } = await watched([]);
  for (const [name, args, status, words] of [
    ['run', { runId: 'none' }, 404, 'none'],
    ['run', { runId: 'a\0b' }, 400, 'runId'],
    ['runs', '{', 400, 'JSON'],
    ['runs', { status: 'asleep' }, 400, 'status'],
    ['send', { nodeId: 'lead', text: ' ' }, 400, 'text'],
    ['send', { nodeId: 'lead', text: 'x'.repeat(2 ** 20) }, 413, '1 MiB'],
    ['setBudget', { id: 'lead', budget: { usd: -1 } }, 400, 'usd'],
    ['prune', { runId: 'lead' }, 404, 'no such page'],
    ['constructor', {}, 404, 'no such page'],
  ]) {
    expect(await api(url, name, args)).toMatchObject({ status, body: { message: expect.stringContaining(words) } });
  }
});

test('a poll gets nothing while the run is unchanged, and then only what is new', async () => {
  const { url, engine } = await watched(() => 'Done.');
  await (await engine.spawnChild()).runTask('One');
  const since = (await api(url, 'run', { runId: 'lead' })).body.version;
  expect((await api(url, 'run', { runId: 'lead', since })).body).toBeNull();

  await engine.runTask('Two');
  const { nodes, steps } = (await api(url, 'run', { runId: 'lead', since })).body;
  expect(nodes.map(({ id }) => id)).toEqual(['lead']);
  expect(steps.map(({ nodeId, kind }) => `${nodeId} ${kind}`)).toEqual(['lead input', 'lead model']);
});

test('a named host and a fixed token pass the same checks, and that token is not printed', async () => {
  const { ledger } = await watched([]);
  const token = 'a-fixed-token-for-tests';
  const { url, cli } = await startDashboard(ledger, ['--host', '0.0.0.0', '--allow-host', 'Dash.example'], {
    ROOKERY_DASHBOARD_TOKEN: token,
  });
  const statusOf = async (headers) =>
    (await api(url, 'runs', {}, { authorization: `Bearer ${token}`, ...headers })).status;

  expect(await statusOf({ host: 'dash.example', origin: 'https://dash.example' })).toBe(200);
  expect(await statusOf({ host: 'localhost:8080' })).toBe(200);
  expect(await statusOf({ host: 'dash.example.other.example' })).toBe(403);
  expect(await statusOf({ host: 'dash.example', origin: 'https://other.example' })).toBe(403);
  expect((await api(url, 'runs', {})).status).toBe(401);
  await cli.until(/Other machines can connect/);
  expect(url).toMatch(/^http:\/\/dash\.example:/);
  expect(cli.output.stdout + cli.output.stderr).not.toContain(token);
});

test('the command says why it cannot start', async () => {
  const { ledger, url } = await watched([]);
  for (const [args, env, code, words] of [
    [['--ledger', newLedger()], {}, 1, 'There is no ledger'],
    [['--ledger', ledger, '--port', new URL(url).port], {}, 1, 'the port is in use'],
    [['--ledger', ledger, '--allow-host', 'http://dash.example/'], {}, 2, '--allow-host'],
    [['--ledger', ledger], { ROOKERY_DASHBOARD_TOKEN: 'short' }, 2, 'ROOKERY_DASHBOARD_TOKEN'],
  ]) {
    expect(await runCli(['dashboard', ...args], { env })).toMatchObject({
      code,
      stderr: expect.stringContaining(words),
    });
  }
});

test.skipIf(noPostgres)('it reads and decides on Postgres', async ({ onTestFinished }) => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.stop());
  const { url, approval, result } = await awaitingApproval(postgres.url);
  expect((await api(url, 'run', { runId: 'lead' })).body.nodes[0].waitingFor).toBe('approval');
  await api(url, 'decide', approval);
  await result;
  const { steps } = (await api(url, 'transcript', { nodeId: 'lead' })).body;
  expect(steps.map(({ message }) => message.content)).toEqual(['Deploy', '', 'deployed', 'Done.']);
});
