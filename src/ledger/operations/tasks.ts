import type { Fence, Operations, TaskRow, TaskSpec, TaskState } from '../protocol.js';
import {
  isWithin,
  parsed,
  subtree,
  type TaskColumns,
  toJson,
  toTaskState,
  UNFINISHED,
  UNFINISHED_SQL,
  within,
} from '../rows.js';
import type { Handlers, Transaction } from '../transaction.js';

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
  node.task = { id: task.taskId, ref };
}

/** Ends the unfinished tasks of a subtree, but for those under the `spared` leases. Returns their nodes. */
export async function cancelTasks(
  tx: Transaction,
  id: string,
  spared: Fence[],
  { status, reason, error }: Pick<TaskState, 'status' | 'reason' | 'error'>,
): Promise<string[]> {
  const unfinished = await tx.query<{ node_id: string; id: string }>(
    `SELECT n.id AS node_id, t.id FROM rookery_nodes n JOIN rookery_tasks t ON t.node = n.ref
      WHERE ${within('n.id')} AND t.status IN ${UNFINISHED_SQL}`,
    ...subtree(id),
  );
  const orphans = unfinished.filter((task) => !spared.some((lease) => isWithin(task.node_id, lease.key)));
  for (const task of orphans)
    await tasks.updateTask(tx, { nodeId: task.node_id, taskId: task.id, status, reason, error });
  return orphans.map((task) => task.node_id);
}

export const tasks: Handlers<Pick<Operations, 'openTask' | 'lastTask' | 'updateTask'>> = {
  async openTask(tx, task) {
    const ref = await tx.findTask(task);
    if (ref === undefined) return create(tx, task);
    const known = await read(tx, task.nodeId, ref);
    if (known.fingerprint === task.fingerprint && known.status !== 'completed') {
      const { nodeId, taskId } = task;
      await tasks.updateTask(tx, { nodeId, taskId, status: 'running', reason: undefined, error: undefined });
      (await tx.change(nodeId)).last_task = ref;
      // A task may go on under new options, and its answer then rests on those.
      const { basis } = Object(task.meta);
      if (basis)
        await tx.query(
          'UPDATE rookery_tasks SET meta = ? WHERE ref = ?',
          toJson({ ...Object(known.meta), basis }),
          ref,
        );
    }
    return known;
  },

  async lastTask(tx, { nodeId }) {
    const ref = (await tx.findNode(nodeId))?.last_task;
    return ref ? read(tx, nodeId, ref) : undefined;
  },

  /** A field that is left out stays. `reason`, `error`, `degraded` or `value` given as `undefined` is cleared. */
  async updateTask(tx, update) {
    const ref = await tx.task(update);
    const node = await tx.change(update.nodeId);
    if (update.status && update.status !== 'running' && node.last_task === ref) node.wait = null;
    const given = (['reason', 'error', 'degraded', 'value'] as const).filter((column) => column in update);
    await tx.query(
      `UPDATE rookery_tasks SET status = coalesce(?, status), active_ms = coalesce(?, active_ms), updated_at = ?
        ${given.map((column) => `, ${column} = ?`).join('')} WHERE ref = ?`,
      update.status ?? null,
      update.activeMs ?? null,
      tx.now,
      ...given.map((column) => toJson(update[column])),
      ref,
    );
    if (update.status && !UNFINISHED.includes(update.status)) {
      await tx.query("UPDATE rookery_approvals SET status = 'withdrawn' WHERE task = ? AND status = 'pending'", ref);
    }
  },
};
