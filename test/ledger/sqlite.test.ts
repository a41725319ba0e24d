import { spawnSync } from 'node:child_process';
import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { gunzipSync } from 'node:zlib';
import Database from 'better-sqlite3';
import { describe, expect, onTestFinished, test } from 'vitest';
import { MIGRATIONS, migrate } from '../../src/ledger/schema.js';
import { openSqlite } from '../../src/ledger/sqlite.js';
import { tempDir } from '../support/harness.js';
import { readWhole } from './fixtures/read.js';
import { codeOf, done, holding, open, own, said, usage, usePeers, working } from './support.js';

const startPeer = usePeers();
const file = () => join(tempDir(), 'ledger.db');
const SANDBOX = ['bwrap', '--die-with-parent', '--dev-bind', '/', '/'];
const NO_SANDBOX = 'needs bubblewrap 0.7 or later, and leave to make namespaces';

function canRun([command, ...args]) {
  return spawnSync(command, [...args, 'true']).status === 0;
}

function edit(path, statement) {
  new Database(path).exec(statement).close();
}

test('a commit reaches the disk itself on macOS too', async () => {
  const store = await openSqlite(file(), true);
  onTestFinished(() => store.close());
  const read = (query) => query('PRAGMA fullfsync', []);
  expect(await store.transaction(read, { readOnly: true })).toEqual([{ fullfsync: 1 }]);
});

describe('in a git repository', () => {
  async function untrackedAfterOpening(path, existing = {}) {
    const cwd = tempDir();
    const git = (...args) => spawnSync('git', args, { cwd, encoding: 'utf8' }).stdout;
    git('init');
    for (const [name, text] of Object.entries(existing)) {
      mkdirSync(dirname(join(cwd, name)), { recursive: true });
      writeFileSync(join(cwd, name), text);
    }
    await (await open(join(cwd, path))).close();
    return git('ls-files', '--others', '--exclude-per-directory=.gitignore').split('\n').filter(Boolean);
  }

  test.each([
    ['.rookery/ledger.db', {}],
    ['app/.rookery/nightly/runs.db', {}],
    ['.rookery/ledger.db', { '.rookery/ledger.db': '' }],
  ])('%s is ignored, given %j', async (path, existing) => {
    expect(await untrackedAfterOpening(path, existing)).toEqual([]);
  });

  test("a folder or a .gitignore of the user's is left as it is", async () => {
    expect(await untrackedAfterOpening('data/ledger.db')).toEqual(['data/ledger.db']);
    const kept = await untrackedAfterOpening('.rookery/ledger.db', { '.rookery/.gitignore': '' });
    expect(kept).toEqual(['.rookery/.gitignore', '.rookery/ledger.db']);
  });
});

describe('size', () => {
  async function sizeAfter(rounds, path = file()) {
    const ledger = await open(path);
    await working(ledger, 'run-0123456789ab');
    const task = await working(ledger, 'run-0123456789ab/a-researcher-with-a-longish-name-17');
    const calls = [];
    for (let n = 1; n < 2 * rounds; n += 2) {
      const callId = `call_${String(n).padStart(24, '0')}`;
      const toolCalls = [{ id: callId, name: 'lookup', arguments: '{"id":"T-1234"}' }];
      const reply = { role: 'assistant', content: 'word '.repeat(20), toolCalls };
      const result = { role: 'tool', callId, name: 'lookup', content: 'x'.repeat(2048) };
      calls.push(
        ledger.call('begin', holding(task, n, 1000)),
        ledger.call('finish', { ...task, step: done(n, { message: reply, usage: usage(900, 0.00123) }) }),
        ledger.call('begin', { ...task, step: done(n + 1, { kind: 'tool', status: 'begun' }) }),
        ledger.call('finish', { ...task, step: done(n + 1, { kind: 'tool', message: result, data: { callId } }) }),
        ledger.call('append', { ...task, conversation: task.nodeId, steps: [n, n + 1] }),
      );
    }
    await Promise.all(calls);
    await ledger.close();
    expect(readdirSync(join(path, '..'))).toEqual(['ledger.db']);
    return statSync(path).size;
  }

  test('200 rounds with 2 KB results take under 1 MiB, and 2,000 under 11 times as much', async () => {
    const small = await sizeAfter(200);
    expect(small).toBeLessThan(2 ** 20);
    expect(await sizeAfter(2000)).toBeLessThan(11 * small);
  });

  test('pruning gives the space back', async () => {
    const path = file();
    const before = await sizeAfter(200, path);
    const ledger = await open(path);
    await ledger.call('prune', { olderThanMs: 0, force: true });
    await ledger.close();
    expect(statSync(path).size).toBeLessThan(before - 200 * 2048);
  });
});

