// What people say to a run while it goes: messages, decisions and cancellation.
import { boolean, string } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import { runIdOf } from '../../core/ids.js';
import { CANCELLED } from '../../core/result.js';
import type { Decision, Operations } from '../protocol.js';
import { isWithin, subtree, toJson, UNFINISHED_SQL, within } from '../rows.js';
import { type Handlers, notFound, type Transaction } from '../transaction.js';
import type { ApprovalView, Controls } from '../views.js';
import { setBar } from './bars.js';
import { evictDead, notify, signalOwner } from './leases.js';
import { nodes } from './nodes.js';
import { cancelTasks, meetsCancel } from './tasks.js';
import { cancelJobs, jobStates, wakeJobs } from './wake.js';

const MAX_MAIL = 1000;

/** A message, with the task that was unfinished when it was sent, if one was. */
type MailBody = string | { text: string; task: number };

export async function findApproval(tx: Transaction, id: string) {
  const [approval] = await tx.query<{ node_id: string; status: ApprovalView['status']; decision: string | null }>(
    `SELECT n.id AS node_id, a.status, a.decision
      FROM rookery_approvals a JOIN rookery_tasks t ON t.ref = a.task JOIN rookery_nodes n ON n.ref = t.node WHERE a.id = ?`,
    id,
  );
  return approval;
}

export const steering: Handlers<
  Pick<Operations & Controls, 'send' | 'mail' | 'ask' | 'asked' | 'withdraw' | 'decide' | 'cancel' | 'giveUp'>
> = {
  async send(tx, { nodeId, text }) {
    string(text, 'text');
    const node = await tx.node(nodeId, 'engine');
    if (node.kind !== 'engine') throw notFound('engine', nodeId);
    const { waiting } = await tx.one<{ waiting: number }>(
      'SELECT count(*) AS waiting FROM rookery_mail WHERE node = ?',
      node.ref,
    );
    if (waiting >= MAX_MAIL) {
      throw new RookeryError('mailbox_full', `${JSON.stringify(nodeId)} already has ${MAX_MAIL} messages waiting.`);
    }
    const sql = `SELECT ref FROM rookery_tasks WHERE ref = ? AND status IN ${UNFINISHED_SQL}`;
    const [during] = await tx.query<{ ref: number }>(sql, node.last_task);
    const body: MailBody = during ? { text, task: during.ref } : text;
    await tx.query('INSERT INTO rookery_mail (node, body) VALUES (?, ?)', node.ref, toJson(body));
    await signalOwner(tx, { kind: 'mail', nodeId });
  },

  async mail(tx, { nodeId }) {
    const sql = 'SELECT ref, body FROM rookery_mail WHERE node = ? ORDER BY ref';
    const node = await tx.node(nodeId);
    return (await tx.query<{ ref: number; body: string }>(sql, node.ref)).map(({ ref: id, body }) => {
      const mail: MailBody = JSON.parse(body);
      if (typeof mail === 'string') return { id, text: mail };
      return { id, text: mail.text, ...(mail.task !== node.last_task && { overdue: true as const }) };
    });
  },

  async ask(tx, approval) {
    const { id, name, args, exact } = approval;
    const known = await findApproval(tx, id);
    if (known?.decision) return JSON.parse(known.decision);
    if (await meetsCancel(tx, approval)) return { approved: false, reason: CANCELLED.reason };
    await tx.query(
      `INSERT INTO rookery_approvals (id, task, status, asked_at, request) VALUES (?, ?, 'pending', ?, ?)
        ON CONFLICT (id) DO UPDATE SET status = 'pending'`,
      id,
      await tx.task(approval),
      tx.now,
      toJson({ name, args, exact }),
    );
    await tx.change(approval.nodeId);
    return undefined;
  },

  async asked(tx, { id }) {
    const [row] = await tx.query<{ request: string }>('SELECT request FROM rookery_approvals WHERE id = ?', id);
    return row && JSON.parse(row.request);
  },

  async withdraw(tx, { reason, ...task }) {
    const { nodeId, taskId } = task;
    const held = await tx.query<{ ref: number; node_id: string; request: string }>(
      `SELECT a.ref, n.id AS node_id, a.request
          FROM rookery_nodes n JOIN rookery_tasks t ON t.node = n.ref JOIN rookery_approvals a ON a.task = t.ref
          WHERE ${within('n.id')} AND a.status = 'pending' AND (n.id <> ? OR t.id = ?) ORDER BY a.ref`,
      ...subtree(nodeId),
      nodeId,
      taskId,
    );
    const delegated = (await nodes.started(tx, { id: nodeId, originTask: taskId })).filter(({ meta }) => meta);
    const own = held.filter(({ node_id }) => node_id === nodeId || delegated.some(({ id }) => isWithin(node_id, id)));
    for (const { ref, node_id } of own) {
      const sql = "UPDATE rookery_approvals SET status = 'withdrawn', decision = ? WHERE ref = ?";
      await tx.query(sql, toJson({ approved: false, reason }), ref);
      await tx.change(node_id);
    }
    return own.map(({ node_id, request }) => ({ ...JSON.parse(request), nodeId: node_id }));
  },

  async decide(tx, { id, approved, reason, always }) {
    boolean(approved, 'approved');
    if (reason !== undefined) string(reason, 'reason');
    const known = await findApproval(tx, id);
    if (!known) throw notFound('approval', id);
    if (known.status === 'withdrawn') {
      throw new RookeryError(
        'approval_withdrawn',
        `Approval ${JSON.stringify(id)} is no longer wanted: its task has ended, or another has taken over.`,
      );
    }
    if (known.decision) return { ...JSON.parse(known.decision), fresh: false };
    const decision: Decision = { approved, ...(reason !== undefined && { reason }), ...(always && { always }) };
    await tx.query(
      'UPDATE rookery_approvals SET status = ?, decided_at = ?, decision = ? WHERE id = ?',
      approved ? 'approved' : 'denied',
      tx.now,
      toJson(decision),
      id,
    );
    await tx.change(known.node_id);
    await signalOwner(tx, { kind: 'decision', nodeId: known.node_id, approvalId: id, decision });
    await wakeJobs(tx, known.node_id);
    return { ...decision, fresh: true };
  },

  async cancel(tx, { id }) {
    // A job has no node until a worker has taken it.
    const node = await tx.findNode(id);
    if (!node && (await jobStates(tx, id)).length === 0) throw notFound('run, engine or item', id);
    if (node) await setBar(tx, node, true);
    const live = await evictDead(tx, id);
    for (const lease of live)
      await notify(tx, lease, { kind: 'cancel', nodeId: isWithin(id, lease.key) ? id : lease.key });
    const reason = live.length > 0 ? CANCELLED.reason : 'Cancelled while no process was running it.';
    const ended = await cancelTasks(tx, id, { status: 'cancelled', reason });
    const unstarted = new Set(await cancelJobs(tx, id));
    if (unstarted.size > 0) await tx.change(runIdOf(id));
    for (const nodeId of ended) unstarted.delete(nodeId);
    return { signalled: live.length, cancelled: ended.length + unstarted.size };
  },

  async giveUp(tx, { id, reason }) {
    await cancelTasks(tx, id, { status: 'cancelled', reason });
  },
};
