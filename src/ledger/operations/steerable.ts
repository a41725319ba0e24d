// Whether an engine will ever read a message from a person. The command line and the dashboard both ask here.
import { isRecord } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import { lineage, pathOf, runIdOf } from '../../core/ids.js';
import { type NodeColumns, type TaskColumns, toNode, UNFINISHED } from '../rows.js';
import { type Handlers, notFound, type Transaction } from '../transaction.js';
import type { Controls, Steerability } from '../views.js';
import { leaseOver } from './leases.js';
import { endedOnOwnBudget } from './pauses.js';
import { leaveMail } from './steering.js';
import { jobStates } from './wake.js';

/** How many of an engine's latest messages are known again by their keys. */
const MAX_KEYS = 20;

async function hasChildren(tx: Transaction, id: string): Promise<boolean> {
  return (await tx.query('SELECT 1 FROM rookery_nodes WHERE id > ? AND id < ? LIMIT 1', `${id}/`, `${id}0`)).length > 0;
}

async function steerability(tx: Transaction, node: NodeColumns): Promise<Steerability> {
  const refusal = (why: string) => ({ refusal: `${pathOf(node.id)} ${why}, so it would never see the message.` });
  const sql = 'SELECT status, paused_by FROM rookery_tasks WHERE ref = ?';
  const [task] = await tx.query<Pick<TaskColumns, 'status' | 'paused_by'>>(sql, node.last_task);
  const isLive = !node.stopped && Boolean((await leaseOver(tx, node.id))?.live);
  if (task && endedOnOwnBudget(node, task)) return refusal('has ended on its own budget');
  if (task && UNFINISHED.includes(task.status))
    return { when: isLive && task.status === 'running' ? 'next_request' : 'next_run' };
  if (node.agent) return { when: 'next_prompt' };

  const { meta } = toNode(node);
  const isDelegated = node.origin_task !== null && isRecord(meta);
  if (!task) {
    if (await hasChildren(tx, node.id)) return refusal('has no task of its own, only children');
    const isComing = isLive || (await jobStates(tx, lineage(node.id)[1] ?? node.id)).some((state) => state !== 'ended');
    return isComing ? { when: 'next_prompt' } : refusal('has no task, and no process has it');
  }
  if (isDelegated) return refusal(task.status === 'completed' ? 'has completed' : 'has ended its one task');
  // A task that ended without completing continues if it is asked for again.
  if (task.status !== 'completed') return { when: 'next_run' };
  // A program may call an engine again. The command line calls only the lead, and only with a new task.
  const byCommand = Object(toNode(await tx.node(runIdOf(node.id))).meta).startedBy === 'rookery run';
  return isLive && !byCommand ? { when: 'next_prompt' } : refusal('has completed');
}

async function engine(tx: Transaction, nodeId: string) {
  const node = await tx.node(nodeId, 'engine');
  if (node.kind !== 'engine') throw notFound('engine', nodeId);
  return node;
}

export const steerable: Handlers<Pick<Controls, 'steer' | 'steerability'>> = {
  steerability: async (tx, { nodeId }) => steerability(tx, await engine(tx, nodeId)),

  async steer(tx, { nodeId, text, key }) {
    const node = await engine(tx, nodeId);
    const keys: string[] = JSON.parse(node.steer_keys ?? '[]');
    if (key !== undefined && keys.includes(key)) return undefined;
    const standing = await steerability(tx, node);
    if ('refusal' in standing) throw new RookeryError('engine_stopped', standing.refusal);
    await leaveMail(tx, nodeId, text);
    // So that other pages show the message.
    await tx.change(nodeId);
    if (key === undefined) return standing.when;
    node.steer_keys = JSON.stringify([...keys, key].slice(-MAX_KEYS));
    await tx.query('UPDATE rookery_nodes SET steer_keys = ? WHERE ref = ?', node.steer_keys, node.ref);
    return standing.when;
  },
};
