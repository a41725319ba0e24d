import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { buildSync } from 'esbuild';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { reviveError } from '../../src/core/errors.js';
import { openLedger } from '../../src/ledger/open.js';

export function usage(tokens, costUsd = 0) {
  return { inputTokens: tokens, outputTokens: 0, cachedInputTokens: 0, costUsd };
}

export function begun(n, fields = {}) {
  return { n, kind: 'model', label: 'm', status: 'begun', attempt: 1, beganAt: 1000 + n, ...fields };
}

export function done(n, fields = {}) {
  return begun(n, { status: 'done', endedAt: 2000 + n, ...fields });
}

export function said(n, content, fields = {}) {
  return done(n, { message: { role: 'assistant', content }, ...fields });
}

/** The arguments that begin step `n` with a bounded hold. */
export function holding(task, n, tokens, usd = 0) {
  return { ...task, step: begun(n), hold: { usage: usage(tokens, usd), bounded: true } };
}

/** A ledger on this thread that is closed when the test ends. */
export async function open(target, options = {}) {
  const ledger = await openLedger(target, { thread: false, ...options });
  onTestFinished(() => ledger.close());
  return ledger;
}

/** Attaches a node and opens a task on it. */
export async function working(ledger, id, spec = {}) {
  const task = { nodeId: id, taskId: 't' };
  await ledger.call('attach', { id, kind: 'engine', purpose: 'test', ...spec });
  await ledger.call('openTask', { ...task, fingerprint: 'f' });
  return task;
}

/** Claims a key, keeping what the lease hears in `heard`. */
export async function own(ledger, key) {
  const heard = [];
  const lease = await ledger.claim(key, { signal: (signal) => heard.push(signal), lost: () => heard.push('lost') });
  return { ...lease, heard };
}

export async function codeOf(promise) {
  return promise.then(
    () => 'no error',
    (error) => error.code,
  );
}

/** Bundles `peer.ts` with the ledger's thread for this file's tests, and returns a function that starts it. */
export function usePeers() {
  let dir: string;
  beforeAll(() => {
    dir = mkdtempSync(join(tmpdir(), 'rookery-peer-'));
    symlinkSync(realpathSync('node_modules'), join(dir, 'node_modules'));
    writeFileSync(join(dir, 'package.json'), '{"type":"module"}');
    const entryPoints = { peer: resolve('test/ledger/peer.ts'), 'ledger-thread': resolve('workers/ledger.ts') };
    buildSync({
      entryPoints,
      outdir: dir,
      bundle: true,
      splitting: true,
      format: 'esm',
      platform: 'node',
      packages: 'external',
    });
  });
  afterAll(() => rmSync(dir, { recursive: true }));

  /** Another process, driven by its input. `wrapper` is a command to run it under. */
  return function startPeer(wrapper = []) {
    const [command, ...args] = [...wrapper, process.execPath, join(dir, 'peer.js')];
    const child = spawn(command, args, { stdio: ['pipe', 'pipe', 'inherit'] });
    const exited = once(child, 'exit');
    const answers = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    async function kill() {
      child.kill('SIGKILL');
      await exited;
    }
    onTestFinished(kill);
    async function ask(...request) {
      child.stdin.write(`${JSON.stringify(request)}\n`);
      const { value, error } = JSON.parse((await answers.next()).value);
      if (error) throw reviveError(error);
      return value;
    }
    return { child, exited, kill, ask, call: (...args) => ask('call', ...args) };
  };
}

/** Asks for an approval whose slot is its id, and gives the decision if it has one. */
export async function ask(ledger, approval) {
  return (await ledger.call('openWait', { ...approval, slot: approval.id, kind: 'approval' })).resolution;
}
