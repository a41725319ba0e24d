import { CANCELLED } from '../../core/result.js';
import type { Operations, TaskKey, TaskRow, TaskSpec, TaskState, TaskUpdate } from '../protocol.js';
import {
  PARKED_NODE,
  parsed,
  staysEnded,
  subtree,
  type TaskColumns,
  toJson,
  toTaskState,
  UNFINISHED,
  UNFINISHED_SQL,
  within,
} from '../rows.js';
import type { Handlers, Transaction } from '../transaction.js';
import { isBarred, setBar } from './bars.js';
import { ownership } from './leases.js';
import { mark, markChild } from './marks.js';
import { nodes } from './nodes.js';
import { endedOnOwnBudget } from './pauses.js';

async function read(tx: Transaction, nodeId: string, ref: number): Promise<TaskRow> {
  const row = await tx.one<TaskColumns>('SELECT * FROM rookery_tasks WHERE ref = ?', ref);
  const { name, fingerprint, meta } = row;
  return { ...parsed<TaskSpec>({ name, fingerprint, meta }), nodeId, taskId: row.id, ...toTaskState(row) };
}

async function create(tx: Transaction, task: TaskSpec): Promise<undefined> {
  const node = await tx.change(task.nodeId);
  const { ref } = await tx.one<{ ref: number }>(
    `INSERT INTO rookery_tasks (node, id, status, opened_at, updated_at, active_ms, name, fingerprint, meta)
      VALUES (?, ?, 'running', ?, ?, 0, ?, ?, ?) RETURNING ref`,
    node.ref,
    task.taskId,
    tx.now,
    tx.now,
    toJson(task.name),
    toJson(task.fingerprint),
    toJson(task.meta),
  );
  node.last_task = ref;
  node.task = { id: task.taskId, ref, status: 'running' };
  await markChild(tx, node.id, ref, 'running');
}

/**
 * Whether the task is cancelled. If so, this process collects its signals now instead of at its next poll, so that the
 * signal for that cancel cannot come late and end work that is asked for afterwards.
 */
export async function meetsCancel(tx: Transaction, key: TaskKey): Promise<boolean> {
  await tx.task(key);
  if ((await tx.node(key.nodeId)).task?.status !== 'cancelled') return false;
  await ownership.takeNotices(tx, {});
  return true;
}

/** For a node that this transaction has changed. If the task is run again, its waits open again. */
export async function withdrawWaits(tx: Transaction, nodeId: string, task: number): Promise<void> {
  const sql = "UPDATE rookery_waits SET status = 'withdrawn' WHERE task = ? AND status = 'pending'";
  if (!tx.inConversation(nodeId)) await tx.defer(task, sql, task);
  else
    for (const { id } of await tx.query<{ id: string }>(`${sql} RETURNING id`, task))
      await mark(tx, nodeId, 'waited', id);
}

/** A post may be cancelled after a process has taken it, and before its task is opened. */
async function isCancelledPost(tx: Transaction, { nodeId, taskId }: TaskKey): Promise<boolean> {
  const sql = "SELECT 1 FROM rookery_posts WHERE run = ? AND task_id = ? AND state = 'ended'";
  return (await tx.node(nodeId)).agent !== null && (await tx.query(sql, nodeId, taskId)).length > 0;
}

/** A field that is left out stays. `reason`, `error`, `degraded` or `value` given as `undefined` is cleared. */
async function write(tx: Transaction, update: TaskKey & TaskUpdate): Promise<undefined> {
  const ref = await tx.task(update);
  const node = await tx.change(update.nodeId);
  if (update.status && node.task) node.task.status = update.status;
  if (update.status && update.status !== 'running' && node.last_task === ref)
    node.activity = update.parked ? PARKED_NODE : null;
  const given = (['reason', 'error', 'degraded', 'value'] as const).filter((column) => column in update);
  const pausedBy = 'budgetOf' in update ? [update.budgetOf ?? null] : [];
  await tx.defer(
    ref,
    `UPDATE rookery_tasks SET status = coalesce(?, status), active_ms = coalesce(?, active_ms), updated_at = ?
      ${given.map((column) => `, ${column} = ?`).join('')} ${pausedBy.length > 0 ? ', paused_by = ?' : ''} WHERE ref = ?`,
    update.status ?? null,
    update.activeMs ?? null,
    tx.now,
    ...given.map((column) => toJson(update[column])),
    ...pausedBy,
    ref,
  );
  if (!update.status || UNFINISHED.includes(update.status)) return;
  await withdrawWaits(tx, node.id, ref);
  await markChild(tx, node.id, ref, update.status);
}

