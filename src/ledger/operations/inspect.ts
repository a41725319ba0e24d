import { hash } from 'node:crypto';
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
import { leasesUnder, unheardCancels } from './leases.js';
import { endedOnOwnBudget, RAISED } from './pauses.js';
import { rootOf, summarise } from './runs.js';
import { revisionOf, timeline } from './timeline.js';

/** The state of a run that can change without a write to the run. */
interface Owners {
  /** The keys of its live leases. */
  live: string[];
  /** The nodes whose cancellation their owners have not yet received. */
  cancelling: string[];
}

interface Circumstances {
  live: boolean;
  tasks: TaskColumns[];
  /** It has an approval pending. */
  asking: boolean;
  /** Its job or conversation is waiting or paused, which takes no process. */
  held: boolean;
  cancelling: boolean;
}

async function ownersOf(tx: Transaction, runId: string): Promise<Owners> {
  const leases = (await leasesUnder(tx, runId)).filter((lease) => lease.live);
  return { live: leases.map((lease) => lease.key), cancelling: await unheardCancels(tx, leases) };
}

/** The version includes the owners, since an owner can die, or receive a cancel, without writing to the run. */
function versionOf(root: NodeColumns, owners: Owners): string {
  return `${root.created_at}.${root.revision}.${hash('sha256', JSON.stringify(owners)).slice(0, 12)}`;
}

export async function version(tx: Transaction, { runId }: { runId: string }): Promise<string | undefined> {
  await tx.flush();
  const root = runId.includes('/') ? undefined : await tx.findNode(runId);
  return root && versionOf(root, await ownersOf(tx, runId));
}

/** A running node's state is what its machine last recorded. Any other rests, though its task may wait for a person. */
function stateOf(
  node: NodeColumns,
  { live, tasks, asking }: Circumstances,
): Pick<NodeView, 'state' | 'waitingFor' | 'overBudget'> {
  if (live && !node.stopped && tasks.some((task) => task.status === 'running')) return toActivity(node);
  const state = node.stopped ? 'stopped' : 'idle';
  if (asking) return { state, waitingFor: 'approval' };
  const last = tasks.find((task) => task.ref === node.last_task);
  if (last && endedOnOwnBudget(node, last)) return { state, overBudget: 'ended' };
  if (last?.status !== 'budget_exceeded') return { state };
  return last.paused_by === RAISED ? { state, overBudget: 'raised' } : { state, waitingFor: 'budget' };
}

function toTaskView(row: TaskColumns): TaskView {
  const times = { openedAt: row.opened_at, updatedAt: row.updated_at };
  return { taskId: row.id, ...parsed<{ name?: string }>({ name: row.name }), ...toTaskState(row), ...times };
}

function toNodeView(row: NodeColumns, activity: Circumstances): NodeView {
  const { restarts, ...node } = toNode(row);
  const status = activity.tasks.find((task) => task.ref === row.last_task)?.status ?? 'idle';
  const needsProcess = status === 'running' || (status === 'suspended' && !activity.held);
  return {
    ...node,
    parentId: parentIdOf(row.id),
    ...stateOf(row, activity),
    status: needsProcess && !activity.live ? 'interrupted' : status,
    ...(activity.cancelling && (status === 'cancelled' || status === 'idle') && { cancelling: true }),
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

async function nodesOf(tx: Transaction, runId: string, revision: number, owners: Owners, asking: Set<string>) {
  const changed = `${within('n.id')} AND n.revision > ?`;
  const params = [...subtree(runId), revision];
  const nodes = await tx.query<NodeColumns>(`SELECT * FROM rookery_nodes n WHERE ${changed} ORDER BY ref`, ...params);
  const tasks = byNode(
    await tx.query<TaskColumns>(
      `SELECT t.ref, t.node, t.id, t.status, t.opened_at, t.updated_at, t.active_ms, t.degraded, t.name, t.reason, t.error,
          t.paused_by
        FROM rookery_nodes n JOIN rookery_tasks t ON t.node = n.ref WHERE ${changed} ORDER BY t.ref`,
      ...params,
    ),
  );
  const heldJobs = `SELECT j.id FROM rookery_jobs j WHERE ${within('j.id')} AND j.state = 'held'`;
  const isSuspended = [...tasks.values()].flat().some(({ status }) => status === 'suspended');
  const held = isSuspended ? await tx.query<{ id: string }>(heldJobs, ...subtree(runId)) : [];
  const covering = (ids: string[]) => {
    const tops = new Set(ids);
    return (id: string) => lineage(id).some((each) => tops.has(each));
  };
  const isLive = covering(owners.live);
  const isCancelling = covering(owners.cancelling);
  const isHeld = covering(held.map(({ id }) => id));
  return nodes.map((node) =>
    toNodeView(node, {
      live: isLive(node.id),
      held: isHeld(node.id),
      cancelling: isCancelling(node.id),
      tasks: tasks.get(node.ref) ?? [],
      asking: asking.has(node.id),
    }),
  );
}

export async function inspect(tx: Transaction, query: TimelineQuery): Promise<RunView> {
  const page = await timeline(tx, query);
  const root = await rootOf(tx, query.runId);
  const owners = await ownersOf(tx, root.id);
  const version = versionOf(root, owners);
  const approvals = await approvalsOf(tx, query);
  const asking = new Set(approvals.filter(({ status }) => status === 'pending').map(({ nodeId }) => nodeId));
  // When owners have come or gone, any node's state may have changed.
  const sameOwners = query.since?.split('.')[2] === version.split('.')[2];
  const nodes = await nodesOf(tx, root.id, sameOwners ? revisionOf(root, query.since) : -1, owners, asking);
  return { ...(await summarise(tx, root)), version, nodes, approvals, ...page };
}

function requestIn(json: string): Pick<ApprovalView, 'name' | 'args'> {
  const { name, args } = JSON.parse(json);
  return { name, args };
}
