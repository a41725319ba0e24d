// Runs a host on its own thread. With `threads: 0` the runtime imports this file, and calls the function itself.
import { workerData } from 'node:worker_threads';
import { serveHost } from '../src/engine/host.js';

if (workerData?.isRookeryHost) void serveHost(workerData);

export { serveHost };
