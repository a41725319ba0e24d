// What decisions, budgets and cancellations mean for submitted jobs. It is written in their own transactions, so it
// happens whichever process they come from.
import { lineage } from '../../core/ids.js';
import type { JobEnding, JobState } from '../jobs.js';
import { subtree, toJson, within } from '../rows.js';
import type { Transaction } from '../transaction.js';

export const CANCELLED_JOB: JobEnding = { status: 'cancelled', reason: 'The job was cancelled.' };

/** Whether the job `j` ended without completing. Read as text, since Postgres cannot parse JSON that spells out a NUL. */
export const JOB_FELL_SHORT = `j.state = 'ended' AND j.ending NOT LIKE '{"status":"completed"%'`;

/** Makes the held jobs around a node due. A running one is marked, since it may be about to be held for this very thing. */
export async function wakeJobs(tx: Transaction, nodeId: string): Promise<void> {
  const scope = subtree(lineage(nodeId)[1] ?? nodeId);
  await tx.query(
    `UPDATE rookery_jobs SET state = 'due', turn = turn + 1, ending = NULL WHERE ${within('id')} AND state = 'held'`,
    ...scope,
  );
  await tx.query(`UPDATE rookery_jobs SET woken = 1 WHERE ${within('id')} AND state = 'running'`, ...scope);
}

/** Ends the jobs at or under a node, and returns their ids. One that has an owner is only marked, for that owner to end. */
export async function cancelJobs(tx: Transaction, id: string): Promise<string[]> {
  const open = `${within('id')} AND state <> 'ended'`;
  const ended = await tx.query<{ id: string }>(
    `UPDATE rookery_jobs SET state = 'ended', ending = ?
      WHERE ${open} AND id NOT IN (SELECT node_id FROM rookery_leases) RETURNING id`,
    toJson(CANCELLED_JOB),
    ...subtree(id),
  );
  await tx.query(`UPDATE rookery_jobs SET cancelled = 1 WHERE ${open}`, ...subtree(id));
  // A job whose child was cancelled has lost any approval that it was waiting for.
  await wakeJobs(tx, id);
  return ended.map((job) => job.id);
}

/** The states that the jobs at or under a node are in. */
export async function jobStates(tx: Transaction, id: string): Promise<JobState[]> {
  const sql = `SELECT DISTINCT state FROM rookery_jobs WHERE ${within('id')}`;
  return (await tx.query<{ state: JobState }>(sql, ...subtree(id))).map(({ state }) => state);
}
