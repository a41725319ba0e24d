import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { connectQueue } from 'rookery';
import { startScriptedServer } from 'rookery/testing';
import { afterAll, beforeAll, expect, onTestFinished, vi } from 'vitest';
import { CLI, runCli, startProcess } from '../support/cli.js';
import { serve, start, tempDir } from '../support/harness.js';
import { noPostgres, startPostgres } from '../support/postgres.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const AGENTS = fileURLToPath(new URL('./fixtures/agents.js', import.meta.url));

/** Pays whoever the prompt names, then says so. */
export function payScript({ prompt, round, tools }) {
  if (tools.includes('pay') && round === 0) return { toolCalls: [{ name: 'pay', args: { to: prompt } }] };
  return `done ${prompt}`;
}

/** Puts Rookery in `dir` with every package but one, and returns the command that runs it there. */
export function installWithout(missing, dir) {
  const filter = (path) => path !== join(ROOT, 'dist/types');
  for (const name of ['dist', 'package.json']) cpSync(join(ROOT, name), join(dir, name), { recursive: true, filter });
  mkdirSync(join(dir, 'node_modules'));
  for (const name of readdirSync(join(ROOT, 'node_modules')))
    if (name !== missing) symlinkSync(join(ROOT, 'node_modules', name), join(dir, 'node_modules', name));
  return [process.execPath, join(dir, 'dist/cli.js')];
}

/** A test's own queue on the ledger that `env` names, and its other ways in. */
async function clientsOf(env) {
  const url = env.ROOKERY_LEDGER;
  const warnings = [];
  const warn = (_, message) => warnings.push(message);
  const queue = await connectQueue({ ledger: url, logger: { debug() {}, info() {}, warn, error: warn } });
  onTestFinished(() => queue.close());
  writeFileSync(env.EFFECTS, '');
  return {
    url,
    queue,
    warnings,
    /** A runtime that knows nothing of the queue. */
    runtime: async () => (await start({ ledger: url, threads: 0 })).runtime,
    cli: (args, options = {}) => runCli(args, { env, ...options }),
    effects: () => readFileSync(env.EFFECTS, 'utf8').split('\n').filter(Boolean),
  };
}

/** Starts a server for the file, and returns the way to give a test a database, a model, a queue and workers. */
export function usingPostgres() {
  let postgres: Awaited<ReturnType<typeof startPostgres>>;
  beforeAll(async () => {
    if (!noPostgres) postgres = await startPostgres();
  });
  afterAll(() => postgres?.stop());

  // A worker with items loads every SDK that is installed, and Anthropic's would be a third of its start.
  let serving: string[];
  beforeAll(() => {
    const dir = mkdtempSync(join(tmpdir(), 'rookery-'));
    cpSync(AGENTS, join(dir, 'agents.js'));
    serving = [...installWithout('@anthropic-ai', dir), 'worker', '--config', join(dir, 'agents.js')];
    return () => rmSync(dir, { recursive: true });
  });

  async function fleet(script = payScript, shared = {}) {
    const [url, server] = await Promise.all([postgres.database(), serve(script)]);
    const env = { ROOKERY_LEDGER: url, MODEL_URL: server.url, EFFECTS: join(tempDir(), 'effects'), ...shared };
    return {
      ...(await clientsOf(env)),
      postgres,
      env,
      server,
      async worker(own = {}, ...flags) {
        const worker = startProcess([...serving, ...flags], { env: { ...env, ...own } });
        await worker.until(/Serving/);
        return worker;
      },
    };
  }
  return Object.assign(fleet, { database: () => postgres.database() });
}

/**
 * Keeps one worker of every agent for a group of tests, since starting it costs more than most of them do. Each test
 * gives the model its script, and names its runs apart from the others'.
 */
export function usingOneWorker(database) {
  let env: Record<string, string>;
  let server: Awaited<ReturnType<typeof startScriptedServer>>;
  let current = payScript;
  let said = '';
  const hasSaid = (pattern) => vi.waitFor(() => expect(said).toMatch(pattern), { timeout: 50_000 });
  const undo = [];

  beforeAll(async () => {
    const cwd = mkdtempSync(join(tmpdir(), 'rookery-'));
    undo.push(() => rmSync(cwd, { recursive: true }));
    server = await startScriptedServer((request) => current(request));
    undo.push(() => server.close());
    env = { ROOKERY_LEDGER: await database(), MODEL_URL: server.url, EFFECTS: join(cwd, 'effects') };
    const worker = spawn(process.execPath, [CLI, 'worker', '--config', AGENTS], { cwd, env });
    const closed = once(worker, 'close');
    undo.push(() => worker.kill('SIGKILL') && closed);
    worker.stderr.setEncoding('utf8').on('data', (text) => {
      said += text;
    });
    await hasSaid(/Serving/);
  });
  afterAll(async () => {
    for (const step of undo.reverse()) await step();
  });

  return async (script = payScript) => {
    current = script;
    server.requests.length = 0;
    return { ...(await clientsOf(env)), server, hasSaid };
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
