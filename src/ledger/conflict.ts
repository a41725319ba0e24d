import { RookeryError } from '../core/errors.js';
import type { NodeSpec } from './protocol.js';

type Kind = Pick<NodeSpec, 'kind' | 'agent'>;

/** The error for using the id of a run that is of another kind than the one `wanted`. */
export function runConflict(known: Kind & { id: string }, wanted: Kind): RookeryError {
  const is = known.agent
    ? `a conversation of the agent ${known.agent}`
    : known.kind === 'engine'
      ? 'a tree of engines'
      : 'a run of items';
  const advice = wanted.agent
    ? 'this conversation another id'
    : wanted.kind === 'engine'
      ? 'this engine another id'
      : 'these items another runId';
  return new RookeryError('run_conflict', `The run ${known.id} is ${is}. Give ${advice}.`);
}
