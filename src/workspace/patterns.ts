import { setImmediate } from 'node:timers/promises';
import { type Context, createContext, Script } from 'node:vm';
import { describeError, RookeryError } from '../core/errors.js';

/** The longest that a pattern may hold the main thread. A normal one needs a hundredth of this for its batch. */
const SLICE_MS = 40;
/** A busy machine can lose one slice to other processes, but hardly this many in a row. */
const TRIES = 5;

let timed: { script: Script; context: Context } | undefined;

/** Runs matching that may backtrack without end. Only `vm` can interrupt a regular expression on its own thread. */
export async function matchWithin<T>(work: () => T): Promise<T> {
  timed ??= { script: new Script('work()'), context: createContext() };
  const { script, context } = timed;
  for (let tries = 0; tries < TRIES; tries++) {
    try {
      context.work = work;
      return script.runInContext(context, { timeout: SLICE_MS });
    } catch (error) {
      if (describeError(error).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    } finally {
      context.work = undefined;
    }
    await setImmediate();
  }
  throw slowPattern();
}

export function slowPattern(): RookeryError {
  return new RookeryError('slow_pattern', 'The pattern takes too long to match. Use a simpler one.');
}

/** As in `.gitignore`, a glob with no slash matches a name at any depth. */
export async function globMatcher(glob: string): Promise<(path: string) => boolean> {
  const { default: picomatch } = await import('picomatch');
  return matchWithin(() => picomatch(readingsOf(glob), { dot: true, basename: !glob.includes('/') }));
}

/** Real names such as `[lang]`, `(shop)` and `{{name}}` are glob syntax too, so a glob matches in either sense. */
function readingsOf(glob: string): string[] {
  const parts = glob.split('/');
  const brackets = (part: string) => part.replace(/(?<!\\)[[\]()]/g, '\\$&');
  const whole = (part: string) => (/[*?\\]/.test(part) ? part : part.replace(/[[\](){}+@|]/g, '\\$&'));
  const readings = [brackets, whole].flatMap((literal) => [
    parts.map(literal).join('/'),
    [...parts.slice(0, -1).map(literal), ...parts.slice(-1)].join('/'),
  ]);
  // What a negated glob leaves out under one reading, another would let back in.
  return glob.startsWith('!') ? [glob] : [...new Set([glob, ...readings])];
}
