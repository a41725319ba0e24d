// A throwaway PostgreSQL server on loopback.
import { execFile, execFileSync } from 'node:child_process';
import { chownSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';

const DEBIAN = '/usr/lib/postgresql';
const PASSWORD = 'throwaway-secret';

const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => Number(b) - Number(a)) : [];
const bin = [
  ...versions.map((version) => join(DEBIAN, version, 'bin')),
  ...(process.env.PATH ?? '').split(delimiter),
].find((dir) => existsSync(join(dir, 'initdb')) && existsSync(join(dir, 'pg_ctl')));

const MISSING = 'PostgreSQL is not installed: there is no initdb in /usr/lib/postgresql or on PATH';

/** Why the tests that need a server are skipped, if they are. Under CI=true they never are: `startPostgres` fails. */
export const noPostgres = bin || process.env.CI === 'true' ? undefined : MISSING;
if (noPostgres) console.warn(`Skipping the Postgres tests. ${noPostgres}.`);

/** Postgres refuses to run as root. */
export function serverUser() {
  if (process.getuid?.() !== 0) return undefined;
  const idsOf = (name) => {
    const id = (flag) => Number(execFileSync('id', [flag, name], { stdio: 'pipe' }));
    return { name, uid: id('-u'), gid: id('-g') };
  };
  try {
    return idsOf('postgres');
  } catch {
    return idsOf('nobody');
  }
}

/** Below the ports that the system hands out, so that no other test is given it while the server starts or restarts. */
export function freePort(port = 10_000 + (process.pid % 20_000)) {
  return new Promise((resolve) => {
    // Far away, since the next port is where the next process begins to look.
    const server = createServer().on('error', () => resolve(freePort(10_000 + ((port + 7919) % 20_000))));
    server.listen(port, '127.0.0.1', () => server.close(() => resolve(port)));
  });
}

/** Runs one statement on a connection of its own. */
export async function sql(url, text, values?) {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

/**
 * `durable` has the server sync its writes, as a benchmark needs. Without it, only a crash of the machine loses any.
 * `files` are put in its data folder, by name.
 */
export async function startPostgres({ durable = false, files = {} } = {}) {
  if (!bin) throw new Error(MISSING);
  const dir = mkdtempSync(join(tmpdir(), 'rookery-pg-'));
  const user = serverUser();
  if (user) chownSync(dir, user.uid, user.gid);
  const [data, log] = [join(dir, 'data'), join(dir, 'log')];
  const run = (program, ...args) =>
    promisify(execFile)(join(bin, program), ['-D', data, ...args], { ...user, cwd: dir });
  const port = await freePort();
  const settings = `-p ${port} -h 127.0.0.1 -c unix_socket_directories= -c fsync=${durable ? 'on' : 'off'}`;
  const control = (...args) =>
    run('pg_ctl', '-w', '-l', log, '-o', settings, ...args).catch((cause) => {
      throw new Error(`pg_ctl ${args.join(' ')} failed:\n${readFileSync(log, 'utf8')}`, { cause });
    });
  const urlOf = (database) => `postgres://rookery:${PASSWORD}@127.0.0.1:${port}/${database}`;

  await run('initdb', '-U', 'rookery', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync');
  for (const [name, content] of Object.entries(files)) {
    writeFileSync(join(data, name), content, { mode: 0o600 });
    if (user) chownSync(join(data, name), user.uid, user.gid);
  }
  await control('start');
  let databases = 0;

  return {
    url: urlOf('postgres'),
    /** The URL of a new, empty database. `options` are those of CREATE DATABASE. */
    async database(options = '') {
      const name = `test_${++databases}`;
      await sql(urlOf('postgres'), `CREATE DATABASE ${name} ${options}`);
      return urlOf(name);
    },
    /** `immediate` is a crash: the server recovers from its log. */
    async restart(mode = 'fast') {
      await control('-m', mode, 'restart');
    },
    async stop() {
      await control('-m', 'immediate', 'stop');
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
