import type { RecordedTask, Recording } from '../recording.js';
import { type NodeColumns, parsed, subtree, type TaskColumns, toNode, within } from '../rows.js';
import type { Transaction } from '../transaction.js';
import { rootOf } from './runs.js';
import { steps } from './steps.js';

async function approvalsOf(tx: Transaction, task: number): Promise<RecordedTask['approvals']> {
  const rows = await tx.query<{ request: string; status: string; decision: string }>(
    "SELECT request, status, decision FROM rookery_waits WHERE task = ? AND kind = 'approval' ORDER BY ref",
    task,
  );
  return rows.map(({ request, status, decision }) => ({
    callId: JSON.parse(request).callId ?? '',
    ...(['approved', 'denied'].includes(status) && { decision: JSON.parse(decision) }),
  }));
}

export async function recording(tx: Transaction, { runId }: { runId: string }): Promise<Recording> {
  await tx.flush();
  await rootOf(tx, runId);
  const inRun = within('n.id');
  const nodes = await tx.query<NodeColumns>(
    `SELECT * FROM rookery_nodes n WHERE ${inRun} ORDER BY ref`,
    ...subtree(runId),
  );
  const rows = await tx.query<TaskColumns & { node_id: string; conversation: string | null }>(
    `SELECT t.*, n.id AS node_id, (SELECT conversation FROM rookery_rounds WHERE task = t.ref LIMIT 1) AS conversation
      FROM rookery_nodes n JOIN rookery_tasks t ON t.node = n.ref WHERE ${inRun} ORDER BY t.ref`,
    ...subtree(runId),
  );
  const tasks: RecordedTask[] = [];
  for (const { ref, node_id: nodeId, id: taskId, status, reason, error, degraded, meta, conversation } of rows) {
    tasks.push({
      nodeId,
      taskId,
      status,
      ...parsed<Partial<RecordedTask>>({ reason, error, degraded, meta }),
      ...(conversation?.includes('//') && { hadHistory: true }),
      approvals: await approvalsOf(tx, ref),
      steps: (await steps.steps(tx, { nodeId, taskId })).steps,
    });
  }
  const specs = nodes.map(toNode).map(({ id, kind, purpose, conversation, originTask, meta, agent }) => ({
    id,
    kind,
    purpose,
    conversation,
    originTask,
    meta,
    agent,
  }));
  return { nodes: specs, tasks };
}
