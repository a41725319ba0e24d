import { AsyncLocalStorage, AsyncResource, createHook } from 'node:async_hooks';

/**
 * Gives a way to run a function with no `AsyncLocalStorage` store. All of our own code may have a caller's, since even
 * this module may be loaded by an `import()` in a request. But Node calls a `destroy` hook from outside every context.
 */
export function emptyContext(): Promise<ReturnType<typeof AsyncLocalStorage.snapshot>> {
  return new Promise((resolve) => {
    const resource = new AsyncResource('RookeryProbe');
    const hook = createHook({
      destroy(id) {
        if (id !== resource.asyncId()) return;
        hook.disable();
        clearInterval(awake);
        resolve(AsyncLocalStorage.snapshot());
      },
    }).enable();
    // A hook that is due does not wake the event loop.
    const awake = setInterval(() => {}, 1);
    resource.emitDestroy();
  });
}
