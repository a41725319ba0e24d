// The README's example, in projects that have installed Rookery as docs/deploying.md says.
import { execFileSync } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { buildSync } from 'esbuild';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { envFor, startProcess } from '../support/cli.js';
import { serve, tempDir } from '../support/harness.js';

/** Installing from git installs the development dependencies and builds. */
const INSTALL = { timeout: 900_000 };
const NODE_24 = resolve(process.env.ROOKERY_SERVERS ?? '.servers', 'node/bin/node');
const sampleIn = (page, language) =>
  new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'ms').exec(readFileSync(page, 'utf8'))[1];
const EXAMPLE = sampleIn('README.md', 'ts');
const PNPM_SETTINGS = sampleIn('docs/deploying.md', 'yaml');

const shared = mkdtempSync(join(tmpdir(), 'rookery-'));
const gitUrl = `git+file://${shared}/rookery`;
let tarball: string;

const env = {
  PATH: [resolve('test/clients/node_modules/.bin'), process.env.PATH].join(delimiter),
  // better-sqlite3's install script looks here before it downloads or compiles, which takes minutes each time.
  npm_config_better_sqlite3_local_prebuilds: shared,
  npm_config_prefer_offline: 'true',
  NEXT_TELEMETRY_DISABLED: '1',
};

beforeAll(() => {
  const cwd = join(shared, 'rookery');
  const exec = (program, ...args) => execFileSync(program, args, { cwd, encoding: 'utf8', stdio: 'pipe' });
  // A copy, so that uncommitted work is tested, and so that packing does not rebuild `dist` under other tests.
  const files = execFileSync('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], {
    encoding: 'utf8',
  });
  for (const file of files.split('\0').filter(existsSync)) cpSync(file, join(cwd, file));
  exec('git', 'init');
  exec('git', 'add', '.');
  exec('git', '-c', 'user.name=Test', '-c', 'user.email=test@example.com', 'commit', '--no-gpg-sign', '-m', 'Test');
  symlinkSync(resolve('node_modules'), join(cwd, 'node_modules'));
  tarball = join(cwd, exec('npm', 'pack').trim().split('\n').at(-1));

  const sqlite = resolve('node_modules/better-sqlite3');
  const { version } = JSON.parse(readFileSync(join(sqlite, 'package.json'), 'utf8'));
  const prebuilt = `better-sqlite3-v${version}-node-v${process.versions.modules}-${process.platform}-${process.arch}.tar.gz`;
  exec('tar', '-czf', join(shared, prebuilt), '-C', sqlite, 'build/Release/better_sqlite3.node');
}, INSTALL.timeout);
afterAll(() => rmSync(shared, { recursive: true }), INSTALL.timeout);

function project(cwd = tempDir()) {
  const write = (name, text) => {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), text);
  };
  write('package.json', '{ "type": "module" }');
  write('main.js', EXAMPLE);
  const attempt = (...argv) => startProcess(argv, { cwd, env }).exited;
  async function run(...argv) {
    const { code, stdout, stderr } = await attempt(...argv);
    expect(code, stdout + stderr).toBe(0);
  }
  return { cwd, write, attempt, run };
}

/** Runs a program on a new ledger. */
async function runExample(file, node = process.execPath) {
  const model = await serve(({ prompt, round, messages }) =>
    round === 0
      ? { toolCalls: [{ name: 'lookup', args: { team: prompt.split(' ').at(-1) } }] }
      : messages.at(-1).content,
  );
  return startProcess([node, file], { env: envFor(model) }).exited;
}

async function expectToWork(file, node?) {
  const { code, stdout, stderr } = await runExample(file, node);
  expect([code, stderr]).toEqual([0, '']);
  expect(stdout).toMatch(/^completed [\d.]+ .*billing-1: refunds.*\ncompleted [\d.]+ .*shipping-1: refunds/m);
}

/** The program must fail with this code. Returns the message. */
async function failureOf(file, errorCode) {
  const { code, stderr } = await runExample(file);
  expect([code, stderr]).toEqual([1, expect.stringContaining(`code: '${errorCode}'`)]);
  return /^\W*RookeryError.*/m.exec(stderr)[0];
}

/** What a message quotes in its advice for one package manager. */
function adviceFor(manager, message) {
  const advice = new RegExp(`ith ${manager}, ([^;]*)`).exec(message)[1];
  const quoted = [...advice.matchAll(/`(.*?)`/g)].map(([, text]) => text);
  return { command: quoted.pop().split(' '), settings: quoted.join('\n') };
}

