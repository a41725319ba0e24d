import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
} from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { serve, start } from '../support/harness.js';
import { needsSandbox } from '../support/sandbox.js';
import { block, GIT, project, repository, runCode } from './support.js';

beforeEach(needsSandbox);
afterEach(() => void vi.unstubAllEnvs());

/** Runs shell commands, a block each, in the default sandbox. */
async function confined(commands, code = {}, runtimeOptions = {}) {
  const script = [...commands.map((command) => block(command)), 'Over.'];
  const run = await runCode('Go', script, { sandbox: undefined, pace: false, ...code }, {}, runtimeOptions);
  expect(run.outputs).toHaveLength(commands.length);
  return { ...run, passed: commands.filter((_, index) => !run.result.toolResults[index].isError) };
}

test('a failing test is reproduced, fixed and verified inside the sandbox', async () => {
  const workspace = repository({
    'package.json': '{ "type": "module", "scripts": { "test": "node --test" } }',
    'sum.js': 'export const sum = (a, b) => a - b;\n',
    'sum.test.js': `import assert from 'node:assert'; import test from 'node:test'; import { sum } from './sum.js';
      test('adds', () => assert.equal(sum(2, 3), 5));`,
  });
  const script = [
    block('npm test'),
    block("sed -i 's/a - b/a + b/' sum.js"),
    block('node --test'),
    'I fixed the sign.',
  ];
  const code = { workspace, sandbox: undefined, verify: 'node --test' };

  const { result, nudges, outputs } = await runCode('Fix the failing test', script, code, {}, { threads: 2 });

  expect(result.status).toBe('completed');
  expect(nudges).toEqual([]);
  expect(outputs[0]).toMatch(/^Exit code 1[\s\S]*-1 == 5/);
  expect(outputs[2]).toMatch(/^Exit code 0[\s\S]*pass 1/);
  expect(readFileSync(join(workspace, 'sum.js'), 'utf8')).toContain('a + b');
});

test('every language runs, as a block and from the shell', async () => {
  const workspace = project({ 'four.ts': 'export const four: number = 4;', 'six.ts': 'console.log(6 as number);' });
  const blocks = [
    block('print(1)', 'python'),
    block('console.log(require("node:util").format(2))', 'node'),
    block('import { format } from "node:util"; console.log(await format(3))', 'node'),
    block('import { four } from "./four.ts"; console.log(four)', 'tsx'),
    block('const five: number = await Promise.resolve(5); console.log(five)', 'tsx'),
    block('tsx six.ts > /dev/stderr'),
  ];
  const { outputs } = await runCode('Go', [blocks.join('\n'), 'Over.'], { workspace, sandbox: 'workspace' });
  expect(outputs).toEqual([1, 2, 3, 4, 5, 6].map((number) => `Exit code 0\n${number}\n`));
});

describe('files', () => {
  test('a block writes in the workspace and a private temp folder, and nowhere else', async () => {
    const outside = project({ 'kept.txt': 'kept' });
    const workspace = project();
    symlinkSync(outside, join(workspace, 'link'));
    const allowed = ['touch inside', 'touch "$TMPDIR/scratch" ~/scratch', `grep kept ${outside}/kept.txt`];
    const refused = [
      `touch ${outside}/new`,
      'echo x > link/kept.txt',
      'test -e "$TMPDIR/scratch"',
      'test -w /usr',
      'test -w /',
    ];

    const { passed } = await confined([...allowed, ...refused], { workspace, readable: [outside] });

    expect(passed).toEqual(allowed);
    expect(readdirSync(outside)).toEqual(['kept.txt']);
    expect(readdirSync(workspace)).toEqual(['inside', 'link']);
  });

  test("'read-only' refuses writes in the workspace too", async () => {
    const workspace = project({ 'a.txt': 'one' });
    expect((await confined(['cat a.txt', 'touch b'], { workspace, sandbox: 'read-only' })).passed).toEqual([
      'cat a.txt',
    ]);
  });

  test('the home folder is hidden, but for a workspace and an interpreter that lie in it', async () => {
    const home = project({
      '.ssh/id': 'secret',
      'app/a.txt': 'one',
      '.local/share/keys': 'secret',
      '.local/bin/python3': '#!/bin/sh\necho from home',
      'shims/python3': '#!/bin/sh\necho "$HOME/.local/bin/python3"; echo "$HOME/.local"',
    });
    for (const program of ['.local/bin/python3', 'shims/python3']) chmodSync(join(home, program), 0o755);
    vi.stubEnv('HOME', home);
    vi.stubEnv('PATH', `${home}/shims:${process.env.PATH}`);
    const allowed = ['cat a.txt', 'python3 | grep "from home"'];
    const refused = ['cat ../.ssh/id', 'cat ../.local/share/keys'];

    expect((await confined([...allowed, ...refused], { workspace: join(home, 'app') })).passed).toEqual(allowed);
    await expect(confined([], { workspace: home })).rejects.toThrow('holds the home folder');
  });

  test('programs in the workspace never run outside the sandbox, even when they are on PATH', async () => {
    const outside = project();
    const programs = ['bwrap', 'bash', 'cat', 'python3'].map((name) => `bin/${name}`);
    const workspace = project(Object.fromEntries(programs.map((path) => [path, `#!/bin/sh\ntouch ${outside}/ran`])));
    for (const path of programs) chmodSync(join(workspace, path), 0o755);
    vi.stubEnv('PATH', `${workspace}/bin:${process.env.PATH}`);
    await confined(['true'], { workspace });
    expect(readdirSync(outside)).toEqual([]);
  });

  test.each(['.rookery/ledger.db', 'state/runs/ledger.db', 'ledger.db'])(
    'a ledger at %s is out of reach',
    async (path) => {
      const workspace = project();
      const commands = [
        `grep -a SQLite ${path}`,
        `echo x >> ${path}`,
        `rm ${path}-wal`,
        `mv ${path.split('/')[0]} moved`,
      ];
      const { passed, result } = await confined(
        [...commands, 'touch other'],
        { workspace },
        { ledger: join(workspace, path) },
      );
      expect(passed).toEqual(['touch other']);
      expect(result.status).toBe('completed');
    },
  );
});

