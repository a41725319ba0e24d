// An engine's sandbox: for its blocks, its commands and its `code.verify`.
import type { CodeSession, Surroundings } from '../../code/session.js';
import { shellWith } from '../../code/shell.js';
import type { Shell } from '../../core/shell.js';
import type { Settings } from '../options/settings.js';
import type { EngineNode, Spawned } from '../tree/node.js';

function surroundingsOf({ services, tree }: EngineNode): Surroundings {
  return { ledgerPath: services.ledger.path, keys: () => tree.secrets.values };
}

async function openCode(node: EngineNode, { code = {} }: Settings): Promise<CodeSession> {
  const { openCodeSession } = await import('../../code/session.js');
  return openCodeSession(code, surroundingsOf(node));
}

/** Gives the engine its code session, and what must agree before its turns end. */
export async function equip(spawned: Spawned, settings: Settings): Promise<void> {
  const { node, options } = spawned;
  spawned.code = settings.mode === 'code' ? await openCode(node, settings) : undefined;
  if (spawned.code) spawned.review = spawned.code.review;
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
