// Handing due jobs and conversations to processes, and taking them back.
import { runIdOf } from '../../core/ids.js';
import { failure, isPause } from '../../core/result.js';
import type { PostRequest } from '../inbox.js';
import {
  type DueJob,
  isConversation,
  type JobEnding,
  type JobOperations,
  type JobState,
  servingKey,
  type Taken,
} from '../jobs.js';
import { given, PARKED_NODE, parsed, toJson } from '../rows.js';
import type { Handlers, Transaction } from '../transaction.js';
import { restore } from './files.js';
import { evictDead, leasesUnder, leasesWhere, ownership } from './leases.js';
import { mark } from './marks.js';
import { currentPost, endPost, findPost, rest } from './posts.js';
import { fireSchedules } from './schedules.js';
import { cancelTasks } from './tasks.js';
import { expireWaits } from './waits.js';
import { CANCELLED_JOB, unparkAll } from './wake.js';

/** A job that brings its process down would otherwise do so for ever. High, since the jobs beside it are lost too. */
const MAX_LOSSES = 10;

const ABANDONED = failure({
  name: 'RookeryError',
  code: 'worker_lost',
  message: `${MAX_LOSSES} workers have been lost while they ran this job.`,
});

type Row = Record<'takes' | 'losses' | 'wakes' | 'cancelled' | 'again', number> &
  Record<'input' | 'customer' | 'owner', string | null> & { state: JobState; due_at: number | null };

async function jobOf(tx: Transaction, id: string): Promise<Row | undefined> {
  return (await tx.query<Row>('SELECT * FROM rookery_jobs WHERE id = ?', id))[0];
}

/** Marks the job as running if it meets the condition, and returns its new row. */
async function start(tx: Transaction, id: string, condition: string, losses: 0 | 1): Promise<Row | undefined> {
  const sql = `UPDATE rookery_jobs SET state = 'running', takes = takes + 1, losses = losses + ?, due_at = NULL,
    ending = NULL, paused_by = NULL WHERE id = ? AND ${condition} RETURNING *`;
  return (await tx.query<Row>(sql, losses, id))[0];
}

/** Ends a running job, or the post of a conversation, which then goes on to its next. */
async function end(tx: Transaction, id: string, taskId: string | undefined, ending: JobEnding): Promise<undefined> {
  if (taskId === undefined) {
    const sql = `UPDATE rookery_jobs SET state = 'ended', ending = ?, due_at = NULL, paused_by = NULL
      WHERE id = ? AND state = 'running'`;
    await tx.defer(id, sql, toJson(ending), id);
    await tx.change(runIdOf(id));
    return;
  }
  // One that failed before it was taken up again would keep its waits open.
  if (ending.status === 'failed') await cancelTasks(tx, id, ending);
  await endPost(tx, id, taskId, ending);
  await tx.defer(id, 'UPDATE rookery_jobs SET losses = 0 WHERE id = ?', id);
  await rest(tx, id);
}

/** Ends work that its engine or item has not ended. */
async function cutShort(
  tx: Transaction,
  id: string,
  taskId: string | undefined,
  ending: JobEnding,
): Promise<undefined> {
  await cancelTasks(tx, id, ending);
  await end(tx, id, taskId, ending);
}

type Served =
  'enrol' | 'isServed' | 'dueJobs' | 'nextDueAt' | 'orphans' | 'markQueued' | 'jobFor' | 'takeJob' | 'partWithJob';

