import { fork } from 'node:child_process';
import { deferred } from '../../core/async.js';
import { RookeryError } from '../../core/errors.js';
import { toolProcessEntry } from '../../threads/entry.js';
import { type Channel, OUT_OF_MEMORY, type Report } from './protocol.js';
import { kill, killTrees } from './subprocesses.js';

/** Room on the heap for Node itself, which the cap does not count. */
const BASE_HEAP_MB = 16;
/** V8's default lets short-lived garbage alone take more than a small cap. */
const SEMI_SPACE_MB = 4;
/** How long to wait for a dead process's last words. A subprocess that escaped may hold the pipe open for ever. */
const LAST_WORDS_MS = 100;

export function openProcess(url: string, memoryMb: number, onReport: (report: Report) => void): Channel {
  const child = fork(toolProcessEntry(), [url, String(memoryMb), String(process.pid)], {
    execArgv: [`--max-old-space-size=${memoryMb + BASE_HEAP_MB}`, `--max-semi-space-size=${SEMI_SPACE_MB}`],
    // A process group of its own, by which its subprocesses are found even when it has died.
    detached: process.platform !== 'win32',
    stdio: ['ignore', 'inherit', 'pipe', 'ipc'],
  });
  const ended = deferred<Error>();
  let outOfMemory = false;

  child.on('message', (message) => onReport(message as Report));
  child.stderr?.on('data', (chunk: Buffer) => {
    outOfMemory ||= chunk.includes(OUT_OF_MEMORY) || chunk.includes('<--- Last few GCs');
    if (!outOfMemory) process.stderr.write(chunk);
  });
  child.on('error', (cause) => {
    ended.resolve(new RookeryError('tool_crashed', `The tool's process could not start: ${cause.message}`));
  });
  child.on('exit', () => {
    if (child.pid) kill(-child.pid);
    setTimeout(() => child.stderr?.destroy(), LAST_WORDS_MS).unref();
  });
  child.on('close', (code, signal) => {
    ended.resolve(
      outOfMemory
        ? new RookeryError('tool_out_of_memory', `The tool ran out of memory: its cap is ${memoryMb} MB.`)
        : new RookeryError('tool_crashed', `The tool's process ended with ${signal ?? `exit code ${code}`}.`),
    );
  });

  return {
    // A send fails only when the process is gone, which `ended` reports.
    send: (request) => child.send(request, () => {}),
    ended: ended.promise,
    async kill() {
      if (child.pid && child.exitCode === null && child.signalCode === null) await killTrees([child.pid]);
      await ended.promise;
    },
  };
}
