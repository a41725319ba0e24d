// What people say to a run while it goes: messages, decisions and cancellation.
import { boolean, string } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import { runIdOf } from '../../core/ids.js';
import type { Decision, Operations } from '../protocol.js';
import { isWithin, toJson } from '../rows.js';
import { type Handlers, notFound, type Transaction } from '../transaction.js';
import type { ApprovalView, Controls } from '../views.js';
import { evictDead, notify, signalOwner } from './leases.js';
import { cancelTasks } from './tasks.js';
import { cancelJobs, jobStates, wakeJobs } from './wake.js';

const MAX_MAIL = 1000;

export async function findApproval(tx: Transaction, id: string) {
  const [approval] = await tx.query<{ node_id: string; status: ApprovalView['status']; decision: string | null }>(
    `SELECT n.id AS node_id, a.status, a.decision
      FROM rookery_approvals a JOIN rookery_tasks t ON t.ref = a.task JOIN rookery_nodes n ON n.ref = t.node WHERE a.id = ?`,
    id,
  );
  return approval;
}

export const steering: Handlers<
  Pick<Operations & Controls, 'send' | 'mail' | 'ask' | 'asked' | 'decide' | 'cancel' | 'giveUp'>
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
    await tx.query('INSERT INTO rookery_mail (node, body) VALUES (?, ?)', node.ref, toJson(text));
    await signalOwner(tx, { kind: 'mail', nodeId });
  },

  async mail(tx, { nodeId }) {
    const sql = 'SELECT ref, body FROM rookery_mail WHERE node = ? ORDER BY ref';
    const rows = await tx.query<{ ref: number; body: string }>(sql, (await tx.node(nodeId)).ref);
    return rows.map(({ ref, body }) => ({ id: ref, text: JSON.parse(body) }));
  },

  async ask(tx, approval) {
    const { id, name, args, exact } = approval;
    const known = await findApproval(tx, id);
    if (known?.decision) return JSON.parse(known.decision);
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

  async decide(tx, { id, approved, reason }) {
    boolean(approved, 'approved');
    if (reason !== undefined) string(reason, 'reason');
    const known = await findApproval(tx, id);
    if (!known) throw notFound('approval', id);
    if (known.decision) return { ...JSON.parse(known.decision), fresh: false };
    if (known.status === 'withdrawn') {
      throw new RookeryError(
        'approval_withdrawn',
        `Approval ${JSON.stringify(id)} is no longer wanted: its task has ended.`,
      );
    }
    const decision: Decision = reason === undefined ? { approved } : { approved, reason };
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
    if (!(await tx.findNode(id)) && (await jobStates(tx, id)).length === 0) throw notFound('run, engine or item', id);
    const live = await evictDead(tx, id);
    for (const lease of live)
      await notify(tx, lease, { kind: 'cancel', nodeId: isWithin(id, lease.key) ? id : lease.key });
    const reason = 'Cancelled while no process was running it.';
    const orphans = await cancelTasks(tx, id, live, { status: 'cancelled', reason });
    const unstarted = new Set(await cancelJobs(tx, id));
    if (unstarted.size > 0) await tx.change(runIdOf(id));
    for (const nodeId of orphans) unstarted.delete(nodeId);
    return { signalled: live.length, cancelled: orphans.length + unstarted.size };
  },

  async giveUp(tx, { id, reason }) {
    await cancelTasks(tx, id, [], { status: 'cancelled', reason });
  },
};
