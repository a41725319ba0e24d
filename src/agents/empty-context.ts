import { AsyncLocalStorage, AsyncResource, createHook } from 'node:async_hooks';
import { deferred } from '../core/async.js';

/**
 * Returns a function that runs its callback with no `AsyncLocalStorage` store. All of our own code may have a caller's,
 * since even this module may be loaded by an `import()` in a request. But Node calls a `destroy` hook from outside
 * every context.
 */
export async function emptyContext(): Promise<ReturnType<typeof AsyncLocalStorage.snapshot>> {
  const found = deferred<ReturnType<typeof AsyncLocalStorage.snapshot>>();
  const resource = new AsyncResource('RookeryProbe');
  const hook = createHook({
    destroy: (id) => id === resource.asyncId() && found.resolve(AsyncLocalStorage.snapshot()),
  }).enable();
  // A hook that is due does not wake the event loop.
  const awake = setInterval(() => {}, 1);
  resource.emitDestroy();
  await found.promise;
  clearInterval(awake);
  hook.disable();
  // Node goes on tracking every promise, at several times its cost, until some hook is next enabled.
  createHook({ init() {} })
    .enable()
    .disable();
  return found.promise;
}
