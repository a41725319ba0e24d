// What people say to a run while it goes: messages and cancellation.
import { string } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import { runIdOf } from '../../core/ids.js';
import { CANCELLED } from '../../core/result.js';
import type { Operations } from '../protocol.js';
import { isWithin, toJson, UNFINISHED_SQL } from '../rows.js';
import { type Handlers, notFound, type Transaction } from '../transaction.js';
import type { Controls } from '../views.js';
import { setBar } from './bars.js';
import { evictDead, notify, signalOwner } from './leases.js';
import { endPost, openPosts, replan } from './posts.js';
import { cancelTasks } from './tasks.js';
import { cancelJobs, jobStates } from './wake.js';

const MAX_MAIL = 1000;

/** A message, with the task that was unfinished when it was sent, if one was. */
type MailBody = string | { text: string; task: number };

/** Returns the message's `ref`. */
export async function leaveMail(tx: Transaction, nodeId: string, text: string): Promise<number> {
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
  const { ref } = await tx.one<{ ref: number }>(
    'INSERT INTO rookery_mail (node, body) VALUES (?, ?) RETURNING ref',
    node.ref,
    toJson(body),
  );
  node.hasMail = true;
  await signalOwner(tx, { kind: 'mail', nodeId });
  return ref;
}

/** Cancels the tasks at and below a node, and tells their live owners. */
export async function cancelWork(tx: Transaction, id: string): Promise<{ signalled: number; ended: string[] }> {
  const live = await evictDead(tx, id);
  for (const lease of live)
    await notify(tx, lease, { kind: 'cancel', nodeId: isWithin(id, lease.key) ? id : lease.key });
  const reason = live.length > 0 ? CANCELLED.reason : 'Cancelled while no process was running it.';
  return { signalled: live.length, ended: await cancelTasks(tx, id, { status: 'cancelled', reason }) };
}

export const steering: Handlers<Pick<Operations & Controls, 'send' | 'mail' | 'cancel' | 'giveUp'>> = {
  async send(tx, { nodeId, text }) {
    await leaveMail(tx, nodeId, text);
  },

  async mail(tx, { nodeId }) {
    const sql = 'SELECT ref, body FROM rookery_mail WHERE node = ? ORDER BY ref';
    const node = await tx.node(nodeId);
    if (node.hasMail === false) return [];
    return (await tx.query<{ ref: number; body: string }>(sql, node.ref)).map(({ ref: id, body }) => {
      const mail: MailBody = JSON.parse(body);
      if (typeof mail === 'string') return { id, text: mail };
      return { id, text: mail.text, ...(mail.task !== node.last_task && { overdue: true as const }) };
    });
  },

  async cancel(tx, { id }) {
    // A job has no node until a worker has taken it.
    const node = await tx.findNode(id);
    if (!node && (await jobStates(tx, id)).length === 0) throw notFound('run, engine or item', id);
    if (node) await setBar(tx, node, true);
    const { signalled, ended } = await cancelWork(tx, id);
    if (node?.agent) {
      const posts = await openPosts(tx, id);
      for (const post of posts) await endPost(tx, id, post.task_id, CANCELLED);
      await replan(tx, id);
      return { signalled, cancelled: Math.max(posts.length, ended.length) };
    }
    const unstarted = new Set(await cancelJobs(tx, id));
    if (unstarted.size > 0) await tx.change(runIdOf(id));
    for (const nodeId of ended) unstarted.delete(nodeId);
    return { signalled, cancelled: ended.length + unstarted.size };
  },

  async giveUp(tx, { id, reason }) {
    await cancelTasks(tx, id, { status: 'cancelled', reason });
  },
};
