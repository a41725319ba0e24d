// A validator tries each branch of a union on all that is inside a value, so under a recursive schema its time can
// double with each level. No library has a limit for that, but every one has to read the value, so the reads are counted.

/** Work cannot double often enough to matter above this level, so most values are not watched at all. */
const WATCHED_DEPTH = 4;
const BASE_READS = 5_000;
/** Enough for a union of this many branches to try every one on every part. */
const READS_PER_PART = 100;

export class TooMuchEffort extends Error {
  override message = 'it is nested too deep for the alternatives in its schema to be tried. Nest it less';
}

/** Runs `check`, which throws `TooMuchEffort` once it has read the parts of `value` too often. */
export async function withinEffort<T>(value: unknown, check: () => T | Promise<T>): Promise<T> {
  const restores: (() => void)[] = [];
  let left = BASE_READS;

  function watch(parent: object, key: string, part: unknown): void {
    let held = part;
    const get = () => {
      if (--left < 0) throw new TooMuchEffort();
      return held;
    };
    const set = (other: unknown) => {
      held = other;
    };
    left += READS_PER_PART;
    Reflect.defineProperty(parent, key, { get, set });
    restores.push(() => {
      if (Object.getOwnPropertyDescriptor(parent, key)?.get === get)
        Reflect.defineProperty(parent, key, { value: held, writable: true });
    });
  }

  function walk(parent: object, depth: number): void {
    for (const [key, part] of Object.entries(parent)) {
      if (typeof part !== 'object' || part === null) continue;
      walk(part, depth + 1);
      if (depth >= WATCHED_DEPTH) watch(parent, key, part);
    }
  }

  if (typeof value === 'object' && value !== null) walk(value, 1);
  try {
    return await check();
  } finally {
    left = Infinity;
    for (const restore of restores) restore();
  }
}
