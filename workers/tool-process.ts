// The entry of a tool process, and of the watchdog thread inside it.
import { isMainThread, Worker, workerData } from 'node:worker_threads';
import { Link } from '../src/threads/link.js';
import { type PoolApi, portTo } from '../src/tools/isolation/protocol.js';
import { serveTools } from '../src/tools/isolation/serve.js';
import { capMemory, type Watch, watch } from '../src/tools/isolation/watchdog.js';

if (isMainThread) {
  const [memoryMb, parentPid] = process.argv.splice(2);
  const { limitMb, onLoaded, isSpent } = capMemory(Number(memoryMb));
  // Not unref'd: if the parent dies, the process must stay until the watchdog has ended its subprocesses.
  new Worker(new URL(import.meta.url), { workerData: { parentPid: Number(parentPid), limitMb } satisfies Watch });
  const tools = serveTools({ strayError: (error) => link.tell('strayError', error), onLoaded, isSpent });
  const link: Link<PoolApi> = new Link(portTo(process), tools);
} else {
  watch(workerData);
}