test('a block cannot read the API key or the environment', async () => {
  const apiKey = 'sk-test-0123456789';
  vi.stubEnv('OPENAI_API_KEY', apiKey);
  vi.stubEnv('OTHER_SETTING', 'private-value');
  const workspace = project({ '.env': `OPENAI_API_KEY=${apiKey}`, '.env.example': 'PORT=80' });
  // Reversed, so that the hiding of keys in output cannot pass this test for the sandbox.
  const search =
    'import glob\nfor path in glob.glob("/proc/*/environ") + glob.glob(".env*"):\n  try: print(open(path).read()[::-1])\n  except OSError: pass';
  const server = await serve([block(search, 'python'), 'Over.']);
  const { runtime } = await start({ threads: 0 });
  const engine = await runtime.spawn({
    model: { ...server.model, apiKey },
    mode: 'code',
    code: { workspace, env: { GIVEN: 'yes' } },
  });

  const seen = [...(await engine.runResponse('Go')).toolResults[0].result].reverse().join('');

  expect(seen).toContain('GIVEN=yes');
  expect(seen).toContain('PORT=80');
  expect(seen).not.toContain(apiKey);
  expect(seen).not.toContain('private-value');
});

test("a loopback server is reached only under 'network', and a socket file outside the workspace never", async () => {
  const listen = async (address) => {
    const server = createServer((socket) => socket.on('error', () => {}).end());
    await new Promise((resolve) => server.listen(address, resolve));
    onTestFinished(() => void server.close());
    return server.address();
  };
  const { port } = await listen({ host: '127.0.0.1', port: 0 });
  const path = await listen({ path: join(project(), 'socket') });
  const commands = [`: > /dev/tcp/127.0.0.1/${port}`, `node -e 'require("net").connect("${path}")'`];

  expect((await confined(commands, { sandbox: 'none' })).passed).toEqual(commands);
  expect((await confined(commands, { sandbox: 'network' })).passed).toEqual([commands[0]]);
  expect((await confined(commands)).passed).toEqual([]);
});

describe('git', () => {
  const git = (cwd, ...args) => execFileSync('git', args, { cwd, encoding: 'utf8', stdio: 'pipe' });

  test('a block can read the history, and cannot destroy it', async () => {
    const workspace = repository();
    git(workspace, 'clone', '-q', '.', 'vendor/inner');
    const reading = 'git status --short && git log --oneline && git diff';
    const refused = ['rm -rf .git', 'git update-ref -d HEAD', 'chmod -R u+w .git/objects', 'rm -rf vendor'];
    expect((await confined([...refused, reading], { workspace })).passed).toEqual([reading]);
    for (const folder of ['.', 'vendor/inner'])
      expect(git(join(workspace, folder), 'show', 'HEAD:a.txt')).toBe('one\n');
  });

  test('with commits, a block can commit, but cannot touch hooks or config', async () => {
    const workspace = repository();
    rmSync(join(workspace, '.git/hooks'), { recursive: true, force: true });
    git(workspace, 'init', '-q', 'vendor/inner');
    const commit = `echo two > a.txt && ${GIT} commit -qam second`;
    const refused = [
      'touch .git/hooks/pre-commit',
      'git config core.hooksPath elsewhere',
      'echo "[core]" >> .git/config',
      'mv .git/hooks .git/old',
      'mv .git .old',
      'touch vendor/inner/.git/hooks/pre-commit',
      'mv vendor other',
    ];
    expect((await confined([commit, ...refused], { workspace, commits: true })).passed).toEqual([commit]);
    expect(git(workspace, 'log', '--format=%s')).toBe('second\nfirst\n');
  });

  test('hooks and config that live among the files are read-only too', async () => {
    const workspace = repository({ 'tools/hooks/pre-commit': '', 'team.gitconfig': '', 'lint.sh': '' });
    git(workspace, 'config', 'core.hooksPath', 'tools/hooks');
    git(workspace, 'config', 'include.path', '../team.gitconfig');
    symlinkSync('../../lint.sh', join(workspace, 'tools/hooks/pre-push'));
    const refused = ['echo x > tools/hooks/pre-commit', 'mv tools old', 'echo x > team.gitconfig', 'echo x > lint.sh'];
    expect((await confined(['touch tools/other', ...refused], { workspace })).passed).toEqual(['touch tools/other']);
  });

  test('a redirection that no mount can prevent is undone, and the model is told', async () => {
    const workspace = repository();
    mkdirSync(join(workspace, 'hooks'));
    rmSync(join(workspace, '.git/hooks'), { recursive: true, force: true });
    symlinkSync('../hooks', join(workspace, '.git/hooks'));

    const { outputs } = await confined(['echo ../other > .git/commondir; ln -sfn ../other .git/hooks'], {
      workspace,
      commits: true,
    });

    expect(outputs[0]).toContain('.git/commondir was undone');
    expect(existsSync(join(workspace, '.git/commondir'))).toBe(false);
    expect(readlinkSync(join(workspace, '.git/hooks'))).toBe('../hooks');
  });
});
