import { join } from 'node:path';
import { sleep, waitFor } from 'rookery';
import { afterAll, beforeAll, describe, expect, onTestFinished, vi } from 'vitest';
import { serve, start, tempDir } from '../support/harness.js';
import { noPostgres, startPostgres } from '../support/postgres.js';
import { quickTool } from '../support/scripts.js';

/** Runs a group of tests on a SQLite file and on Postgres. `define` gets the way to make a ledger. */
export function onBothStores(define) {
  describe('SQLite', () => define(async () => join(tempDir(), 'ledger.db')));
  describe.skipIf(noPostgres)('Postgres', () => {
    let postgres: Awaited<ReturnType<typeof startPostgres>>;
    beforeAll(async () => {
      postgres = await startPostgres();
    });
    afterAll(() => postgres?.stop());
    define(() => postgres.database());
  });
}

/**
 * A prompt such as `ask+pay hello` has the model call those of the tools in one reply, and then repeat their results.
 * Any other prompt is echoed.
 */
export function obedient({ prompt, round, messages, tools }) {
  const names = prompt.split(' ')[0].split('+');
  if (round === 0 && names.every((name) => tools.includes(name)))
    return { toolCalls: names.map((name) => ({ name, args: { text: prompt } })) };
  if (round === 0) return `echo ${prompt}`;
  const results = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1);
  return `got ${results.map(({ content }) => content).join(' and ')}`;
}

const parameters = { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] };

/** `ran` lists the calls that ran, each with its arguments and its context. */
export function usualTools() {
  const ran = [];
  const make = (name, execute, options = {}) =>
    quickTool(
      name,
      (args, given) => {
        ran.push({ name, args, context: given.context });
        return execute(args, given);
      },
      { parameters, ...options },
    );
  const tools = [
    make('pay', () => 'paid', { needsApproval: true }),
    make('ask', ({ text }) => waitFor({ data: { question: text } })),
    make('nap', ({ text }) => sleep({ ms: Number(text.split(' ')[1]) })),
    make('note', () => 'noted'),
  ];
  return { tools, ran };
}

/** A model, and a runtime that serves the agent `support`. `again` opens another such runtime, and `client` one with no agents. */
export async function desk(ledger, { script = obedient, agent = {}, ...options } = {}) {
  const server = await serve(script);
  const { tools, ran } = usualTools();
  const support = { model: server.model, tools, retry: { backoffMs: 1 }, ...agent };
  const again = async (changes = {}, more = {}) =>
    (await start({ ledger, threads: 1, agents: { support: { ...support, ...changes } }, ...options, ...more })).runtime;
  const runtime = await again();
  const client = async () => (await start({ ledger, threads: 0 })).runtime;
  return { server, runtime, chat: runtime.conversation('support', 'ann'), tools, ran, again, client };
}

export async function say(chat, prompt, options?) {
  return chat.result((await chat.post(prompt, options)).taskId);
}

/** The latest result once no process has the conversation. On a slow machine, `result` may give some waits sooner. */
export async function atRest(runtime, chat) {
  const status = async () => (await runtime.conversations()).find(({ id }) => id === chat.id).status;
  await eventually(status).not.toMatch(/running|queued/);
  return chat.result();
}

export async function codeOf(promise) {
  return promise.then(
    () => 'resolved',
    (error) => error.code,
  );
}

/** The events up to and including the first that `matches`. */
export async function until(events, matches = ({ type }) => type === 'turn_complete') {
  const seen = [];
  for await (const event of events) {
    seen.push(event);
    if (matches(event)) return seen;
  }
  throw new Error('The events ended first.');
}

/** For what only a timer or another process brings about. */
export function eventually(read) {
  return expect.poll(read, { timeout: 30_000, interval: 25 });
}

/** Moves this thread's date, which is the ledger's too in a runtime with no threads. Timers run as they did. */
export function travelTo(time) {
  vi.useFakeTimers({ toFake: ['Date'], now: new Date(time), shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
}
