// An engine's sandbox: for its blocks, its commands and its `code.verify`.
import type { Review } from '../../code/review.js';
import type { CodeSession, Surroundings } from '../../code/session.js';
import { shellWith } from '../../code/shell.js';
import type { Shell } from '../../core/shell.js';
import type { Settings } from '../options/settings.js';
import type { EngineNode, Spawned } from '../tree/node.js';

function surroundingsOf({ services, tree }: EngineNode): Surroundings {
  return { ledgerPath: services.ledger.path, keys: () => tree.secrets.values };
}

export async function openCode(node: EngineNode, { code = {} }: Settings): Promise<CodeSession> {
  const { openCodeSession } = await import('../../code/session.js');
  return openCodeSession(code, surroundingsOf(node));
}

/** In tool mode an inherited `verify` does not count: a child does a part of the work, and the check is of the whole. */
export async function reviewFor({ node, options, code }: Spawned, settings: Settings): Promise<Review | undefined> {
  if (code) return code.review;
  return options.code?.verify === undefined ? undefined : (await openCode(node, settings)).verify;
}

const shells = new WeakMap<Spawned, Shell>();

export function shellOf(spawned: Spawned): Shell {
  return (...request) => {
    const shell = shells.get(spawned) ?? shellWith(spawned.settings.code, surroundingsOf(spawned.node));
    shells.set(spawned, shell);
    return shell(...request);
  };
}
