export type Awaitable<T> = T | Promise<T>;

export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
  reject(reason: unknown): void;
}

/** `Promise.withResolvers`, which Node 20 lacks. */
export function deferred<T = void>(): Deferred<T> {
  const parts = {} as Deferred<T>;
  parts.promise = new Promise((resolve, reject) => {
    parts.resolve = resolve;
    parts.reject = reject;
  });
  return parts;
}

/** Settles as `work` does, or rejects with the signal's reason as soon as it aborts. The work itself goes on. */
export function abortable<T>(work: Awaitable<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const unwatch = onAbort(signal, () => reject(signal.reason));
    Promise.resolve(work).then(resolve, reject).finally(unwatch);
  });
}

/** Whether `work` settled within `ms`. Leaves no timer behind. */
export function settlesWithin(work: Promise<unknown>, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms, false);
    const settled = () => {
      clearTimeout(timer);
      resolve(true);
    };
    work.then(settled, settled);
  });
}

const watchers = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `listener` when the signal aborts, or now if it has, and returns a function that removes it. A user's signal gets
 * one listener however many calls share it, since Node warns on stderr at the eleventh.
 */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  let listeners = watchers.get(signal);
  if (!listeners) {
    const fresh = new Set<() => void>();
    signal.addEventListener(
      'abort',
      () => {
        for (const each of [...fresh]) each();
      },
      { once: true },
    );
    watchers.set(signal, fresh);
    listeners = fresh;
  }
  if (signal.aborted) listener();
  else listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Caches the promise from `make` by key. A rejected promise is evicted, so the next caller tries again. */
export function once<Key, T>(
  known: { get(key: Key): Promise<T> | undefined; set(key: Key, made: Promise<T>): unknown; delete(key: Key): unknown },
  key: Key,
  make: () => Promise<T>,
): Promise<T> {
  let made = known.get(key);
  if (!made) {
    made = make();
    known.set(key, made);
    made.catch(() => known.delete(key));
  }
  return made;
}
