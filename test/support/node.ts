import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

/** Runs a program in a process of its own, with `input` as JSON for its one argument. */
export function runProgram(url, input = {}, flags = []) {
  const child = spawn(process.execPath, [...flags, fileURLToPath(url), JSON.stringify(input)], {
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  const ended = new Promise((resolve) => child.on('close', (code, signal) => resolve({ ...output, code, signal })));
  return Object.assign(ended, { child });
}
