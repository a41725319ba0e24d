// What parked conversations cost, how soon one wakes, and whether a long one slows. See docs/performance.md.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { createRuntime, tool, waitFor } from 'rookery';
import { startScriptedServer } from 'rookery/testing';
import { describeMachine, liveHeap, percentile, readMachine } from '../dist/bench.js';

const options = {
  few: { type: 'string', default: '1000' },
  many: { type: 'string', default: '100000' },
  outside: { type: 'string' },
};
const { values } = parseArgs({ options });
const [few, many] = [Number(values.few), Number(values.many)];
const WAKES = 200;
const IDLE_MS = 20_000;
const POSTS = 1000;
const DAY_MS = 86_400_000;

/** The same clock in every process of the machine. */
const now = () => Number(process.hrtime.bigint()) / 1e6;

/** The other process: the model, and someone who answers waits. It says when the request after an answer arrives. */
async function outside(ledger) {
  let sizes = [];
  const server = await startScriptedServer(
    ({ round, tools, last, body }) => {
      if (last.role === 'tool') process.send({ arrivedAt: now() });
      if (tools.length === 0) sizes.push(JSON.stringify(body).length);
      return round === 0 && tools.length > 0 ? { toolCalls: [{ name: 'ask' }] } : 'Noted, and thank you. '.repeat(8);
    },
    { record: false },
  );
  const runtime = await createRuntime({ ledger });
  process.on('message', async ({ id }) => {
    if (id) await runtime.answer(id, process.send({ answeredAt: now() }));
    else process.send({ sizes });
    sizes = [];
  });
  process.on('disconnect', () => Promise.all([runtime.close(), server.close()]));
  process.send({ model: server.model });
}

async function deskOn(ledger, agents) {
  const runtime = await createRuntime({ ledger, agents });
  const chat = (n) => runtime.conversation('support', `c${n}`);
  let parked = 0;

  async function park(n) {
    await chat(n).post('Hello');
    assert.equal((await chat(n).result()).status, 'waiting');
  }

  async function parkUpTo(count) {
    const lane = async () => {
      while (parked < count) await park(parked++);
    };
    await Promise.all(Array.from({ length: 200 }, lane));
  }

  return { runtime, chat, park, parkUpTo, parked: () => parked };
}

async function measure() {
  // Not the system's temporary folder, which may be in memory, where a flush costs nothing.
  const scratch = join(import.meta.dirname, '.rookery');
  mkdirSync(scratch, { recursive: true });
  const ledger = join(mkdtempSync(join(scratch, 'conversations-')), 'ledger.db');
  const other = fork(import.meta.filename, ['--outside', ledger]);
  const told = (key) =>
    new Promise((resolve) =>
      other.on('message', function listener(message) {
        if (key in message) resolve(other.off('message', listener) && message[key]);
      }),
    );
  const model = await told('model');
  const ask = tool({ name: 'ask', description: 'Asks.', execute: () => waitFor({ timeoutMs: DAY_MS }) });
  const agents = { support: { model, tools: [ask] }, long: { model: { ...model, contextWindow: 2000 } } };
  const large = await deskOn(ledger, agents);
  const { runtime } = large;

  /** Conversations from all over each ledger are woken one at a time, and parked again. The ledgers take turns. */
  async function wakeMs(desks, answer) {
    const times = desks.map(() => []);
    for (let index = 0; index < WAKES; index++)
      for (const [which, desk] of desks.entries()) {
        const n = Math.floor(((index + 0.5) * desk.parked()) / WAKES);
        const [{ id }] = await desk.chat(n).waits();
        await pause(Math.random() * 70);
        const [arrivedAt, answeredAt] = await Promise.all([told('arrivedAt'), answer(id, desk)]);
        times[which].push(arrivedAt - answeredAt);
        assert.equal((await desk.chat(n).result()).status, 'completed');
        await desk.park(n);
      }
    return times.map((each) => percentile(each, 0.5));
  }

  async function here(id, desk) {
    const answeredAt = now();
    await desk.runtime.answer(id, true);
    return answeredAt;
  }

  const elsewhere = (id) => other.send({ id }) && told('answeredAt');

  async function idleShare() {
    // The last collection of garbage is no part of sleeping.
    await pause(10_000);
    const before = process.cpuUsage();
    await pause(IDLE_MS);
    const { user, system } = process.cpuUsage(before);
    return (100 * (user + system)) / 1000 / IDLE_MS;
  }

  /** The median time of the posts around the tenth and the thousandth, with code that has been warmed on another conversation. */
  async function longConversation(id) {
    const own = runtime.conversation('long', id);
    const times = [];
    for (let post = 0; post < POSTS + 10; post++) {
      const began = now();
      await own.post(`Post ${post}. ${'Some words. '.repeat(20)}`);
      assert.equal((await own.result()).status, 'completed');
      times.push(now() - began);
    }
    other.send({});
    const sizes = await told('sizes');
    const largest = [sizes.slice(0, 50), sizes.slice(-50)].map((part) => Math.max(...part));
    return { tenth: percentile(times.slice(0, 20), 0.5), thousandth: percentile(times.slice(-20), 0.5), largest };
  }

  const rows = [];
  function report(what, figure, unit, limit) {
    rows.push(figure < limit || limit === undefined);
    console.log(
      `${what}: ${figure.toFixed(2)} ${unit}${limit ? ` (under ${limit}: ${figure < limit ? 'yes' : 'NO'})` : ''}`,
    );
  }

  console.log(describeMachine(readMachine()));
  await large.parkUpTo(few);
  const heapBefore = await liveHeap();
  await large.parkUpTo(many);
  report(`heap for each of ${many - few} more`, ((await liveHeap()) - heapBefore) / (many - few), 'bytes', 200);
  report('ledger for each', statSync(ledger).size / many, 'bytes');
  report('CPU while all sleep', await idleShare(), '% of a core', 1);

  const small = await deskOn(join(ledger, '../small.db'), agents);
  await small.parkUpTo(few);
  await wakeMs([small, large], here);
  const [amongFew, amongMany] = await wakeMs([small, large], here);
  await small.runtime.close();
  report(`answer to request among ${few}`, amongFew, 'ms', 10);
  report(`answer to request among ${many}`, amongMany, 'ms', 10);
  report(`that over the time among ${few}`, amongMany / amongFew, 'times', 1.25);
  report('answer to request from another process', (await wakeMs([large], elsewhere))[0], 'ms', 100);
  await longConversation('warm-up');
  const { tenth, thousandth, largest } = await longConversation('measured');
  report('the tenth post', tenth, 'ms');
  report('the thousandth post over the tenth', thousandth / tenth, 'times', 1.25);
  report('the largest of the last 50 requests over that of the first 50', largest[1] / largest[0], 'times', 1.25);

  const deletedAt = now();
  await runtime.delete(large.chat(0).id);
  report(`deleting one from ${Math.round(statSync(ledger).size / 1e6)} MB`, now() - deletedAt, 'ms');

  other.disconnect();
  await Promise.all([runtime.close(), once(other, 'exit')]);
  rmSync(join(ledger, '..'), { recursive: true });
  if (rows.includes(false)) process.exitCode = 1;
}

await (values.outside ? outside(values.outside) : measure());
