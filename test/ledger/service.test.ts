import { expect, test } from 'vitest';
import { connectLedger } from '../../src/ledger/client.js';
import { ownStore } from '../support/store.js';
import { codeOf, done, open, own, usePeers, working } from './support.js';

const startPeer = usePeers();

test("a user's store gets one transaction for the calls of many ports, and a read-only one for reads", async () => {
  const store = ownStore();
  const ledger = await open(store, { thread: true });
  const task = await working(ledger, 'r');
  let sent = 0;
  const hosts = [1, 2, 3].map(() => connectLedger(ledger.connect().port, () => sent++));
  await Promise.all(hosts.map((host) => host.call('node', { id: 'r' })));
  store.transactions.length = 0;

  await Promise.all(
    hosts.flatMap((host, at) => [1, 2].map((n) => host.call('finish', { ...task, step: done(2 * at + n) }))),
  );
  expect((await ledger.call('steps', task)).steps).toHaveLength(6);
  expect([store.transactions, sent]).toEqual([['write', 'read'], 6]);
  await ledger.close();
  expect(store.db.open).toBe(false);
  expect(await codeOf(hosts[0].call('node', { id: 'r' }))).toBe('ledger_unavailable');
});

test("a store's failure has a ledger code, and a lease that could not be released does not lock its process out", async () => {
  const store = ownStore();
  const ledger = await open(store);
  const lease = await own(ledger, 'r');
  store.broken = true;
  await expect(lease.release()).rejects.toMatchObject({
    code: 'ledger_failed',
    message: expect.stringContaining('cable'),
  });
  store.broken = false;
  expect(await codeOf(own(ledger, 'r'))).toBe('no error');
});

test('what a port sent just before it closed is committed by the time it has drained', async () => {
  const ledger = await open(':memory:');
  const task = await working(ledger, 'r');
  const { port, drained } = ledger.connect();
  const host = connectLedger(port, () => queueMicrotask(() => port.close()));
  const answer = codeOf(host.call('finish', { ...task, step: done(1) }));
  await drained;
  expect((await ledger.call('steps', task)).steps).toEqual([done(1)]);
  expect(await answer).toBe('ledger_unavailable');
});

test('a call that cannot cross a port fails alone', async () => {
  const ledger = await open(':memory:');
  const attach = (id, meta) => ledger.call('attach', { id, kind: 'group', purpose: 'x', meta });
  const results = await Promise.allSettled([attach('a', 1), attach('b', () => {}), attach('a/c', 3)]);
  expect(results.map((result) => result.status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
});

test("when the ledger's thread dies, calls reject and close still returns", async () => {
  const peer = startPeer();
  await peer.ask('open', ':memory:');
  expect(await peer.ask('endThread')).toBe('ledger_unavailable');
  expect(await codeOf(peer.ask('claim', 'r'))).toBe('ledger_unavailable');
  await peer.ask('close');
});

test.each([true, false])('with thread: %s, the process exits by itself after close', async (thread) => {
  const peer = startPeer();
  await peer.ask('open', ':memory:', { thread });
  await peer.ask('claim', 'r');
  await peer.ask('close');
  peer.child.stdin.end();
  expect(await peer.exited).toEqual([0, null]);
});

test.each([
  [''],
  [7],
  [{ dialect: 'mysql' }],
  ['mysql://me:hunter22@localhost/db'],
  ['file://elsewhere/ledger.db'],
  ['file:./ledger.db'],
])('the target %j is refused by name, without being quoted', async (target) => {
  const error = await open(target, { create: false }).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'invalid_option', message: expect.stringMatching(/^ledger /) });
  expect(error.message).not.toContain('hunter22');
});