/** Ends the unfinished tasks of a subtree, and returns their nodes. */
export async function cancelTasks(
  tx: Transaction,
  id: string,
  { status, reason, error }: Pick<TaskState, 'status' | 'reason' | 'error'>,
): Promise<string[]> {
  const unfinished = await tx.query<Pick<TaskColumns, 'id' | 'paused_by'> & { node_id: string }>(
    `SELECT n.id AS node_id, t.id, t.paused_by FROM rookery_nodes n JOIN rookery_tasks t ON t.node = n.ref
      WHERE ${within('n.id')} AND t.status IN ${UNFINISHED_SQL}`,
    ...subtree(id),
  );
  for (const task of unfinished) {
    // Such a child had already ended, for a reason of its own.
    const why = endedOnOwnBudget(await tx.node(task.node_id), task) ? {} : { reason, error };
    await write(tx, { nodeId: task.node_id, taskId: task.id, status, ...why });
  }
  return unfinished.map((task) => task.node_id);
}

export const tasks: Handlers<Pick<Operations, 'openTask' | 'lastTask' | 'updateTask'>> = {
  async openTask(tx, { automatic, ...task }) {
    const { nodeId, taskId } = task;
    if (!automatic) await setBar(tx, await tx.node(nodeId), false);
    const barred = (await tx.lineage(nodeId)).find(isBarred);
    if (barred) await ownership.takeNotices(tx, {});
    const ref = await tx.findTask(task);
    if (ref === undefined) {
      await create(tx, task);
      if (automatic && (await isCancelledPost(tx, task))) return write(tx, { nodeId, taskId, ...CANCELLED });
      if (!barred) return undefined;
      const reason = `${barred.id} was cancelled. Spawn it again, or give it a task, before starting work below it.`;
      return write(tx, { nodeId, taskId, status: 'cancelled', reason });
    }
    const known = await read(tx, nodeId, ref);
    if (known.fingerprint === task.fingerprint && !staysEnded(known.status, automatic)) {
      await write(tx, { nodeId, taskId, status: 'running', reason: undefined, error: undefined, budgetOf: undefined });
      (await tx.change(nodeId)).last_task = ref;
      // A task may go on under new options, and its answer then rests on those.
      const { basis, context, accounts } = Object(task.meta);
      const renewed = Object.entries({ basis, context, accounts }).filter(([, value]) => value !== undefined);
      if (renewed.length > 0) {
        const meta = { ...Object(known.meta), ...Object.fromEntries(renewed) };
        await tx.query('UPDATE rookery_tasks SET meta = ? WHERE ref = ?', toJson(meta), ref);
      }
    }
    return known;
  },

  async lastTask(tx, { nodeId }) {
    const ref = (await tx.findNode(nodeId))?.last_task;
    return ref ? read(tx, nodeId, ref) : undefined;
  },

  async updateTask(tx, update) {
    const started = update.withChildren
      ? await nodes.started(tx, { id: update.nodeId, originTask: update.taskId })
      : [];
    for (const { id, meta } of started)
      if (meta) await cancelTasks(tx, id, { status: 'cancelled', reason: "Its parent's call ended." });
    if (!update.status || !(await meetsCancel(tx, update))) return write(tx, update);
    const { nodeId, taskId, activeMs } = update;
    await write(tx, { nodeId, taskId, activeMs });
    const { reason = CANCELLED.reason } = await read(tx, nodeId, await tx.task(update));
    return { status: 'cancelled', reason };
  },
};
