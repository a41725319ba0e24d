import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { tempDir } from './harness.js';

export const CLI = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));

/** The environment without anything that would point a test at a real model, proxy or ledger. */
function cleanEnv(env = {}) {
  const kept = Object.entries(process.env).filter(
    ([name]) => !/^(OPENAI_|ANTHROPIC_|ROOKERY_|npm_lifecycle|NO_COLOR|FORCE_COLOR|CI$)|_proxy$/i.test(name),
  );
  return { ...Object.fromEntries(kept), ...env };
}

/** The environment that makes a scripted server the command line's model. */
export function envFor({ model }) {
  return { OPENAI_BASE_URL: model.baseURL, OPENAI_API_KEY: model.apiKey, ROOKERY_MODEL: model.name };
}

/**
 * Starts a process that is killed when the test ends. `exited` gives `{ code, signal, stdout, stderr }`, and
 * `until(pattern)` the match once either stream holds one. `input` is all of stdin; `null` leaves it open.
 */
export function startProcess(argv, { cwd = tempDir(), env = {}, input = '' } = {}) {
  const child = spawn(argv[0], argv.slice(1), { cwd, env: cleanEnv(env) });
  const output = { stdout: '', stderr: '' };
  const watchers = new Set<() => void>();
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
      for (const look of watchers) look();
    });
  }
  child.stdin.on('error', () => {});
  if (input !== null) child.stdin.end(input);
  const exited = new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => resolve({ code, signal, ...output }));
  });
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await exited;
  });

  const until = (pattern) =>
    new Promise((resolve, reject) => {
      const look = () => {
        const match = pattern.exec(output.stderr) ?? pattern.exec(output.stdout);
        if (match && watchers.delete(look)) resolve(match);
      };
      watchers.add(look);
      look();
      exited.then(() => reject(new Error(`The process ended without ${pattern}:\n${output.stderr}${output.stdout}`)));
    });
  return { child, output, exited, until };
}

/** Starts the real command line. */
export function startCli(args, options?) {
  return startProcess([process.execPath, CLI, ...args], options);
}

/** Runs the real command line to its end. */
export function runCli(args, options?) {
  return startCli(args, options).exited;
}

export function jsonLines(text) {
  return text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}
