import {
  boolean,
  type Check,
  type Checks,
  callback,
  integer,
  is,
  isRecord,
  listOf,
  mapOf,
  milliseconds,
  name,
  oneOf,
  orFunction,
  refuse,
  shape,
  suggest,
} from '../core/check.js';
import type { CodeOptions, Guard, PaceSignal } from '../core/code.js';

export const GUARD_NAMES = ['dropped-block', 'no-edit', 'reproduce-first', 'verify-to-green'] as const;
export const PACE_NAMES = ['stall', 'no-edit', 'churn', 'sprawl', 'rounds'] as const;

/** A nudge is recorded under its name, and these label other messages. */
const RESERVED_NAMES = ['', 'prompt', 'steer', 'continue', 'verify'];

const withoutNul = is('a string with no NUL character', (value) => typeof value === 'string' && !value.includes('\0'));

const argument: Check = (value, path) => {
  name(value, path);
  withoutNul(value, path);
};

function orFalse(check: Check): Check {
  return (value, path) => {
    if (value !== false && value !== undefined) check(value, path);
  };
}

/** A row under a new name must be whole: `lacks` says what it is missing. */
function table(
  known: readonly string[],
  checks: Record<string, Check>,
  lacks: (row: Record<string, unknown>) => string | undefined,
): Check {
  return orFalse((rows, path) => {
    mapOf(orFalse(shape(checks)))(rows, path);
    for (const [key, row] of Object.entries(rows as object)) {
      if (RESERVED_NAMES.includes(key)) refuse(`${path} cannot have a row named '${key}'.`);
      const missing = row !== undefined && !known.includes(key) && lacks(row || {});
      if (missing) refuse(`${path}.${key} is not built in, so it needs ${missing}. ${suggest(key, known)}`);
    }
  });
}

const guard: Checks<Guard> = { when: callback, text: name };

const paceSignal: Checks<PaceSignal> = {
  count: callback,
  nudge: orFalse(integer(1)),
  stop: orFalse(integer(1)),
  text: name,
  status: oneOf('stalled', 'max_rounds', 'stop_condition'),
};

const checkFields = shape({
  workspace: orFunction(argument),
  sandbox: (value, path) =>
    isRecord(value)
      ? callback(value.run, `${path}.run`)
      : oneOf('workspace', 'read-only', 'network', 'none')(value, path),
  readable: listOf(argument),
  commits: boolean,
  env: (value, path) => {
    mapOf(withoutNul)(value, path);
    if (Object.keys(value as object).some((key) => !/^[^=\0]+$/.test(key))) {
      refuse(`${path} has a name that is empty, or holds '=' or a NUL character.`);
    }
  },
  timeoutMs: milliseconds(1),
  limits: shape({ memoryMb: integer(1), cpuSeconds: integer(1), processes: integer(1) }),
  guards: table(GUARD_NAMES, guard, (row) => (row.when && row.text ? undefined : '`when` and `text`')),
  pace: table(PACE_NAMES, paceSignal, (row) =>
    row.count && (row.nudge ? row.text : row.stop) ? undefined : '`count`, and `stop` or else `nudge` with `text`',
  ),
  verify: argument,
} satisfies Checks<CodeOptions>);

export const checkCode: Check = (value, path) => {
  checkFields(value, path);
  const options = value as CodeOptions;
  if (options.limits && options.sandbox === 'none')
    refuse(`${path}.limits needs a sandbox, and ${path}.sandbox is 'none'.`);
  for (const key of ['env', 'readable', 'limits'] as const) {
    if (typeof options.sandbox !== 'object' || options[key] === undefined) continue;
    refuse(`${path}.${key} does not reach a Sandbox of your own. Set it in ${path}.sandbox.run instead.`);
  }
};
