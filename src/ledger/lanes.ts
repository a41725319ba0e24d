// On Postgres, the calls of a batch that cannot affect each other run side by side, and so share their round trips.
import { runIdOf } from '../core/ids.js';
import { isWrite } from './operations/table.js';
import type { Reach } from './preload.js';
import type { Invocation } from './wire.js';

/** Calls that run one after another. */
type Lane = Invocation[];

/**
 * The common operations that read and write nothing outside their own run, except for accounts and an owner's limit on
 * posts. On a rare path that goes further, they call `Transaction.demandTurn`.
 */
const WITHIN_RUN = new Set([
  ...['submit', 'post', 'claim', 'takeJob', 'partWithJob', 'release', 'addEvents'],
  ...['attach', 'updateNode', 'openTask', 'keepPrompt', 'updateTask', 'begin', 'finish', 'append', 'readmit'],
  ...['lastTask', 'steps', 'mail', 'handoff'],
]);

/**
 * The key of a single lane for all runs that use an account or an owner's limit on posts, since runs can share those.
 */
const SHARED = Symbol('shared');

/** Splits the calls into stages. Stages run one after another, and the lanes within a stage run concurrently. */
export function stagesOf(calls: Invocation[], reaches: Map<Invocation, Reach>): Lane[][] {
  // The lease by which a process serves an agent is in no run, so this returns '' for it.
  const runOf = (call: Invocation) => runIdOf(reaches.get(call)?.nodes[0] ?? '');
  const shares = (call: Invocation) => reaches.get(call)?.accounts.length || Object(call[1]).ownersLimit !== undefined;
  const sharing = new Set(calls.filter(shares).map(runOf));
  const stages: { kind: 'runs' | 'reads' | 'alone'; lanes: Map<unknown, Lane> }[] = [];

  for (const call of calls) {
    const run = WITHIN_RUN.has(call[0]) && runOf(call);
    // A fenced call must know whether its writer's earlier calls failed.
    const kind = run ? 'runs' : isWrite(call) || call[2] ? 'alone' : 'reads';
    const key = run ? (sharing.has(run) ? SHARED : run) : call;
    let stage = stages.at(-1);
    if (stage?.kind !== kind || kind === 'alone') {
      stage = { kind, lanes: new Map() };
      stages.push(stage);
    }
    const lane = stage.lanes.get(key) ?? [];
    stage.lanes.set(key, lane);
    lane.push(call);
  }
  return stages.map(({ lanes }) => [...lanes.values()]);
}
