/** Computes once for each object, and forgets when the object is collected. */
export function memoize<Key extends object, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key) as Value;
  };
}

/** More than a process uses at once, yet a bound for one that has a key or a model for each of its customers. */
const CACHE_SIZE = 256;

/** The cached value, or a new one, for which the oldest may have to make room. */
export function cached<Value>(cache: Map<string, Value>, key: string, compute: () => Value): Value {
  if (!cache.has(key)) {
    if (cache.size >= CACHE_SIZE) cache.delete(cache.keys().next().value as string);
    cache.set(key, compute());
  }
  return cache.get(key) as Value;
}
