// Starts real model servers with the tiny model, each in a folder and a process group of its own.
import { execFile, spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { buildModel, GO_TEMPLATE } from './model.js';

const root = resolve(process.env.ROOKERY_SERVERS || '.servers');
export const PROGRAMS = { llama: join(root, 'llama/bin/llama-server'), ollama: join(root, 'ollama/bin/ollama') };

export interface Server {
  origin: string;
  stop(): Promise<void>;
  /** Kills it, and leaves its files. */
  crash(): Promise<void>;
  /** Starts it again after a crash, on the same port. */
  restart(): Promise<void>;
}

/** The model option for a server, or for a relay in front of one. */
export function modelAt({ origin }: { origin: string }, api = 'chat') {
  return { name: 'tiny', api, baseURL: api === 'anthropic' ? origin : `${origin}/v1`, apiKey: '' };
}

/** The server is given port 0 and says which port it got, so no other process can take the port first. */
async function launch(
  program: string,
  command: (port: string) => [args: string[], settings: object],
  prepare,
): Promise<Server> {
  const cwd = mkdtempSync(join(tmpdir(), 'rookery-server-'));
  writeFileSync(join(cwd, 'tiny.gguf'), buildModel());
  const remove = () => rmSync(cwd, { recursive: true, force: true });
  let running = await run(program, cwd, ...command('0'), prepare).catch((error) => {
    remove();
    throw error;
  });
  const { origin } = running;
  return {
    origin,
    stop: () => running.stop().then(remove),
    crash: () => running.stop(),
    async restart() {
      running = await run(program, cwd, ...command(new URL(origin).port), () => {});
    },
  };
}

async function run(program: string, cwd: string, args: string[], settings: object, prepare) {
  const env = { PATH: process.env.PATH, HOME: cwd, OMP_NUM_THREADS: '1', ...settings };
  const child = spawn(program, args, { cwd, env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
  const closed = new Promise((done) => child.on('close', done));
  const kill = () => {
    try {
      // The whole group, since Ollama runs a model in a process of its own.
      if (child.pid) process.kill(-child.pid, 'SIGKILL');
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
  };
  const interrupted = () => process.exit(1);
  process.on('exit', kill).on('SIGINT', interrupted).on('SIGTERM', interrupted);
  let stopped = false;
  const stop = async () => {
    if (!stopped) kill();
    stopped = true;
    process.off('exit', kill).off('SIGINT', interrupted).off('SIGTERM', interrupted);
    await closed;
  };

  let log = '';
  const listening = new Promise<string>((found, failed) => {
    const read = (text: string) => {
      log = (log + text).slice(-20_000);
      const address = /listening on (?:http:\/\/)?(127\.0\.0\.1:\d+)\s/i.exec(log)?.[1];
      if (address) found(`http://${address}`);
    };
    for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', read);
    child.on('error', failed);
    closed.then(() => stopped || console.error(`${program} ended by itself:\n${log.slice(-2_000)}`));
    closed.then(() => failed(new Error(`${program} ended before it was ready:\n${log}`)));
  });
  try {
    const origin = await listening;
    await prepare({ origin, cwd, env });
    return { origin, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** `window` is for each slot, or with `sharedPool` for all of them together. */
export function startLlama({ window = 32_768, slots = 2, sharedPool = false } = {}) {
  const args = [
    ...['--model', 'tiny.gguf', '--alias', 'tiny', '--host', '127.0.0.1', '--offline', '--no-webui', '--metrics'],
    ...['--threads', '1', '--cache-ram', '0', '--parallel', `${slots}`],
    ...(sharedPool ? ['--kv-unified', '--ctx-size', `${window}`] : ['--ctx-size', `${window * slots}`]),
  ];
  return launch(
    PROGRAMS.llama,
    (port) => [[...args, '--port', port], {}],
    async ({ origin }) => {
      while ((await fetch(`${origin}/health`)).status === 503) await sleep(20);
    },
  );
}

/** The window is the server's setting, which Ollama reports only once the model is loaded, unless it is `inModelfile`. */
export function startOllama({ window = 32_768, slots = 2, inModelfile = false } = {}) {
  const settings = {
    OLLAMA_NO_CLOUD: '1',
    OLLAMA_NUM_PARALLEL: `${slots}`,
    ...(!inModelfile && { OLLAMA_CONTEXT_LENGTH: `${window}` }),
  };
  return launch(
    PROGRAMS.ollama,
    (port) => [['serve'], { ...settings, OLLAMA_HOST: `127.0.0.1:${port}` }],
    async ({ origin, cwd, env }) => {
      const lines = ['FROM ./tiny.gguf', `TEMPLATE """${GO_TEMPLATE}"""`, 'PARAMETER num_thread 1'];
      if (inModelfile) lines.push(`PARAMETER num_ctx ${window}`);
      writeFileSync(join(cwd, 'Modelfile'), `${lines.join('\n')}\n`);
      await promisify(execFile)(PROGRAMS.ollama, ['create', 'tiny'], { cwd, env: { ...env, OLLAMA_HOST: origin } });
    },
  );
}
