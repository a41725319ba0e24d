import { createHook } from 'node:async_hooks';
import { once } from 'node:events';
import { Session } from 'node:inspector';
import { createRequire } from 'node:module';
import { onTestFinished } from 'vitest';

/** Code that the inspector runs in a thread while it boots can crash it, and the test needs its replacement to live. */
const sparesNewThreads = (session) => session.removeAllListeners('NodeWorker.attachedToWorker');

/** Lets a test end this process's own worker threads as a crash would. Call it before the runtime is made. */
export function watchThreads() {
  const workers = new Map();
  const keep = (worker) => workers.set(worker.threadId, worker);
  process.on('worker', keep);
  onTestFinished(() => void process.off('worker', keep));
  return { kill: (threadId) => workers.get(threadId).terminate() };
}

/**
 * Puts one of this process's worker threads in an endless loop, and resolves once it is in it. Hosts run no user code,
 * so only the inspector can.
 */
export function hangThread(threadId) {
  const session = new Session();
  const channel = new BroadcastChannel(`hung ${threadId}`);
  session.connect();
  onTestFinished(() => session.disconnect());
  const hang = `new BroadcastChannel('${channel.name}').postMessage(0); for (;;);`;
  const expression = `if (require('node:worker_threads').threadId === ${threadId}) setTimeout(() => { ${hang} })`;
  const message = JSON.stringify({
    id: 1,
    method: 'Runtime.evaluate',
    params: { expression, includeCommandLineAPI: true },
  });
  session.on('NodeWorker.attachedToWorker', ({ params: { sessionId } }) => {
    session.post('NodeWorker.sendMessageToWorker', { sessionId, message });
  });
  session.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
  return once(channel, 'message').finally(() => {
    channel.close();
    sparesNewThreads(session);
  });
}

/** Keeps every port from the garbage collector, which would otherwise close a forgotten one and so hide the wait for it. */
export function keepPorts() {
  const ports = [];
  const hook = createHook({ init: (_id, type, _trigger, port) => type === 'MESSAGEPORT' && ports.push(port) }).enable();
  onTestFinished(() => void hook.disable());
}

/**
 * Runs code on the thread of this process's one open ledger, where `statement` is the prototype of SQLite's statements and
 * `run` its own method. `died` resolves if that thread ends.
 */
export async function patchStatements(code) {
  const session = new Session();
  session.connect();
  onTestFinished(() => session.disconnect());
  const driver = JSON.stringify(createRequire(import.meta.url).resolve('better-sqlite3'));
  const expression = `if (require('node:worker_threads').workerData?.target) {
    const statement = Object.getPrototypeOf(new (require(${driver}))(':memory:').prepare('SELECT 1'));
    const { run } = statement;
    ${code}
    'patched';
  }`;
  const params = { expression, includeCommandLineAPI: true };
  const message = JSON.stringify({ id: 1, method: 'Runtime.evaluate', params });
  session.on('NodeWorker.attachedToWorker', ({ params: { sessionId } }) => {
    session.post('NodeWorker.sendMessageToWorker', { sessionId, message });
  });
  const patched = new Promise((resolve) => {
    session.on('NodeWorker.receivedMessageFromWorker', ({ params: { sessionId, message } }) => {
      if (JSON.parse(message).result?.result.value === 'patched') resolve(sessionId);
    });
  });
  session.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
  const sessionId = await patched;
  sparesNewThreads(session);
  const died = new Promise((resolve) => {
    session.on('NodeWorker.detachedFromWorker', ({ params }) => params.sessionId === sessionId && resolve(undefined));
  });
  return { died };
}
