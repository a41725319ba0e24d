import { RookeryError } from '../core/errors.js';
import type { NodeSpec } from './protocol.js';

/** The error for giving engines the id of a run of items, or items that of a tree of engines. */
export function runConflict({ id, kind }: Pick<NodeSpec, 'id' | 'kind'>): RookeryError {
  const advice =
    kind === 'engine'
      ? 'a tree of engines. Give these items another runId'
      : 'a run of items. Give this engine another id';
  return new RookeryError('run_conflict', `The run ${id} is ${advice}.`);
}
