let lastChange: Promise<unknown> = Promise.resolve();

/** Changes go one at a time, in the order they were asked for, so that parallel edits of a file all land. */
export function inTurn<T>(change: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  const done = lastChange.then(() => {
    signal?.throwIfAborted();
    return change();
  });
  lastChange = done.catch(() => {});
  return done;
}
