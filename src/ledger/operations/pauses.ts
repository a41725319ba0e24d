// Which budget a task is paused by, and what becomes of that pause when the budget is raised.
import { isRecord } from '../../core/check.js';
import type { Budget } from '../../core/usage.js';
import type { NodeColumns, TaskColumns } from '../rows.js';
import { toJson } from '../rows.js';
import type { Transaction } from '../transaction.js';

/** In `paused_by`, where a budget's name would be: that budget has been raised since. */
export const RAISED = '';

/** A delegated child that has spent its own budget has reported that to its parent, and will not go on. */
export function endedOnOwnBudget(
  node: Pick<NodeColumns, 'id' | 'origin_task' | 'spec'>,
  { paused_by }: Pick<TaskColumns, 'paused_by'>,
): boolean {
  return paused_by === node.id && node.origin_task !== null && isRecord(JSON.parse(node.spec).meta);
}

export function isSameBudget(one: Budget | undefined, other: Budget | undefined): boolean {
  return one?.usd === other?.usd && one?.tokens === other?.tokens;
}

/** Replaces the reason of the tasks that a budget had paused, if one of its limits is now higher. */
export async function noteRaise(tx: Transaction, budgetOf: string, was: Budget | undefined, now: Budget) {
  if (!(['usd', 'tokens'] as const).some((unit) => (now[unit] ?? Infinity) > (was?.[unit] ?? Infinity))) return;
  const paused = await tx.query<Pick<NodeColumns, 'id' | 'origin_task' | 'spec'> & { task: number }>(
    `SELECT n.id, n.origin_task, n.spec, t.ref AS task FROM rookery_tasks t JOIN rookery_nodes n ON n.ref = t.node
      WHERE t.status <> 'completed' AND t.status = 'budget_exceeded' AND t.paused_by = ?`,
    budgetOf,
  );
  const reason = toJson(`It paused on the budget of ${budgetOf}, which has been raised since.`);
  for (const node of paused) {
    if (endedOnOwnBudget(node, { paused_by: budgetOf })) continue;
    await tx.query('UPDATE rookery_tasks SET paused_by = ?, reason = ? WHERE ref = ?', RAISED, reason, node.task);
    await tx.change(node.id);
  }
}