describe('a file that cannot be used', () => {
  const newer = async (path) => {
    await (await open(path)).close();
    edit(path, 'UPDATE rookery_format SET version = 99');
  };

  test.each([
    ['some text', 'ledger_invalid', (path) => writeFileSync(path, 'notes\n'.repeat(500))],
    ['a single byte', 'ledger_invalid', (path) => writeFileSync(path, 'x')],
    ["another program's database", 'ledger_invalid', (path) => edit(path, 'CREATE TABLE users (name TEXT)')],
    ['a ledger of a newer version', 'ledger_too_new', newer],
  ])('%s is refused with %s and left as it was', async (_, code, make) => {
    const path = file();
    await make(path);
    const before = readFileSync(path);
    await expect(startPeer().ask('open', path)).rejects.toMatchObject({ code, message: expect.stringContaining(path) });
    expect(readFileSync(path).equals(before)).toBe(true);
    expect(readdirSync(join(path, '..'))).toEqual(['ledger.db']);
  });

  test('a folder, a path through a file, and a ledger cut short each say what is wrong', async () => {
    const path = file();
    await expect(open(join(path, '..'))).rejects.toThrow('is a folder');
    await (await open(path)).close();
    expect(await codeOf(open(join(path, 'below.db')))).toBe('ledger_unwritable');
    writeFileSync(path, readFileSync(path).subarray(0, 20_000));
    expect(await codeOf(open(path))).toBe('ledger_corrupt');
  });

  test.skipIf(process.platform === 'win32')('a read-only folder is refused, and the ledger in it is kept', async () => {
    const dir = tempDir();
    const path = join(dir, 'ledger.db');
    const first = await open(path);
    await working(first, 'r');
    await first.close();
    chmodSync(dir, 0o555);
    onTestFinished(() => chmodSync(dir, 0o755));
    const peer = startPeer();
    await peer.ask('dropRoot');
    for (const name of ['ledger.db', 'new.db', 'below/new.db']) {
      expect(await codeOf(peer.ask('open', join(dir, name), { thread: false }))).toBe('ledger_unwritable');
    }
    chmodSync(dir, 0o755);
    expect(await (await open(path)).call('runs', {})).toMatchObject([{ id: 'r' }]);
  });

  test('a full disk refuses the write, keeps all before it, and takes it once there is room', async ({ skip }) => {
    const dir = tempDir();
    const smallDisk = [...SANDBOX, '--size', String(2 ** 21), '--tmpfs', dir];
    skip(!canRun(smallDisk), NO_SANDBOX);
    const peer = startPeer(smallDisk);
    await peer.ask('write', join(dir, 'ballast'), 2 ** 20);
    await peer.ask('open', join(dir, 'ledger.db'));
    const task = await working(peer, 'r');
    const write = (n) =>
      codeOf(peer.call('finish', { ...task, step: said(n, 'x'.repeat(50_000), { usage: usage(1) }) }));
    let n = 1;
    while ((await write(n)) === 'no error') n++;
    expect(n).toBeGreaterThan(1);
    expect(await write(n)).toBe('ledger_full');
    await peer.ask('close');

    await peer.ask('remove', join(dir, 'ballast'));
    await peer.ask('open', join(dir, 'ledger.db'));
    expect(await write(n)).toBe('no error');
    expect((await peer.call('steps', task)).steps).toHaveLength(n);
    expect((await peer.call('node', { id: 'r' })).spent).toEqual(usage(n));
  });
});

