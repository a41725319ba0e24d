import type { Operations, TaskRow, TaskSpec } from '../protocol.js';
import { parsed, type TaskColumns, toJson, toTaskState, UNFINISHED } from '../rows.js';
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

export const tasks: Handlers<Pick<Operations, 'openTask' | 'lastTask' | 'updateTask'>> = {
  async openTask(tx, task) {
    const ref = await tx.findTask(task);
    if (ref === undefined) return create(tx, task);
    const known = await read(tx, task.nodeId, ref);
    if (known.fingerprint === task.fingerprint && known.status !== 'completed') {
      const { nodeId, taskId } = task;
      await tasks.updateTask(tx, { nodeId, taskId, status: 'running', reason: undefined, error: undefined });
      (await tx.change(nodeId)).last_task = ref;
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
    await tx.change(update.nodeId);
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
