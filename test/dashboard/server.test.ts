import { request } from 'node:http';
import Database from 'better-sqlite3';
import { tool } from 'rookery';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.js';
import { nextEvent } from '../support/harness.js';
import { noPostgres, startPostgres } from '../support/postgres.js';
import { fill, SYSTEM_PROMPT, talk } from './scene.js';
import { newLedger, served, startDashboard, watched } from './support.js';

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
    ['inbox', { limit: 0, offset: 0 }, 400, 'limit'],
    ['decide', { id: 'ap-none', approved: true, args: '[1' }, 400, 'JSON was expected in the arguments'],
    ['answer', { id: 'wait-none', text: 'Yes' }, 404, 'wait-none'],
    ['fork', { runId: 'lead', name: 'a/b' }, 400, 'The new id'],
    ['delete', { runId: 'none' }, 404, 'none'],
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

test.for(['SQLite', 'Postgres'])(
  "an operator's lists, searches and changes hold on %s",
  async (store, { skip, onTestFinished }) => {
    skip(store === 'Postgres' && Boolean(noPostgres));
    const postgres = store === 'Postgres' ? await startPostgres() : undefined;
    onTestFinished(() => postgres?.stop());
    const { url, runtime } = await served(postgres?.url);
    await fill(runtime);
    await talk(runtime, 'Ünal_[1]', ['Hello']);
    async function ok(name, args) {
      const { status, body } = await api(url, name, args);
      expect(status, JSON.stringify(body)).toBe(200);
      return body;
    }
    const list = async (name, filter, field = 'id') =>
      (await ok(name, { limit: 25, offset: 0, ...filter })).map((row) => row[field].replace('support:', '')).sort();

    await expect
      .poll(() => list('conversationViews', { status: 'waiting' }), { timeout: 30_000 })
      .toEqual(['ann', 'bo', 'cy', 'di']);
    expect(await ok('conversationViews', { limit: 1, offset: 0, agent: 'support', search: 'CY' })).toMatchObject([
      { waitsFor: 'sleep', prompt: 'Remind me tomorrow', dueAt: expect.any(Number) },
    ]);
    for (const name of ['runs', 'conversationViews'])
      for (const [search, found] of [
        ['üNAL_[', ['Ünal_[1]']],
        ['L_[1', ['Ünal_[1]']],
        ['a_n', []],
        ['%', []],
        ['ü*', []],
        ['purpose', []],
      ])
        expect(await list(name, { search }), `${name} ${search}`).toEqual(found);
    await runtime
      .conversation('support', 'bo-2', { owner: 'Globex' })
      .schedule('s', { cron: '0 0 1 1 *', prompt: 'Hi' });
    expect(await list('conversationViews', { search: 'globex' })).toEqual(['bo-2']);
    await runtime.delete('support:bo-2');
    expect(await list('runs', { degraded: true })).toEqual(['crawl']);
    expect(await list('runs', { outcome: 'failed' })).toEqual(['ann', 'crawl']);
    expect(await list('runs', { status: 'interrupted' })).toEqual([]);
    expect(await ok('agents', {})).toEqual([{ name: 'support', conversations: 5, served: true }]);
    expect(await list('timers', {}, 'name')).toEqual(['digest', 'later']);
    expect(await list('timers', { runId: 'support:cy', search: 'LAT' }, 'name')).toEqual(['later']);
    expect(await list('accounts', { search: 'GLOB' }, 'name')).toEqual(['tenant:globex']);

    expect(await ok('inboxSize', {})).toBe(3);
    const [{ id }] = await ok('inbox', { limit: 25, offset: 0, search: 'REFUND' });
    await ok('decide', { id, approved: false, reason: 'No' });
    expect((await api(url, 'decide', { id, approved: false, reason: 'Never' })).body.message).toContain(
      'not given this reason',
    );
    expect(await ok('waitsById', { ids: [id, 'none'] })).toMatchObject([
      { status: 'denied', resolution: { reason: 'No' } },
    ]);
    expect(await list('inbox', { ended: true })).toEqual([id]);
    await runtime.conversation('support', 'ann').result();
    const { steps } = await ok('transcript', { nodeId: 'support:ann' });
    expect(steps.find(({ kind }) => kind === 'tool').approval.status).toBe('denied');

    const { rows } = await ok('spend', { days: 2 });
    const total = (usages) => usages.reduce((sum, { usage }) => sum + usage.costUsd, 0);
    expect(new Set(rows.map(({ agent, model }) => `${agent} ${model}`))).toEqual(new Set(['support gpt-4o']));
    expect(total(rows)).toBeCloseTo(total(await runtime.conversations()), 9);

    expect(await ok('setBudget', { id: 'support:cy', budget: { usd: 1 }, was: {} })).toBeNull();
    expect(await ok('setBudget', { id: 'support:cy', budget: { usd: 2 }, was: {} })).toEqual({ usd: 1 });
    expect(await ok('setAccount', { name: 'tenant:acme', budget: {}, was: { usd: 50 } })).toEqual({
      usd: 50,
      per: 'month',
    });
    for (const _ of [1, 2]) await ok('send', { nodeId: 'support:bo', text: 'Hurry', key: 'k' });
    expect((await ok('transcript', { nodeId: 'support:bo' })).mail).toHaveLength(1);

    const fork = await ok('fork', { runId: 'support:ann', name: 'copy' });
    await ok('delete', { runId: 'support:ann' });
    expect(await ok('systemPrompt', { runId: 'support:ann', digest: steps[0].system })).toBeNull();
    expect(await ok('systemPrompt', { runId: fork, digest: steps[0].system })).toBe(SYSTEM_PROMPT);
  },
);

test('a system prompt is stored once for a run, with its keys hidden, and a handoff brings another', async () => {
  const apiKey = 'sk-a-key-that-must-stay-hidden';
  const script = ({ prompt, round }) =>
    prompt === 'Pay' && round === 0 ? { toolCalls: [{ name: 'transfer_to_billing' }] } : 'Done.';
  const { url, runtime, server, ledger } = await watched(script);
  const desk = await runtime.spawn({
    id: 'desk',
    model: { ...server.model, apiKey },
    systemPrompt: `Greet. ${apiKey}`,
    handoffs: { billing: { description: 'Bills', systemPrompt: 'Bill.' } },
  });
  await desk.runTask('Pay');
  for (const id of ['a', 'b', 'c']) await (await desk.spawnChild({ id, systemPrompt: 'Work.' })).runTask('Go');

  const { steps } = (await api(url, 'transcript', { nodeId: 'desk' })).body;
  const textOf = async ({ system }) => (await api(url, 'systemPrompt', { runId: 'desk', digest: system })).body;
  expect([await textOf(steps[0]), await textOf(steps.at(-1))]).toEqual(['Greet. [redacted]', 'Bill.']);
  const db = new Database(ledger, { readonly: true });
  const stored = db.prepare('SELECT data FROM rookery_files ORDER BY data').pluck().all();
  db.close();
  expect(stored.map((text) => JSON.parse(text))).toEqual(['Bill.', 'Greet. [redacted]', 'Work.']);
});
