// What a URL's TLS modes and hosts mean, against real servers.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createRuntime } from 'rookery';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { desk } from '../agents/support.js';
import { tempDir } from '../support/harness.js';
import { noPostgres, sql, startPostgres } from '../support/postgres.js';

/** Each user but the owner is let in by one rule. */
const HBA = `host all rookery all trust
  hostssl all secure all scram-sha-256
  hostnossl all clear all trust
  hostssl all holder all cert
  hostssl all typist all password`;

/** A port that passes connections on to a server, until it is cut. With no server it hangs up. */
async function doorTo(server?) {
  const sockets = [];
  const door = createServer((socket) => {
    if (door.isCut) return socket.destroy();
    const far = connect(new URL(server.url).port, '127.0.0.1');
    for (const end of [socket, far]) sockets.push(end.setNoDelay().on('error', () => {}));
    socket.pipe(far).pipe(socket);
  });
  door.isCut = !server;
  await once(door.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void door.close());
  const cut = () => {
    door.isCut = true;
    for (const socket of sockets) socket.destroy();
  };
  return { host: `127.0.0.1:${door.address().port}`, cut };
}

describe.skipIf(noPostgres)('a Postgres URL', () => {
  let certificates: string;
  let plain: Awaited<ReturnType<typeof startPostgres>>;
  let secure: typeof plain;
  const hostOf = ({ url }) => new URL(url).host;

  beforeAll(async () => {
    certificates = mkdtempSync(join(tmpdir(), 'rookery-'));
    const request = 'req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -days 2';
    for (const name of ['localhost', 'holder']) {
      const args = `${request} -subj /CN=${name} -keyout ${name}.key -out ${name}.crt`.split(' ');
      execFileSync('openssl', args, { cwd: certificates, stdio: 'pipe' });
    }
    const read = (name) => readFileSync(join(certificates, name));
    const files = {
      'server.crt': read('localhost.crt'),
      'server.key': read('localhost.key'),
      'clients.crt': read('holder.crt'),
      'pg_hba.conf': HBA,
      'postgresql.auto.conf': "ssl = on\nssl_ca_file = 'clients.crt'",
    };
    plain = await startPostgres();
    secure = await startPostgres({ files });
    for (const user of ['secure', 'clear', 'holder', 'typist'])
      await sql(secure.url, `CREATE USER ${user} SUPERUSER PASSWORD 'hunter22'`);
  });
  afterAll(async () => {
    await Promise.all([plain?.stop(), secure?.stop()]);
    rmSync(certificates, { recursive: true });
  });
  beforeEach(() => void vi.stubEnv('HOME', tempDir()));
  afterEach(() => vi.unstubAllEnvs());

  let names = 0;
  /** `tls` or `clear`, as the server sees the runtime's connection, or else the error. */
  async function outcomeOf(url, server = secure) {
    const name = `probe${++names}`;
    try {
      const runtime = await createRuntime({ ledger: `${url}&application_name=${name}`, threads: 0 });
      const find = 'SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = $1';
      const [{ ssl }] = await sql(`${server.url}?sslmode=disable`, find, [name]).finally(() => runtime.close());
      return ssl ? 'tls' : 'clear';
    } catch ({ code, message }) {
      expect(message).not.toContain('hunter22');
      return `${code}: ${message}`;
    }
  }

  /** The certificate is for `localhost`. Files are named without their folder. */
  function secureUrl(login, query) {
    const [user, host = '127.0.0.1'] = login.split('@');
    const params = query.replace(/\w+\.(crt|key)/g, (name) => encodeURIComponent(join(certificates, name)));
    return `postgres://${user}:hunter22@${host}:${new URL(secure.url).port}/postgres?${params}`;
  }

  test.each([
    ['rookery', '', /^tls/],
    ['rookery', 'sslmode=disable', /^clear/],
    ['secure', 'sslmode=disable', /^ledger_denied.*no encryption/],
    ['rookery', 'sslmode=allow', /^clear/],
    ['secure', 'sslmode=allow', /^tls/],
    ['rookery', 'sslmode=prefer', /^tls/],
    ['clear', 'sslmode=prefer', /^clear/],
    ['secure', 'sslmode=require', /^tls/],
    ['clear', 'sslmode=require', /^ledger_denied/],
    ['secure', 'sslmode=require&sslrootcert=localhost.crt', /^tls/],
    ['secure', 'sslmode=require&sslrootcert=holder.crt', /self.signed certificate/],
    ['secure', 'sslmode=require&sslrootcert=absent.crt', /^ledger_unavailable.*ENOENT.*absent\.crt/],
    ['secure', 'sslmode=verify-ca&sslrootcert=localhost.crt', /^tls/],
    ['secure', 'sslmode=verify-ca&sslrootcert=holder.crt', /self.signed certificate/],
    ['secure@localhost', 'sslmode=verify-ca', /self.signed certificate/],
    ['secure@localhost', 'sslmode=verify-full&sslrootcert=localhost.crt', /^tls/],
    ['secure', 'sslmode=verify-full&sslrootcert=localhost.crt', /does not match/],
    ['rookery@localhost', 'sslmode=verify-full', /self.signed certificate/],
    ['rookery@localhost', 'sslmode=verify-full&uselibpqcompat=true', /self.signed certificate/],
    ['rookery@localhost', 'sslrootcert=system', /self.signed certificate/],
    ['rookery', 'sslrootcert=system&sslmode=require', /^invalid_option.*verify-full/],
    ['rookery', 'sslrootcert=localhost.crt', /does not match/],
    ['rookery', 'ssl=true', /self.signed certificate/],
    ['rookery', 'sslmode=no-verify', /^tls/],
    ['rookery', 'sslmode=required', /^invalid_option.*sslmode must be one of/],
    ['holder', 'sslmode=require&sslcert=holder.crt&sslkey=holder.key', /^tls/],
    ['secure', 'sslmode=require&channel_binding=require', /^tls/],
    ['typist', 'sslmode=require&channel_binding=require', /did not offer SCRAM with channel binding/],
    ['rookery', 'sslmode=require&channel_binding=require', /did not offer SCRAM with channel binding/],
  ])('as %s with "%s" gives %s', async (login, query, expected) => {
    expect(await outcomeOf(secureUrl(login, query))).toMatch(expected);
  });

  test('goes without TLS only if its mode allows that', async () => {
    expect(await outcomeOf(`${plain.url}?sslmode=prefer`, plain)).toBe('clear');
    expect(await outcomeOf(`${plain.url}?sslmode=require`, plain)).toMatch(/does not support SSL/);
  });

  test("falls back on libpq's variables and files", async () => {
    vi.stubEnv('PGSSLMODE', 'verify-full');
    expect(await outcomeOf(secureUrl('rookery@localhost', ''))).toMatch(/self.signed certificate/);
    expect(await outcomeOf(secureUrl('rookery', 'sslmode=require'))).toBe('tls');
    cpSync(join(certificates, 'localhost.crt'), join(process.env.HOME, '.postgresql/root.crt'));
    expect(await outcomeOf(secureUrl('rookery@localhost', ''))).toBe('tls');
    vi.stubEnv('PGSSLROOTCERT', join(certificates, 'holder.crt'));
    expect(await outcomeOf(secureUrl('rookery', 'sslmode=require'))).toMatch(/self.signed certificate/);
  });

  test('with several hosts leads to the first that can be written', async () => {
    await sql(plain.url, 'CREATE DATABASE pair');
    await sql(plain.url, 'ALTER DATABASE pair SET default_transaction_read_only = on');
    await sql(secure.url, 'CREATE DATABASE pair');
    const [dead, standby, primary] = [(await doorTo()).host, hostOf(plain), hostOf(secure)];
    const ports = [dead, standby, primary].map((host) => host.split(':')[1]);
    for (const [place, expected] of [
      [`${dead},${standby},${primary}/pair?`, /^tls/],
      [`/pair?host=127.0.0.1,localhost,127.0.0.1&port=${ports}`, /^tls/],
      [`${standby},${primary}/pair?target_session_attrs=any`, /^ledger_unwritable/],
      [`${dead},${standby}/pair?`, /^ledger_unavailable.*; the server does not fit target_session_attrs=read-write/],
      [`${dead},${primary}/pair?target_session_attrs=best`, /^invalid_option.*target_session_attrs must be/],
      [`/pair?host=127.0.0.1,localhost&port=${ports}`, /^invalid_option.*one for each host/],
    ])
      expect(await outcomeOf(`postgres://rookery:hunter22@${place}`), place).toMatch(expected);
  });

  test('serves the queue as it does the ledger: over TLS, and at the next host when one is lost', async () => {
    const doors = [await doorTo(secure), await doorTo(secure)];
    const { pathname } = new URL(await secure.database());
    const ledger = `postgres://secure:hunter22@${doors.map(({ host }) => host)}${pathname}?sslmode=require`;
    const { client } = await desk(ledger);
    const chat = (await client()).conversation('support', 'c1');
    await chat.post('one');
    expect((await chat.result()).text).toBe('echo one');
    doors[0].cut();
    await chat.post('two');
    expect((await chat.result()).text).toBe('echo two');
  });
});
