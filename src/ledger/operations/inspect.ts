import { createHash } from 'node:crypto';
import { groupBy } from '../../core/group.js';
import { lineage, parentIdOf } from '../../core/ids.js';
import {
  type NodeColumns,
  parsed,
  subtree,
  type TaskColumns,
  toActivity,
  toNode,
  toTaskState,
  within,
} from '../rows.js';
import type { Transaction } from '../transaction.js';
import type { ApprovalView, NodeView, RunView, TaskView, TimelineQuery } from '../views.js';
import { leasesUnder } from './leases.js';
import { rootOf, summarise } from './runs.js';
import { revisionOf, timeline } from './timeline.js';

interface Circumstances {
  live: boolean;
  tasks: TaskColumns[];
  /** It has an approval pending. */
  asking: boolean;
}

async function liveKeys(tx: Transaction, runId: string): Promise<string[]> {
  return (await leasesUnder(tx, runId)).filter((lease) => lease.live).map((lease) => lease.key);
}

/** An owner's death changes the run without a write, so the version says who is alive. */
function versionOf(root: NodeColumns, live: string[]): string {
  return `${root.created_at}.${root.revision}.${createHash('sha256').update(live.join('\n')).digest('hex').slice(0, 12)}`;
}

export async function version(tx: Transaction, { runId }: { runId: string }): Promise<string | undefined> {
  await tx.flush();
  const root = runId.includes('/') ? undefined : await tx.findNode(runId);
  return root && versionOf(root, await liveKeys(tx, runId));
}

/** A running node's state is what its machine last recorded. Any other rests, though its task may wait for a person. */
function stateOf(node: NodeColumns, { live, tasks, asking }: Circumstances): Pick<NodeView, 'state' | 'waitingFor'> {
  if (live && !node.stopped && tasks.some((task) => task.status === 'running')) return toActivity(node);
  const state = node.stopped ? 'stopped' : 'idle';
  if (asking) return { state, waitingFor: 'approval' };
  const paused = tasks.some((task) => task.ref === node.last_task && task.status === 'budget_exceeded');
  return paused ? { state, waitingFor: 'budget' } : { state };
}

function toTaskView(row: TaskColumns): TaskView {
  const times = { openedAt: row.opened_at, updatedAt: row.updated_at };
  return { taskId: row.id, ...parsed<{ name?: string }>({ name: row.name }), ...toTaskState(row), ...times };
}

function toNodeView(row: NodeColumns, activity: Circumstances): NodeView {
  const { restarts, ...node } = toNode(row);
  const status = activity.tasks.find((task) => task.ref === row.last_task)?.status ?? 'idle';
  return {
    ...node,
    parentId: parentIdOf(row.id),
    ...stateOf(row, activity),
    status: !activity.live && (status === 'running' || status === 'suspended') ? 'interrupted' : status,
    createdAt: row.created_at,
    updatedAt: row.updated_at,
    tasks: activity.tasks.map(toTaskView),
  };
}

function byNode<Row extends { node: number }>(rows: Row[]): Map<number, Row[]> {
  return groupBy(rows, (row) => row.node);
}

export async function approvalsOf(tx: Transaction, { runId }: { runId: string }): Promise<ApprovalView[]> {
  type Row = Record<'id' | 'node_id' | 'task_id' | 'request', string> &
    Pick<ApprovalView, 'status'> & { asked_at: number; decided_at: number; decision: string | null };
  const rows = await tx.query<Row>(
    `SELECT a.*, t.id AS task_id
      FROM rookery_nodes n JOIN rookery_tasks t ON t.node = n.ref JOIN rookery_waits a ON a.task = t.ref
      WHERE a.kind = 'approval' AND ${within('n.id')} ORDER BY a.ref`,
    ...subtree(runId),
  );
  return rows.map((row) => ({
    id: row.id,
    nodeId: row.node_id,
    taskId: row.task_id,
    ...requestIn(row.request),
    status: row.status,
    askedAt: row.asked_at,
    ...(row.decision && { decidedAt: row.decided_at, decision: JSON.parse(row.decision) }),
  }));
}

async function nodesOf(tx: Transaction, runId: string, revision: number, live: Set<string>, asking: Set<string>) {
  const changed = `${within('n.id')} AND n.revision > ?`;
  const params = [...subtree(runId), revision];
  const nodes = await tx.query<NodeColumns>(`SELECT * FROM rookery_nodes n WHERE ${changed} ORDER BY ref`, ...params);
  const tasks = byNode(
    await tx.query<TaskColumns>(
      `SELECT t.ref, t.node, t.id, t.status, t.opened_at, t.updated_at, t.active_ms, t.degraded, t.name, t.reason, t.error
        FROM rookery_nodes n JOIN rookery_tasks t ON t.node = n.ref WHERE ${changed} ORDER BY t.ref`,
      ...params,
    ),
  );
  return nodes.map((node) =>
    toNodeView(node, {
      live: lineage(node.id).some((id) => live.has(id)),
      tasks: tasks.get(node.ref) ?? [],
      asking: asking.has(node.id),
    }),
  );
}

export async function inspect(tx: Transaction, query: TimelineQuery): Promise<RunView> {
  const page = await timeline(tx, query);
  const root = await rootOf(tx, query.runId);
  const live = await liveKeys(tx, root.id);
  const version = versionOf(root, live);
  const approvals = await approvalsOf(tx, query);
  const asking = new Set(approvals.filter(({ status }) => status === 'pending').map(({ nodeId }) => nodeId));
  // When owners have come or gone, any node's state may have changed.
  const sameOwners = query.since?.split('.')[2] === version.split('.')[2];
  const nodes = await nodesOf(tx, root.id, sameOwners ? revisionOf(root, query.since) : -1, new Set(live), asking);
  return { ...(await summarise(tx, root)), version, nodes, approvals, ...page };
}

function requestIn(json: string): Pick<ApprovalView, 'name' | 'args'> {
  const { name, args } = JSON.parse(json);
  return { name, args };
}
