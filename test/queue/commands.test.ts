import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { envFor, jsonLines, runCli, startCli, startProcess } from '../support/cli.js';
import { serve, tempDir } from '../support/harness.js';
import { noPostgres } from '../support/postgres.js';
import { AGENTS, firstOf, installWithout, payScript, usingPostgres } from './support.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
/** For what is refused before any connection is made. */
const UNUSED = 'postgres:///rookery?host=/nonexistent';
const fleet = usingPostgres();

function write(name, text, dir = tempDir()) {
  writeFileSync(join(dir, name), text);
  return join(dir, name);
}

describe.skipIf(noPostgres)('with Postgres', () => {
  test('submit prints an answer, events or a line for each input, and resume raises one limit of the budget', async () => {
    const { cli, worker, env } = await fleet(payScript, { ONLY: 'payer,careful,typed' });
    await worker();
    const lines = '{"id":"a"}\r\n\n{"id":"b/c"}\n';
    const tight = ['--budget', '7', '--budget-tokens', '1'];
    const asking = startCli(['submit', 'careful', 'cy'], { env });
    const [plain, json, mapped, detached, failed] = await Promise.all([
      cli(['submit', 'payer', 'ann', '\x1b[2J']),
      cli(['submit', 'payer', '--json'], { input: 'bob' }),
      cli(['submit', 'payer', '--map', '-', '--key', 'id', '--id', 'm', ...tight], { input: lines }),
      cli(['submit', 'payer', '--input', '[1]', '--id', 'later', '--detach']),
      cli(['submit', 'typed', '--input', '{}']),
    ]);
    expect(plain).toMatchObject({ code: 0, stdout: 'done ann \\u001b[2J\n' });
    expect(jsonLines(json.stdout).slice(-2)).toMatchObject([
      { type: 'turn_complete' },
      { type: 'job_ended', status: 'completed', text: 'done bob' },
    ]);
    expect(detached).toMatchObject({ code: 0, stdout: 'later\n' });
    expect(failed).toMatchObject({ code: 1, stdout: '', stderr: expect.stringMatching(/makes no prompt/) });
    expect(mapped).toMatchObject({
      code: 3,
      stderr: expect.stringMatching(/2 budget_exceeded[\s\S]*rookery resume m/),
    });

    const [, approvalId] = await asking.until(/to: "cy"\n.*approve (\S+)/);
    const [resumed, reshaped] = await Promise.all([
      cli(['resume', 'm', '--budget-tokens', '100000']),
      cli(['resume', 'm', '--model', 'other']),
      cli(['approve', approvalId]),
    ]);
    expect(resumed.code).toBe(0);
    expect(jsonLines(resumed.stdout)).toMatchObject([{ id: 'm/a' }, { id: 'm/b%2Fc', status: 'completed' }]);
    expect(JSON.parse((await cli(['show', 'm', '--json'])).stdout).budget).toEqual({ usd: 7, tokens: 100_000 });
    expect(reshaped).toMatchObject({ code: 2, stderr: expect.stringMatching(/submitted to workers/) });
    expect(await asking.exited).toMatchObject({ code: 0, stdout: 'done cy\n' });
  });

  test('run, resume, runs and show need only the URL', async () => {
    const { cli, env, server } = await fleet(() => 'Hello');
    const local = { env: { ...env, ...envFor(server) } };
    expect((await cli(['run', 'Hi', '--id', 'here', '--budget-tokens', '1'], local)).code).toBe(3);
    expect(await cli(['resume', 'here', '--budget-tokens', '100000'], local)).toMatchObject({
      code: 0,
      stdout: 'Hello\n',
    });
    for (const { stdout } of await Promise.all([cli(['runs']), cli(['show', 'here'])]))
      expect(stdout).toMatch(/here.*completed|completed.*here/);
  });

  test('the dashboard shows a submitted run, and its budget and approval set the job going', async () => {
    const { queue, worker, env } = await fleet(payScript, { ONLY: 'careful' });
    const dashboard = startCli(['dashboard', '--port', '0'], { env });
    const [[, origin, token]] = await Promise.all([dashboard.until(/(http:\S+)\?token=(\S+)\n/), worker()]);
    const api = async (name, args) => {
      const headers = { authorization: `Bearer ${token}` };
      return (await fetch(`${origin}api/${name}`, { method: 'POST', headers, body: JSON.stringify(args) })).json();
    };
    const job = await queue.submit('careful', 'ann', { runId: 'r', budget: { tokens: 1 } });
    expect((await job.result).status).toBe('budget_exceeded');
    await api('setBudget', { id: 'r', budget: { tokens: 100_000 } });
    await api('decide', { id: (await firstOf(job, 'approval_requested')).approvalId, approved: true });
    expect((await job.result).text).toBe('done ann');
    expect(await api('run', { runId: 'r' })).toMatchObject({
      status: 'completed',
      approvals: [{ status: 'approved' }],
    });
  });

  test("a TypeScript config's own copy of an SDK is recorded too", async () => {
    const { queue, env, runtime } = await fleet();
    const dir = tempDir();
    const filter = (path) => !/\.(map|d\.m?ts)$|openai\/src$/.test(path);
    cpSync(join(ROOT, 'node_modules/openai'), join(dir, 'node_modules/openai'), { recursive: true, filter });
    const source = `import OpenAI from 'openai';
      const client = new OpenAI({ baseURL: process.env.MODEL_URL, apiKey: 'test' });
      const ask = (content: string) => client.chat.completions.create({ model: 'm', messages: [{ role: 'user', content }] });
      export default { agents: { ask } };`;
    const workers = ['one.mts', 'two.cts'].map((name) => {
      const config = write(name, source.replace('{ ask }', `{ ${name.slice(0, 3)}: ask }`), dir);
      return startCli(['worker', '--config', config], { env });
    });
    await Promise.all(workers.map((worker) => worker.until(/Serving/)));
    for (const key of ['one', 'two']) await (await queue.submit(key, 'Hi', { runId: 'r', key })).result;
    expect((await (await runtime()).inspect('r')).steps).toMatchObject([
      { nodeId: 'r/one', kind: 'model' },
      { nodeId: 'r/two', kind: 'model' },
    ]);
  });

  test('submit reads and writes tables, and a failed job is resumed under a new prompt', async () => {
    const script = ({ prompt }) => (prompt === 'old b' ? { error: { status: 400, message: 'Too odd.' } } : prompt);
    const { cli, env } = await fleet(script);
    const model = "{ name: 'm', baseURL: process.env.MODEL_URL, apiKey: 'test' }";
    const source = `export default { agents: { say: { model: ${model}, prompt: (row) => process.env.WORD + row.text } } }`;
    const serve = (WORD) => startCli(['worker', '--config', write('w.mjs', source)], { env: { ...env, WORD } });
    const [input, out] = [write('in.csv', 'id;text\n1234567890123456789;a\n007;b\n'), join(tempDir(), 'out.csv')];
    const first = serve('old ');
    expect((await cli(['submit', 'say', '--map', input, '--key', 'id', '--id', 'm', '--out', out])).code).toBe(1);
    expect(readFileSync(out, 'utf8')).toMatch(
      /^id,text,output,status,outcome,reason,usd\n1234567890123456789,a,old a,completed,ok,,\n007,b,,failed,failed,.*Too odd/,
    );
    expect((await cli(['runs'])).stdout).toMatch(/1 failed.*2 jobs/);
    first.child.kill('SIGTERM');
    await first.exited;
    serve('new ');
    expect((await cli(['resume', 'm'])).code).toBe(0);
    expect(jsonLines((await cli(['results', 'm'])).stdout)).toMatchObject([{ output: 'old a' }, { output: 'new b' }]);
  });

  test('submit refuses a bad line before it submits any', async () => {
    const { cli, runtime } = await fleet();
    const cases = [
      [['--map', write('bad.jsonl', '"a"\nb\n')], /Line 2 of .* is not JSON/],
      [['--map', write('wide.jsonl', Buffer.from('\ufeff"a"\r\nb', 'utf16le'))], /Line 2 of .* is not JSON/],
      [['--map', 'missing.jsonl'], /missing.jsonl cannot be read/],
      [['--map', write('twice.jsonl', '{"k":1}\n{"k":1}'), '--key', 'k'], /same key/],
      [['--map', write('bare.jsonl', '{"k":1}\n2'), '--key', 'k'], /Row 2 has no text or number named k/],
    ];
    const results = await Promise.all(cases.map(([args]) => cli(['submit', 'payer', ...args])));
    expect(results).toMatchObject(cases.map(([, said]) => ({ code: 2, stderr: expect.stringMatching(said) })));
    expect(await (await runtime()).runs()).toEqual([]);
  });
});

