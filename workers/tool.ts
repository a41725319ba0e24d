// The entry of a tool thread.
import type { ChildProcess } from 'node:child_process';
import { subscribe } from 'node:diagnostics_channel';
import { existsSync, readlinkSync } from 'node:fs';
import { MessageChannel, parentPort } from 'node:worker_threads';
import { Link } from '../src/threads/link.js';
import type { ThreadPoolApi } from '../src/tools/isolation/protocol.js';
import { serveTools } from '../src/tools/isolation/serve.js';

const { port1, port2 } = new MessageChannel();
const link: Link<ThreadPoolApi> = new Link(
  port1,
  serveTools({ strayError: (error) => link.tell('strayError', error) }),
);
parentPort?.postMessage({ rookery: port2 }, [port2]);

// Subprocesses would survive the thread's termination, so the main thread is notified whenever they change.
const task = existsSync('/proc/thread-self') ? readlinkSync('/proc/thread-self') : undefined;
const children = new Set<ChildProcess>();
const report = () =>
  link.tell(
    'subprocesses',
    [...children].flatMap(({ pid }) => pid ?? []),
    task,
  );
report();
subscribe('child_process', (message) => {
  const child = (message as { process: ChildProcess }).process;
  child.once('spawn', () => children.add(child) && report());
  child.once('exit', () => children.delete(child) && report());
});

/** A piscina task lasts as long as the pool has a use for the thread. */
export default (ticket: number) => link.call('lend', ticket);
