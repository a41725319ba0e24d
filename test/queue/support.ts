import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { connectQueue } from 'rookery';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { runCli, startCli } from '../support/cli.js';
import { serve, start, tempDir } from '../support/harness.js';
import { noPostgres, startPostgres } from '../support/postgres.js';

export const AGENTS = fileURLToPath(new URL('./fixtures/agents.js', import.meta.url));

/** Pays whoever the prompt names, then says so. */
export function payScript({ prompt, round, tools }) {
  if (tools.includes('pay') && round === 0) return { toolCalls: [{ name: 'pay', args: { to: prompt } }] };
  return `done ${prompt}`;
}

/** Starts a server for the file, and returns the way to give a test a database, a model, a queue and workers. */
export function usingPostgres() {
  let postgres: Awaited<ReturnType<typeof startPostgres>>;
  beforeAll(async () => {
    if (!noPostgres) postgres = await startPostgres();
  });
  afterAll(() => postgres?.stop());

  return async (script = payScript, shared = {}) => {
    const [url, server] = await Promise.all([postgres.database(), serve(script)]);
    const file = join(tempDir(), 'effects');
    writeFileSync(file, '');
    const env = { ROOKERY_LEDGER: url, MODEL_URL: server.url, EFFECTS: file, ...shared };
    const warnings = [];
    const warn = (_, message) => warnings.push(message);
    const queue = await connectQueue({ ledger: url, logger: { debug() {}, info() {}, warn, error: warn } });
    onTestFinished(() => queue.close());
    return {
      postgres,
      url,
      env,
      server,
      queue,
      warnings,
      /** A runtime that knows nothing of the queue. */
      runtime: async () => (await start({ ledger: url, threads: 0 })).runtime,
      cli: (args, options = {}) => runCli(args, { env, ...options }),
      effects: () => readFileSync(file, 'utf8').split('\n').filter(Boolean),
      async worker(own = {}, ...flags) {
        const worker = startCli(['worker', '--config', AGENTS, ...flags], { env: { ...env, ...own } });
        await worker.until(/Serving/);
        return worker;
      },
    };
  };
}

export async function collect(events) {
  const all = [];
  for await (const event of events) all.push(event);
  return all;
}

export async function firstOf(source, type, matches = (_event) => true) {
  for await (const event of source.events()) if (event.type === type && matches(event)) return event;
  throw new Error(`The events ended without ${type}.`);
}