test.each([
  ['{ model: "gpt-4o" }', /config\.model is not an option/],
  ['{ agents: {} }', /config\.agents is empty/],
  ['{ agents: { "a b": () => 1 } }', /letters, digits/],
  ['{ agents: { a: { model: "gpt-4o" } } }', /OPENAI_API_KEY/],
  ['{ agents: { a: { run() {}, budget: {} } } }', /budget that their run is submitted with/],
])('a worker refuses the config %s', async (config, said) => {
  const path = write('worker.mjs', `export default ${config}`);
  const result = await runCli(['worker', '--config', path, '--ledger', UNUSED]);
  expect(result).toMatchObject({ code: 2, stderr: expect.stringMatching(said) });
});

test('both commands refuse a ledger in memory', async () => {
  const memory = ['--ledger', ':memory:'];
  const results = await Promise.all([
    runCli(['worker', '--config', AGENTS, ...memory]),
    runCli(['submit', 'a', 'b', ...memory]),
  ]);
  for (const result of results)
    expect(result).toMatchObject({ code: 2, stderr: expect.stringMatching(/no other process/) });
});

test('a worker and a submitter need no server and no queue package on SQLite', async () => {
  const [cwd, server] = [tempDir(), await serve(payScript)];
  const rookery = installWithout('bullmq', cwd);
  cpSync(AGENTS, join(cwd, 'agents.js'));
  const options = { cwd, env: { MODEL_URL: server.url, EFFECTS: join(cwd, 'effects'), ONLY: 'plain' } };
  const worker = startProcess([...rookery, 'worker', '--config', 'agents.js'], options);
  await worker.until(/Serving/);
  expect(await startProcess([...rookery, 'submit', 'plain', 'this'], options).exited).toMatchObject({
    code: 0,
    stdout: 'done this\n',
  });
});

test.each(['pg', 'bullmq'])('without %s the error says what to install', async (missing) => {
  const dir = tempDir();
  writeFileSync(
    join(dir, 'agents.js'),
    "export default { agents: { a: { model: { name: 'm', baseURL: 'http://127.0.0.1:9/v1' } } } };",
  );
  const argv = [...installWithout(missing, dir), 'worker', '--config', join(dir, 'agents.js'), '--ledger', UNUSED];
  expect(await startProcess(argv).exited).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(`npm install ${missing}`),
  });
});
