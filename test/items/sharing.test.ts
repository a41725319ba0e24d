// What a queue worker and the command line rely on, which the package does not export.

import { createRequire } from 'node:module';
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import { expect, onTestFinished, test } from 'vitest';
import { drive } from '../../src/items/handle.js';
import { createItems } from '../../src/items/index.js';
import { autoInstrument, instrument } from '../../src/items/instrument.js';
import { openLedger } from '../../src/ledger/open.js';
import { Leases } from '../../src/task/leases.js';
import { Limiters } from '../../src/task/limiter.js';
import { latch, serve, start } from '../support/harness.js';
import { ask, asking, ledgerFile, never } from './support.js';

async function worker(path) {
  const ledger = await openLedger(path, { thread: false });
  const items = createItems({ ledger, logger: console, leases: new Leases(ledger, console), limiters: new Limiters() });
  onTestFinished(() => items.close().then(() => ledger.close()));
  const map = (inputs, fn, options) =>
    items.map(inputs, { run: (item, input) => drive(item, (handle) => fn(input, handle)) }, options);
  return { ledger, items, map };
}

test('two owners run items of one run at once, under its one budget', async () => {
  const path = ledgerFile();
  const [one, two] = [await worker(path), await worker(path)];
  await one.ledger.call('attach', { id: 'job', kind: 'group', purpose: 'items', budget: { tokens: 150 } });
  const alone = ({ items }, id, fn) => items.runAlone({ runId: 'job', id }, fn).then(({ result }) => result);
  const call = (item) => item.llmStep('call', () => 'text', { maxInputTokens: 50, maxOutputTokens: 50 });
  const [paid, finish] = [latch(), latch()];
  const first = alone(one, 'a', (item) =>
    call(item)
      .then(paid.open)
      .then(() => finish.opened),
  );
  await paid.opened;

  await expect(alone(two, 'a', call)).rejects.toMatchObject({ code: 'run_owned' });
  expect((await alone(two, 'b', call)).status).toBe('budget_exceeded');
  finish.open();
  expect((await first).status).toBe('completed');
});

test('a cancel from elsewhere ends one item, or the whole batch', async () => {
  const path = ledgerFile();
  const [owner, other] = [await worker(path), await worker(path)];
  const started = [latch(), latch(), latch()];
  const fn = (n) => never(started[n].open());
  const mapped = owner.map([0, 1, 2], fn, { runId: 'job', concurrency: 1 });
  await started[0].opened;
  await other.ledger.call('cancel', { id: 'job/0' });
  await started[1].opened;
  await other.ledger.call('cancel', { id: 'job' });
  expect((await mapped).map((result) => result.status)).toEqual(['cancelled', 'cancelled', 'cancelled']);
  expect((await other.ledger.call('inspect', { runId: 'job' })).itemCount).toBe(2);
});

test('an item whose lease was taken ends, and writes nothing more', async () => {
  const path = ledgerFile();
  const [owner, other] = [await worker(path), await worker(path)];
  const item = await owner.items.item({ runId: 'job', id: 'a' });
  await other.ledger.call('prune', { runId: 'job', force: true });
  expect(await item.result).toMatchObject({ status: 'failed', error: { code: 'ownership_lost' } });
  await expect(item.step('late', () => 1)).rejects.toMatchObject({ code: 'ownership_lost' });
  expect(await other.ledger.call('runs', {})).toEqual([]);
});

test('autoInstrument records each call once, from either copy of either SDK', async () => {
  await autoInstrument(new URL(import.meta.url));
  await autoInstrument(new URL(import.meta.url));
  const require = createRequire(import.meta.url);
  const server = await serve(({ path }) => (path.endsWith('messages') ? { raw: ['{}'] } : 'Hello'));
  const options = { baseURL: server.url, apiKey: 'test' };
  const { map, ledger } = await worker(':memory:');
  const [result] = await map(
    [0],
    async () => {
      const clients = [new OpenAI(options), instrument(new OpenAI(options)), new (require('openai').OpenAI)(options)];
      for (const client of clients) await ask(client, 'Hi');
      for (const Client of [Anthropic, require('@anthropic-ai/sdk').Anthropic]) {
        await new Client(options).messages.create({ ...asking('Hi'), max_tokens: 5 }).asResponse();
      }
    },
    { runId: 'job' },
  );
  expect(result.status).toBe('completed');
  expect((await ledger.call('inspect', { runId: 'job' })).steps).toHaveLength(5);
});

test('a draining close lets a running step finish with the steps inside it, and begins no other', async () => {
  const ledger = ledgerFile();
  const [paying, paid] = [latch(), latch()];
  const ran = [];
  const fn = async (n, item) => {
    const pay = async () => {
      paying.open();
      await paid.opened;
      return item.step('receipt', () => ran.push(`receipt ${n}`));
    };
    const slow = item.step('pay', pay, { replay: 'unsafe' });
    const side = paid.opened.then(() => item.step('side', () => ran.push(`side ${n}`)));
    await Promise.all([slow, side]);
    return item.step('next', () => ran.push(`next ${n}`));
  };
  const options = { runId: 'job', concurrency: 1 };
  const { runtime } = await start({ ledger });
  const first = runtime.map([0, 1], fn, options);
  await paying.opened;
  const closed = runtime.close({ drainMs: 60_000 });
  await runtime.runs();
  paid.open();
  await closed;
  expect([(await first).map(({ status }) => status), ran]).toEqual([['cancelled', 'cancelled'], ['receipt 0']]);

  const second = await (await start({ ledger })).runtime.map([0], fn, options);
  expect([second[0].status, ran]).toEqual(['completed', ['receipt 0', 'side 0', 'next 0']]);
});
