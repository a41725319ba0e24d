// A conversation's posts, and when it or a job next needs a process.
import { runIdOf } from '../../core/ids.js';
import type { Ending } from '../../core/result.js';
import type { NewPost } from '../inbox.js';
import { isConversation, type JobEnding, type JobState } from '../jobs.js';
import { PARKED_NODE, subtree, toJson, within } from '../rows.js';
import type { Transaction } from '../transaction.js';
import { stow } from './files.js';
import { mark } from './marks.js';
import { makeDue } from './wake.js';

export interface PostColumns {
  ref: number;
  task_id: string;
  state: 'queued' | 'begun' | 'ended';
  due_at: number;
  fingerprint: string;
  /** The task that it was sent into as a steering message, whose `ref` is `mail`. */
  steers: string | null;
  mail: number | null;
  request: string | null;
  ending: string | null;
}

export type Pause = Pick<Ending, 'budgetOf' | 'renewsAt'> & { ending: JobEnding };

const OPEN = "run = ? AND state <> 'ended'";

export async function findPost(tx: Transaction, runId: string, taskId: string): Promise<PostColumns | undefined> {
  return (await tx.query<PostColumns>('SELECT * FROM rookery_posts WHERE run = ? AND task_id = ?', runId, taskId))[0];
}

export async function openPosts(tx: Transaction, runId: string): Promise<Pick<PostColumns, 'task_id' | 'due_at'>[]> {
  return tx.query(`SELECT task_id, due_at FROM rookery_posts WHERE ${OPEN} ORDER BY state, ref`, runId);
}

/** The post whose turn it is: the one that has begun, or else the first stored of those that are due. */
export async function currentPost(tx: Transaction, runId: string): Promise<PostColumns | undefined> {
  const sql = `SELECT * FROM rookery_posts WHERE ${OPEN} AND due_at <= ? ORDER BY state, ref LIMIT 1`;
  return (await tx.query<PostColumns>(sql, runId, tx.now))[0];
}

export async function addPost(
  tx: Transaction,
  post: Omit<NewPost, 'agent'>,
  steering?: { task: string; mail: number },
) {
  await tx.defer(
    post.runId,
    `INSERT INTO rookery_posts (run, task_id, state, due_at, fingerprint, steers, mail, request)
      VALUES (?, ?, 'queued', ?, ?, ?, ?, ?)`,
    post.runId,
    post.taskId,
    post.at ?? 0,
    post.fingerprint,
    steering?.task ?? null,
    steering?.mail ?? null,
    toJson({ ...post.request, prompt: await stow(tx, post.runId, post.request.prompt) }),
  );
  await tx.change(post.runId);
}

/** Only the first ending is recorded. A post that was to steer this task, and was not read, gets a task of its own. */
export async function endPost(tx: Transaction, runId: string, taskId: string, ending: JobEnding): Promise<void> {
  // A task that completed has its prompt among its steps.
  const sql = `UPDATE rookery_posts SET state = 'ended', ending = ?${ending.status === 'completed' ? ', request = NULL' : ''}
    WHERE ${OPEN} AND task_id = ? RETURNING ref`;
  if ((await tx.query(sql, toJson(ending), runId, taskId)).length === 0) return;
  await tx.change(runId);
  await mark(tx, runId, 'result', taskId);
  const steering = `SELECT ref, mail FROM rookery_posts WHERE ${OPEN} AND steers = ?`;
  for (const { ref, mail } of await tx.query<PostColumns>(steering, runId, taskId)) {
    const unread = await tx.query('DELETE FROM rookery_mail WHERE ref = ? RETURNING ref', mail);
    const change = unread.length > 0 ? 'steers = NULL' : "state = 'ended', request = NULL";
    await tx.query(`UPDATE rookery_posts SET ${change} WHERE ref = ?`, ref);
  }
}

/** The earliest time at which one of its waits, posts or schedules falls due. */
async function nextTimer(tx: Transaction, id: string): Promise<number | undefined> {
  const { soonest } = await tx.one<{ soonest: number | null }>(
    `SELECT min(due_at) AS soonest FROM (
      SELECT due_at FROM rookery_waits WHERE status = 'pending' AND ${within('node_id')}
      UNION ALL SELECT due_at FROM rookery_posts WHERE ${OPEN} AND due_at > ?
      UNION ALL SELECT due_at FROM rookery_schedules WHERE run = ?) AS timers`,
    ...subtree(id),
    id,
    tx.now,
    id,
  );
  return soonest ?? undefined;
}

/** Gives a job that no process has, and that has not ended for good, the state that its work calls for. */
export async function rest(tx: Transaction, id: string, pause?: Pause): Promise<void> {
  await tx.change(runIdOf(id));
  const isIdle = isConversation(id) && !(await currentPost(tx, id));
  const held = isIdle ? undefined : pause;
  if (!isIdle && !held && (await tx.findNode(id))?.activity !== PARKED_NODE) return makeDue(tx, 'id = ?', id);
  const dueAt = Math.min((await nextTimer(tx, id)) ?? Infinity, held?.renewsAt ?? Infinity);
  await tx.defer(
    id,
    'UPDATE rookery_jobs SET state = ?, turn = turn + 1, due_at = ?, ending = ?, paused_by = ? WHERE id = ?',
    isIdle ? 'ended' : 'held',
    dueAt === Infinity ? null : dueAt,
    toJson(held?.ending),
    held?.budgetOf ?? null,
    id,
  );
}

/** For after a conversation's posts or schedules have changed. One that has paused tries again. */
export async function replan(tx: Transaction, runId: string): Promise<void> {
  const { state } = await tx.one<{ state: JobState }>('SELECT state FROM rookery_jobs WHERE id = ?', runId);
  if (state !== 'running') await rest(tx, runId);
}
