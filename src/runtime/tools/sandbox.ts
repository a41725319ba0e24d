// An engine's sandbox: for its blocks, its commands and its `code.verify`.
import type { CodeSession, Surroundings } from '../../code/session.js';
import { shellWith } from '../../code/shell.js';
import type { CodeOptions } from '../../core/code.js';
import type { Shell } from '../../core/shell.js';
import type { Step } from '../../core/steps.js';
import type { Settings } from '../options/settings.js';
import type { EngineNode, Spawned } from '../tree/node.js';
import type { LiveCall, StandIn } from '../tree/types.js';

function surroundingsOf({ services, tree }: EngineNode): Surroundings {
  return { ledgerPath: services.ledger.path, keys: () => tree.secrets.values };
}

type Session = Pick<CodeSession, 'execute' | 'review' | 'verify'>;

/** Opens no sandbox and runs nothing. */
async function replayedCode(node: EngineNode, standIn: StandIn, options: CodeOptions): Promise<Session> {
  const { reviewTurn, verify } = await import('../../code/review.js');
  const check = (steps: readonly Step[]) => async () => standIn.verify((node.current as LiveCall).task.key, steps);
  return {
    execute: () => Promise.reject(new Error('No code runs in a replay.')),
    review: (request, signal) => reviewTurn(options, check(request.steps), request, signal),
    verify: ({ at, steps }, signal) => verify(options, check(steps), at, signal),
  };
}

async function openCode(node: EngineNode, { code = {} }: Settings): Promise<Session> {
  if (node.tree.standIn) return replayedCode(node, node.tree.standIn, code);
  const { openCodeSession } = await import('../../code/session.js');
  return openCodeSession(code, surroundingsOf(node));
}

/** Sets up the engine's code session, and the review that must pass before a turn ends. */
export async function equip(spawned: Spawned, settings: Settings): Promise<void> {
  const { node, options } = spawned;
  const session = settings.mode === 'code' ? await openCode(node, settings) : undefined;
  spawned.code = session;
  if (session) spawned.review = session.review;
  // In tool mode an inherited `verify` does not count: a child does a part of the work, and the check is of the whole.
  else spawned.review = options.code?.verify === undefined ? undefined : (await openCode(node, settings)).verify;
}

const shells = new WeakMap<Spawned, Shell>();

export function shellOf(spawned: Spawned): Shell {
  return (...request) => {
    const shell = shells.get(spawned) ?? shellWith(spawned.settings.code, surroundingsOf(spawned.node));
    shells.set(spawned, shell);
    return shell(...request);
  };
}