export const delivery: Handlers<Pick<JobOperations, Served>> = {
  async enrol(tx, { agent, kind }) {
    await tx.query(
      'INSERT INTO rookery_agents VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET kind = excluded.kind',
      agent,
      kind,
    );
    await evictDead(tx, servingKey(agent));
  },

  async isServed(tx, { agent }) {
    return (await leasesUnder(tx, servingKey(agent))).some(({ live }) => live);
  },

  async dueJobs(tx, { agent, limit }) {
    const sql = 'SELECT ref, turn, id FROM rookery_jobs WHERE agent = ? AND due_at <= ? ORDER BY due_at, ref LIMIT ?';
    return tx.query<DueJob>(sql, agent, tx.now, limit);
  },

  async nextDueAt(tx, { agent }) {
    const sql = 'SELECT due_at FROM rookery_jobs WHERE agent = ? AND due_at IS NOT NULL ORDER BY due_at LIMIT 1';
    return (await tx.query<{ due_at: number }>(sql, agent))[0]?.due_at;
  },

  async orphans(tx, { agent }) {
    const running = "SELECT id FROM rookery_jobs WHERE agent = ? AND state = 'running'";
    const ids = (await tx.query<{ id: string }>(running, agent)).map(({ id }) => id);
    if (ids.length === 0) return [];
    const leases = await leasesWhere(tx, `l.node_id IN (${running})`, agent);
    const owned = new Set(leases.filter(({ live }) => live).map(({ key }) => key));
    return ids.filter((id) => !owned.has(id));
  },

  async markQueued(tx, { jobs }) {
    await tx.query(
      `UPDATE rookery_jobs AS j SET state = 'queued', due_at = NULL, ending = NULL, paused_by = NULL
        FROM ${given(tx.dialect, { ref: 'BIGINT', turn: 'BIGINT' })}
        WHERE j.ref = given.ref AND j.turn = given.turn AND j.due_at IS NOT NULL`,
      JSON.stringify(jobs),
    );
  },

  async jobFor(tx, { ref, turn }) {
    const sql = "SELECT id FROM rookery_jobs WHERE ref = ? AND turn = ? AND (state = 'queued' OR due_at IS NOT NULL)";
    return (await tx.query<{ id: string }>(sql, ref, turn))[0]?.id;
  },

  async takeJob(tx, { id }) {
    const due = await start(tx, id, "state <> 'running' AND (state IN ('due', 'queued') OR due_at IS NOT NULL)", 0);
    // The caller has the lease, so whoever was running it has gone, perhaps without acting on a wake.
    const job = due ?? (await start(tx, id, "state = 'running'", 1));
    if (!job) return undefined;
    const isOrphan = !due;
    // A cancel that came since the lease was claimed was meant for earlier work, and must be delivered before this
    // begins.
    await ownership.takeNotices(tx, {});
    if (isOrphan) await unparkAll(tx, id);
    const isWoken = await expireWaits(tx, id);
    if (isConversation(id)) await fireSchedules(tx, id);
    const post = isConversation(id) ? await currentPost(tx, id) : undefined;
    if (job.cancelled) return cutShort(tx, id, undefined, CANCELLED_JOB);
    if ((isConversation(id) && !post) || (await tx.findNode(id))?.activity === PARKED_NODE)
      return void (await rest(tx, id));
    if (isOrphan && job.losses >= MAX_LOSSES) return cutShort(tx, id, post?.task_id, ABANDONED);

    const { takes, wakes, again, input, customer } = isWoken ? ((await jobOf(tx, id)) as Row) : job;
    const taken: Taken = { takes, wakes, again: again === 1 };
    if (!post) return { ...taken, ...parsed<object>({ input }), ...JSON.parse(customer ?? '{}') };
    await tx.defer(id, "UPDATE rookery_posts SET state = 'begun', due_at = 0 WHERE ref = ?", post.ref);
    await mark(tx, id, 'task', post.task_id);
    const { prompt, ...payer }: PostRequest = JSON.parse(post.request as string);
    await restore(tx, id, [prompt]);
    return { ...taken, ...payer, post: { taskId: post.task_id, prompt, owner: job.owner } };
  },

  async partWithJob(tx, { id, taskId, parting, wakes, budgetOf, renewsAt }) {
    const ending = typeof parting === 'string' ? undefined : Object.assign({ status: parting.status }, parting);
    const isOver = ending && !isPause(ending.status);
    if (isOver && !isConversation(id)) return end(tx, id, undefined, ending);
    const job = await jobOf(tx, id);
    if (job?.state !== 'running') return;
    if (isConversation(id)) await tx.defer(id, 'DELETE FROM rookery_events WHERE run = ?', id);
    if (isOver) return end(tx, id, taskId, ending);
    if (job.cancelled) return cutShort(tx, id, undefined, CANCELLED_JOB);
    const isCancelled = taskId !== undefined && (await findPost(tx, id, taskId))?.state === 'ended';
    if (isCancelled || job.wakes !== wakes) await unparkAll(tx, id);
    const pause = ending && !isCancelled && job.wakes === wakes ? { ending, budgetOf, renewsAt } : undefined;
    if (pause && taskId !== undefined) {
      const { status, reason } = pause.ending;
      await mark(tx, id, 'result', `${taskId}\n${toJson({ status, reason: reason?.slice(0, 400) })}\n${job.takes}`);
    }
    await rest(tx, id, pause);
  },
};
