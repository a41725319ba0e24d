// The user's functions that a task waits for. All run on the main thread, and each has `timeouts.stepMs` to answer.
import type { Awaitable } from '../core/async.js';
import { type Deadline, deadline } from '../core/awake.js';
import type { GateDecision } from '../core/engine.js';
import { messageOf, RookeryError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import type { ToolOutcome } from '../core/steps.js';
import { GUARDRAIL_ERROR, type Screened } from '../output/guard.js';

interface Failure {
  /** A sentence that names the hook. */
  message: string;
  /** The error's own message, unless the hook timed out. */
  threw?: string;
}

function failsTheCall({ message }: Failure): never {
  throw new RookeryError('hook_failed', message);
}

/** `instead` supplies the result of a hook that throws or times out. All fail closed: none lets work continue unchecked. */
const HOOKS = {
  gate: {
    name: 'A gate',
    instead: ({ threw, message }: Failure): GateDecision => ({
      deny: threw === undefined ? message : 'the gate failed',
    }),
  },
  needsApproval: { name: "A tool's needsApproval", instead: () => true },
  option: { name: "An option's function", instead: failsTheCall },
  toolSchema: {
    name: "The tool's schema",
    instead: ({ message }: Failure): ToolOutcome => ({ failure: 'bad_arguments', content: `Not run. ${message}` }),
  },
  guardrail: { name: 'A guardrail', instead: (): Screened => ({ blocked: GUARDRAIL_ERROR }) },
  outcomeCheck: {
    name: 'An outcome check',
    instead: ({ threw, message }: Failure) => `check_failed:${threw ?? message}`,
  },
  stopCallback: { name: 'A stop callback', instead: failsTheCall },
  finishGuard: { name: 'A finish guard', instead: failsTheCall },
  paceSignal: { name: 'A pace signal', instead: failsTheCall },
  outputSchema: { name: 'The output schema', instead: failsTheCall },
};

type Instead<Name extends keyof typeof HOOKS> = ReturnType<(typeof HOOKS)[Name]['instead']>;

export interface HookLimits {
  stepMs?: number;
  logger: Logger;
}

const LATE = Symbol('late');

export async function runHook<Name extends keyof typeof HOOKS, Answer>(
  hook: Name,
  { stepMs, logger }: HookLimits,
  call: () => Awaitable<Answer>,
): Promise<Answer | Instead<Name>> {
  const { name, instead } = HOOKS[hook];
  let timer: Deadline | undefined;
  try {
    return await new Promise<Answer>((resolve, reject) => {
      // Unreferenced, since a task that has been cancelled no longer waits for its hooks.
      if (stepMs) timer = deadline(stepMs, () => reject(LATE), { ref: false });
      Promise.resolve(call()).then(resolve, reject);
    });
  } catch (err) {
    const threw = err === LATE ? undefined : messageOf(err);
    const what = threw === undefined ? `did not answer within ${stepMs} ms` : 'threw';
    logger.error(threw === undefined ? {} : { err }, `${name} ${what}`);
    return instead({ threw, message: `${name} ${what}${threw === undefined ? '.' : `: ${threw}`}` }) as Instead<Name>;
  } finally {
    timer?.clear();
  }
}
