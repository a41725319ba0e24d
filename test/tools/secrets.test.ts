import { readFileSync, statSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { tool, workspaceTools } from 'rookery';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { block, project, repository, runCode } from '../code/support.js';
import { serve, setUp, start, tempDir } from '../support/harness.js';
import { needsSandbox } from '../support/sandbox.js';
import { caller } from './support.js';

afterEach(() => void vi.unstubAllEnvs());

describe('files that hold secrets', () => {
  const secret = {
    '.env.local': 'VALUE=hush',
    'api/.env': 'VALUE=hush',
    'ignored/prod.env': 'VALUE=hush',
    'config/local': 'VALUE=hush',
    '.npmrc': 'VALUE=hush\n_authToken=made-up',
    'tls/server.key': 'VALUE=hush\n-----BEGIN PRIVATE KEY-----',
  };
  const plain = [
    '.env.example',
    'api/.env.local.sample',
    'api/.npmrc',
    'py/.env/site.cfg',
    'src/.env.d.ts',
    'tls/ca.pem',
  ];

  function folder() {
    const files = Object.fromEntries(plain.map((name) => [name, 'VALUE=open\n']));
    const root = project({ ...secret, ...files, '.gitignore': 'ignored\n' });
    symlinkSync('../config/local', join(root, 'src/.env'));
    symlinkSync('api/.env', join(root, 'alias'));
    return root;
  }
  const hidden = [...Object.keys(secret), 'src/.env', 'alias'];

  test('are refused by every workspace tool, and left out of searches', async () => {
    const root = folder();
    const tools = workspaceTools(root, { write: true });
    const [, read, search, write, edit] = tools.map(({ execute }) => execute);
    for (const path of hidden) {
      const args = { path, pattern: 'VALUE', content: '', old_text: 'hush', new_text: '' };
      for (const use of [read, search, write, edit])
        await expect(use(args), path).rejects.toMatchObject({ code: 'protected_path' });
    }
    expect(await search({ pattern: 'VALUE' })).toBe(plain.map((name) => `${name}:1: VALUE=open`).join('\n'));
    expect(await search({ pattern: 'VALUE', path: 'ignored' })).toBe('No matches.');
  });

  test('cannot be read or replaced by a block, even after it has moved them', async (context) => {
    needsSandbox(context);
    const workspace = folder();
    const script = [
      block(`cat ${[...hidden, ...plain].join(' ')} 2>/dev/null; echo x > .env.local`),
      block('rm src/.env && mv config moved && mv api node_modules'),
      block('grep -rs hush .; ls -A moved node_modules'),
      'Over.',
    ];
    const { outputs } = await runCode('Go', script, { workspace, sandbox: 'workspace' });
    expect(outputs[0].match(/VALUE=\w+/g)).toEqual(plain.map(() => 'VALUE=open'));
    expect(outputs[2]).toMatch(/^Exit code 0\nmoved:\nlocal\n/);
    expect(readFileSync(join(workspace, '.env.local'), 'utf8')).toBe('VALUE=hush');
  });

  test('are explained to a model whose git command runs into one', async (context) => {
    needsSandbox(context);
    const workspace = repository({ '.env': 'hush', a: 'one' });
    const script = [
      block('echo two > a; git add -A'),
      block("git diff -- . ':!.env' && git add -A -- . ':!.env'"),
      'Over.',
    ];
    const { outputs } = await runCode('Go', script, { workspace, commits: true, sandbox: 'workspace' });
    expect(outputs[0]).toMatch(/hidden from blocks.*-- \. ':!\.env'/);
    expect(outputs[1]).toMatch(/^Exit code 0\n.*\+two\n$/s);
  });

  test('are shown to a block only where code.readable names the file itself', async (context) => {
    needsSandbox(context);
    const [workspace, shared] = [project({ '.env.test': 'named\n' }), project({ '.env': 'hush\n', a: 'open\n' })];
    const script = [block(`cat .env.test ${shared}/.env ${shared}/a 2>/dev/null`), 'Over.'];
    const readable = [join(workspace, '.env.test'), shared];
    const { outputs } = await runCode('Go', script, { workspace, sandbox: 'workspace', readable });
    expect(outputs).toEqual(['Exit code 1\nnamed\nopen\n']);
  });
});

test("a block's output hides the secrets in code.env, and not its other values", async () => {
  const env = { DB: 'postgres://app:swordfish@db/app', STAGE: 'production' };
  const { outputs } = await runCode('Go', [block('echo $DB $STAGE'), 'Over.'], { env });
  expect(outputs).toEqual(['Exit code 0\npostgres://app:[redacted]@db/app production\n']);
});

test("a child's tool result hides the keys of its parent, its sibling and a sub-agent yet to start", async () => {
  const keys = ['sk-parent-01', 'sk-parent-01-sibling', 'sk-agent-0123', 'sk-own-012345'];
  const server = await serve([{ toolCalls: [{ name: 'show', args: {} }] }, 'Done.']);
  const [parent, sibling, agent, own] = keys.map((apiKey) => ({ ...server.model, apiKey }));
  const { runtime } = await start({ threads: 0 });
  const lead = await runtime.spawn({ model: parent, subAgents: { later: { description: 'Waits', model: agent } } });
  const tools = [tool({ name: 'show', description: 'Shows', execute: () => keys.join(' ') })];
  const child = await lead.spawnChild({ model: own, tools });
  await lead.spawnChild({ model: sibling });
  await child.runResponse('Go');
  expect(server.requests[1].last.content).toBe(keys.map(() => '[redacted]').join(' '));
});

test("the environment's key and headers go to its own server, and to no other that a model or a child names", async () => {
  const [own, other] = [await serve(() => 'Hi.'), await serve(() => 'Hi.')];
  const given = {
    API_KEY: 'env-key',
    ORG_ID: 'env-org',
    PROJECT_ID: 'env-project',
    CUSTOM_HEADERS: 'X-Gate: env-gate',
  };
  for (const [name, value] of Object.entries({ ...given, BASE_URL: own.url })) vi.stubEnv(`OPENAI_${name}`, value);
  const { engine, runtime } = await setUp([], { model: 'local' }, { threads: 0 });
  const model = { name: 'local', baseURL: other.url };
  const others = [
    runtime.spawn({ model }),
    runtime.spawn({ model: { ...model, apiKey: 'own' } }),
    engine.spawnChild({ model }),
  ];
  for (const each of [engine, ...(await Promise.all(others))]) await each.runResponse('Go');
  const heardBy = ({ requests }) =>
    requests.map(({ headers }) =>
      JSON.stringify(headers)
        .match(/env-\w+/g)
        ?.sort(),
    );
  expect(heardBy(own)).toEqual([['env-gate', 'env-key', 'env-org', 'env-project']]);
  expect(heardBy(other)).toEqual([undefined, undefined, undefined]);
});

test("an MCP server's secrets are hidden in results, errors and descriptions, and its other settings are not", async () => {
  const { runtime, call } = await caller();
  const plain = ['/srv/projects/site2024build7', '--project-id', 'a1b2c3d4e5f6a7b8', 'production'];
  const args = [
    ...['postgres://app:hush%40one-1@db/app', '--api-key', 'hush-two', '--password=hush-three'],
    ...['Authorization: Bearer hush-four', 'Server=db;Pwd=hush-five;', 'hush9Zq81xT0pLm42', ...plain],
  ];
  const env = { GIVEN_TOKEN: 'hush"six"', GIVEN_URL: 'https://db/?sig=hush-seven', GIVEN_STAGE: 'production' };
  const tools = await runtime.mcp({
    command: process.execPath,
    args: [resolve('test/mcp/fixtures/echo.js'), ...args],
    env,
  });
  const [text, data, error] = await Promise.all(['text', 'data', 'error'].map((name) => call(tools, name)));
  for (const said of [text.text, data.text, error.text, tools[0].description]) {
    expect(said).not.toContain('hush');
    expect(said).toContain('postgres://app:[redacted]@db/app');
  }
  expect(data.result.settings).toEqual(expect.arrayContaining(plain));
});

test("a new ledger and its folder are the owner's alone", async () => {
  const before = process.umask(0o022);
  onTestFinished(() => void process.umask(before));
  const ledger = join(tempDir(), 'new/runs.db');
  const { engine } = await setUp(['Hi.'], {}, { threads: 0, ledger });
  await engine.runResponse('Go');
  const paths = [join(ledger, '..'), ledger, `${ledger}-wal`, `${ledger}-shm`];
  expect(paths.map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600, 0o600, 0o600]);
});
