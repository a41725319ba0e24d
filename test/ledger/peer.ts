// A process that uses a ledger as its input tells it: one JSON request a line, one answer a line.
import { rmSync, writeFileSync, writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { describeError } from '../../src/core/errors.js';
import { openLedger } from '../../src/ledger/open.js';

const NOBODY = 65534;
const heard = [];
let ledger: Awaited<ReturnType<typeof openLedger>>;
let worker: import('node:worker_threads').Worker;
process.on('worker', (started) => {
  worker = started;
});

const requests = {
  async open(target, options) {
    ledger = await openLedger(target, { thread: true, ...options });
    return process.pid;
  },
  call: (operation, args, fence) => ledger.call(operation, args, fence),
  async claim(key) {
    const listener = { signal: (signal) => heard.push(signal), lost: () => heard.push('lost') };
    return (await ledger.claim(key, listener)).fence;
  },
  heard: () => heard,
  close: () => ledger.close(),
  write: (path, bytes) => writeFileSync(path, Buffer.alloc(bytes)),
  remove: (path) => rmSync(path),

  /** Answers, and then blocks the main thread for good. */
  block() {
    writeSync(1, '{}\n');
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  },

  /** The code that a call in flight gets when the ledger's thread is ended. */
  async endThread() {
    const ended = worker.terminate();
    const code = await ledger.call('runs', {}).catch((error) => error.code);
    await ended;
    return code;
  },

  /** Root may write anywhere. The code is loaded first, since nobody else may be able to read it. */
  async dropRoot() {
    await (await openLedger(':memory:', { thread: false })).close();
    if (process.getuid() === 0) process.setuid(NOBODY);
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ value: await requests[name](...args) }));
  } catch (error) {
    console.log(JSON.stringify({ error: describeError(error) }));
  }
}
