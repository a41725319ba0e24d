// A throwaway PgBouncer on loopback, in front of a test's PostgreSQL server.
import { chownSync, existsSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { startProcess } from './cli.js';
import { tempDir } from './harness.js';
import { freePort, noPostgres, serverUser } from './postgres.js';

const program = ['/usr/sbin', ...(process.env.PATH ?? '').split(delimiter)]
  .map((dir) => join(dir, 'pgbouncer'))
  .find(existsSync);

const MISSING = 'PgBouncer is not installed: there is no pgbouncer in /usr/sbin or on PATH';

/** Why the tests that need it are skipped, if they are. Under CI=true they never are: `startPgBouncer` fails. */
export const noPgBouncer = noPostgres ?? (program || process.env.CI === 'true' ? undefined : MISSING);
if (noPgBouncer) console.warn(`Skipping the PgBouncer tests. ${noPgBouncer}.`);

/** Resolves with the URL of the same database through the pooler, which ends with the test. */
export async function startPgBouncer(direct, settings) {
  if (!program) throw new Error(MISSING);
  const url = new URL(direct);
  const [cwd, port, user] = [tempDir(), await freePort(), serverUser()];
  const lines = Object.entries({
    listen_addr: '127.0.0.1',
    listen_port: port,
    unix_socket_dir: '',
    auth_type: 'md5',
    auth_file: join(cwd, 'users'),
    ...settings,
  }).map(([name, value]) => `${name} = ${value}`);
  const database = `${url.pathname.slice(1)} = host=${url.hostname} port=${url.port}`;
  writeFileSync(join(cwd, 'pgbouncer.ini'), ['[databases]', database, '[pgbouncer]', ...lines, ''].join('\n'));
  writeFileSync(join(cwd, 'users'), `"${url.username}" "${url.password}"\n`);
  if (user) chownSync(cwd, user.uid, user.gid);
  await startProcess([program, ...(user ? ['-u', user.name] : []), 'pgbouncer.ini'], { cwd }).until(/process up/);
  url.port = String(port);
  return url.href;
}