describe('other processes', () => {
  test("a write waits for another's lock, and a read does not", async () => {
    const path = file();
    const [ledger, reader] = [await open(path), await open(path)];
    const other = new Database(path).exec('BEGIN IMMEDIATE');
    const write = working(ledger, 'r');
    expect(await reader.call('runs', {})).toEqual([]);
    other.exec('COMMIT').close();
    await write;
    expect(await reader.call('runs', {})).toHaveLength(1);
  });

  describe.runIf(process.platform === 'linux')('on Linux', () => {
    test("a new process with the owner's pid is not taken for the owner", async () => {
      const path = file();
      await own(await open(path), 'r');
      const ledger = await open(path);
      expect(await codeOf(own(ledger, 'r'))).toBe('run_owned');
      edit(path, "UPDATE rookery_owners SET process = json_set(process, '$.started', '1')");
      expect(await codeOf(own(ledger, 'r'))).toBe('no error');
    });

    test('an owner that has died but has not been reaped is dead', async () => {
      const path = file();
      // The shell becomes a parent that never waits for its child.
      const peer = startPeer(['sh', '-c', 'exec 3<&0; "$0" "$1" <&3 & exec sleep 600']);
      const pid = await peer.ask('open', path, { leaseMs: 3_600_000 });
      await peer.ask('claim', 'r');
      process.kill(pid, 'SIGKILL');
      await expect.poll(() => readFileSync(`/proc/${pid}/stat`, 'utf8'), { timeout: 30_000 }).toContain(') Z');
      const ledger = await open(path);
      expect(await codeOf(own(ledger, 'r'))).toBe('no error');
    });

    test('an owner in another pid namespace is not taken for dead', async ({ skip }) => {
      const container = [...SANDBOX, '--unshare-pid', '--proc', '/proc'];
      skip(!canRun(container), NO_SANDBOX);
      const path = file();
      await own(await open(path), 'r');
      const peer = startPeer(container);
      await peer.ask('open', path);
      expect(await codeOf(peer.ask('claim', 'r'))).toBe('run_owned');
    });
  });
});

test('a file: URL names a file, whose folders are made', async () => {
  const path = join(tempDir(), 'a b', 'c', 'ledger.db');
  expect((await open(pathToFileURL(path).href)).path).toBe(path);
  expect(statSync(path).isFile()).toBe(true);
});

const VERSIONS = MIGRATIONS.map((_, index) => index + 1);

function fixture(version) {
  const read = (ending) => readFileSync(new URL(`fixtures/v${version}.${ending}`, import.meta.url));
  const path = file();
  writeFileSync(path, gunzipSync(read('db.gz')));
  return { path, whole: JSON.parse(read('json').toString()) };
}

function select(path, sql) {
  const db = new Database(path);
  const rows = db.prepare(sql).all();
  db.close();
  return rows;
}

describe('migrations', () => {
  const addNotes = () => [
    'CREATE TABLE rookery_notes (id TEXT)',
    'INSERT INTO rookery_notes SELECT id FROM rookery_nodes',
  ];
  const tablesOf = (path) => select(path, 'SELECT sql FROM sqlite_master ORDER BY name');
  const versionOf = (path) => select(path, 'SELECT version FROM rookery_format')[0].version;

  async function upgrade(path, ...later) {
    const store = await openSqlite(path, false);
    try {
      await migrate(store, path, false, { migrations: [...MIGRATIONS, ...later] });
    } finally {
      await store.close();
    }
  }

  test.each(VERSIONS)('a ledger of version %i ends up with the tables of a new one', async (version) => {
    const [old, fresh] = [fixture(version).path, file()];
    for (const path of [old, fresh]) await (await open(path)).close();
    expect(tablesOf(old)).toEqual(tablesOf(fresh));
  });

  test('a later format is applied once, to the rows that are there', async () => {
    const { path } = fixture(1);
    await upgrade(path, addNotes);
    await upgrade(path, addNotes);
    expect(versionOf(path)).toBe(MIGRATIONS.length + 1);
    expect(select(path, 'SELECT id FROM rookery_notes')).toHaveLength(5);
  });

  test('one that fails halfway leaves the ledger as it was', async () => {
    const { path, whole } = fixture(1);
    const before = tablesOf(path);
    const broken = () => ['DELETE FROM rookery_steps', 'DROP TABLE missing'];
    await expect(upgrade(path, addNotes, broken)).rejects.toThrow('no such table');
    expect([versionOf(path), tablesOf(path)]).toEqual([1, before]);
    expect(await readWhole(await open(path))).toMatchObject(whole);
  });
});

test.each(VERSIONS)('a ledger of version %i reads whole, and its interrupted run can be taken up', async (version) => {
  const { path, whole } = fixture(version);
  const ledger = await open(path, { create: false });
  expect(await readWhole(ledger)).toMatchObject(whole);

  expect((await ledger.call('summary', { conversation: 'lead' })).message.content).toBe('So far');

  const { fence } = await own(ledger, 'lead');
  const task = { nodeId: 'lead', taskId: 'task' };
  await ledger.call('finish', { ...task, step: said(5, 'Done') }, fence);
  await ledger.call('append', { ...task, conversation: 'lead', steps: [5] }, fence);
  expect(await ledger.call('rounds', { conversation: 'lead', from: 2 })).toMatchObject([
    { messages: [{ content: 'Done' }] },
  ]);
  expect((await ledger.call('node', { id: 'lead' })).spent).toMatchObject({ costUsd: 0.75, estimated: true });
});
