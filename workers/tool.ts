import { serveTools } from '../src/tools/isolation/serve.js';
import type { ThreadTask } from '../src/tools/isolation/thread.js';
import { reportSubprocesses } from '../src/tools/isolation/tracking.js';

/** Never resolves: the task lasts as long as the thread. */
export default async function toolThread({ url, port }: ThreadTask): Promise<never> {
  const report = (message: unknown) => port.postMessage(message);
  reportSubprocesses(report);
  await serveTools(url, { report, listen: (listener) => port.on('message', listener) });
  return new Promise(() => {});
}
