// Only the inspector can make a thread that is not ours collect its garbage, so the heap is read through it.
import { Session } from 'node:inspector/promises';

type Post = (method: string) => Promise<unknown>;

/** The bytes of JavaScript heap that survive a full collection, over every thread of this process. */
export async function liveHeap(): Promise<number> {
  const session = new Session();
  const workers: string[] = [];
  /** A thread is asked one thing at a time. One that has gone answers nothing. */
  const waiting = new Map<string, (result?: unknown) => void>();
  const gone = new Set<string>();
  session.connect();
  session.on('NodeWorker.attachedToWorker', ({ params }) => workers.push(params.sessionId));
  session.on('NodeWorker.detachedFromWorker', ({ params }) => {
    gone.add(params.sessionId);
    waiting.get(params.sessionId)?.();
  });
  session.on('NodeWorker.receivedMessageFromWorker', ({ params }) => {
    const { id, result } = JSON.parse(params.message);
    if (id) waiting.get(params.sessionId)?.(result);
  });
  const postTo = (sessionId: string) => (method: string) =>
    new Promise((resolve, reject) => {
      if (gone.has(sessionId)) return resolve(undefined);
      waiting.set(sessionId, resolve);
      const message = JSON.stringify({ id: 1, method });
      session.post('NodeWorker.sendMessageToWorker', { sessionId, message }).catch(reject);
    });

  // The inspector's answers do not wake a sleeping event loop.
  const awake = setInterval(() => {}, 5);
  try {
    await session.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
    await new Promise(setImmediate);
    const threads: Post[] = [(method) => session.post(method), ...workers.map(postTo)];
    return (await Promise.all(threads.map(heapOf))).reduce((sum, bytes) => sum + bytes);
  } finally {
    clearInterval(awake);
    // Leaves the inspector's own callback first, which a session must outlive.
    await new Promise(setImmediate);
    session.disconnect();
  }
}

async function heapOf(post: Post): Promise<number> {
  await post('HeapProfiler.collectGarbage');
  const usage = (await post('Runtime.getHeapUsage')) as { usedSize: number } | undefined;
  return usage?.usedSize ?? 0;
}