describe('from a tarball under npm', INSTALL, () => {
  const app = project(join(shared, 'app'));
  const main = join(app.cwd, 'main.js');
  beforeAll(() => {
    execFileSync('npm', ['install', tarball], { cwd: app.cwd, env: { ...process.env, ...env }, stdio: 'pipe' });
  }, INSTALL.timeout);

  function bundle(format, options = {}) {
    // CommonJS has no `await` outside a function.
    const [, imports, rest] = /^(import .*?\n)(.*)/s.exec(EXAMPLE);
    const contents = format === 'cjs' ? `${imports}(async () => {${rest}})();` : EXAMPLE;
    const outfile = join(app.cwd, 'out', `main.${format === 'cjs' ? 'cjs' : 'mjs'}`);
    const stdin = { contents, resolveDir: app.cwd };
    buildSync({ stdin, outfile, format, bundle: true, platform: 'node', logLevel: 'error', ...options });
    return outfile;
  }

  test('the example runs, and so does the command line', async () => {
    await expectToWork(main);
    await app.run(join(app.cwd, 'node_modules/.bin/rookery'), '--version');
  });

  describe.each(['esm', 'cjs'])('bundled by esbuild as %s', (format) => {
    test('it runs as it is, minified, and with Rookery external', async () => {
      for (const options of [{}, { minify: true }, { external: ['rookery'] }])
        await expectToWork(bundle(format, options));
    });

    test('it says what to do where Rookery is not installed', async () => {
      const alone = join(tempDir(), `main.${format === 'cjs' ? 'cjs' : 'mjs'}`);
      cpSync(bundle(format), alone);
      expect(await failureOf(alone, 'bundled')).toContain('installed beside the bundle');
    });

    test('it says what to do if all of Rookery has been taken in', async () => {
      // Such a build also needs the optional peers.
      const whole = bundle(format, { conditions: [], nodePaths: [resolve('node_modules')] });
      expect(await failureOf(whole, 'bundled')).toContain('--external:rookery');
    });
  });

  test("it runs from what Next.js copies for output: 'standalone'", async () => {
    const { version } = JSON.parse(readFileSync('test/clients/node_modules/next/package.json', 'utf8'));
    await app.run('npm', 'install', `next@${version}`, 'react', 'react-dom');
    app.write('next.config.js', "export default { output: 'standalone', serverExternalPackages: ['rookery'] };");
    app.write('app/route.js', "export const POST = () => import('../main.js').then(() => new Response());");
    await app.run(join(app.cwd, 'node_modules/.bin/next'), 'build');
    // Away from the project, whose packages would make up for any that were left out.
    const copy = tempDir();
    cpSync(join(app.cwd, '.next/standalone'), copy, { recursive: true, verbatimSymlinks: true });
    writeFileSync(join(copy, 'example.mjs'), EXAMPLE);
    await expectToWork(join(copy, 'example.mjs'));
    expect(readdirSync(join(copy, 'node_modules'))).toEqual(expect.arrayContaining(['croner', 'pino', 'piscina']));
  });

  test('without the addon, the error has the command that builds it', async () => {
    await app.run('npm', 'install', '--ignore-scripts', 'better-sqlite3@12');
    rmSync(join(app.cwd, 'node_modules/better-sqlite3/build'), { recursive: true, force: true });
    await app.run(...adviceFor('npm', await failureOf(main, 'missing_dependency')).command);
    await expectToWork(main);
  });
});

test('from a git URL under npm, the example runs', INSTALL, async () => {
  const app = project();
  await app.run('npm', 'install', gitUrl);
  await expectToWork(join(app.cwd, 'main.js'));
});

test('from a tarball under pnpm, each error says what to allow, and then the example runs', INSTALL, async () => {
  const app = project();
  const main = join(app.cwd, 'main.js');
  const { stdout, stderr } = await app.attempt('pnpm', 'add', tarball);
  expect(stdout + stderr).toContain('approve-builds');
  await expectToWork(main, NODE_24);

  if (Number(process.versions.napi) < 10) {
    const message = await failureOf(main, 'missing_dependency');
    expect(message).toMatch(/better-sqlite3 13\S+ cannot run on Node/);
    const doctor = await app.attempt(join(app.cwd, 'node_modules/.bin/rookery'), 'doctor');
    expect(doctor.stdout).toContain('cannot run on Node');
    const { settings, command } = adviceFor('pnpm', message);
    app.write('pnpm-workspace.yaml', settings);
    await app.run(...command);
    await expectToWork(main);
  }

  const unbuilt = project();
  // Otherwise pnpm may reuse the addon that it built for another project.
  const version12 = 'overrides: { better-sqlite3: ^12 }\nsideEffectsCache: false\n';
  unbuilt.write('pnpm-workspace.yaml', version12);
  await unbuilt.attempt('pnpm', 'add', tarball);
  const { settings, command } = adviceFor('pnpm', await failureOf(join(unbuilt.cwd, 'main.js'), 'missing_dependency'));
  unbuilt.write('pnpm-workspace.yaml', version12 + settings);
  await unbuilt.run(...command);
  await expectToWork(join(unbuilt.cwd, 'main.js'));
});

test("from a git URL under pnpm, the example runs with the manual's settings", INSTALL, async () => {
  const app = project();
  const refused = await app.attempt('pnpm', 'add', gitUrl);
  expect([refused.code, refused.stdout + refused.stderr]).toEqual([1, expect.stringContaining('allowBuilds')]);
  app.write('pnpm-workspace.yaml', PNPM_SETTINGS.replace('git+https://example.com/rookery.git', gitUrl));
  await app.run('pnpm', 'add', gitUrl);
  await expectToWork(join(app.cwd, 'main.js'));
});
