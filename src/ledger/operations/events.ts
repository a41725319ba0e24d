// The recent events of submitted jobs. They are written under their run's lock, so a later `ref` is a later commit.
import { runIdOf } from '../../core/ids.js';
import type { JobOperations } from '../jobs.js';
import { subtree, within } from '../rows.js';
import type { Handlers } from '../transaction.js';

const CHUNKS_AT_ONCE = 64;

export const events: Handlers<Pick<JobOperations, 'addEvents' | 'eventsAfter' | 'expireEvents'>> = {
  /** Drops the events of a worker whose job has since been taken again. */
  async addEvents(tx, { runId, chunks }) {
    const sql = `INSERT INTO rookery_events (run, job, added_at, body) SELECT ?, ?, ${tx.clock}, ?
      WHERE ? = (SELECT takes FROM rookery_jobs WHERE id = ?)`;
    for (const { id, takes, body } of chunks) await tx.defer(id, sql, runId, id, body, takes, id);
    // A conversation's followers watch its revision.
    if ((await tx.findNode(runId))?.agent) await tx.change(runId);
  },

  async eventsAfter(tx, { id, after }) {
    // Asked first, since a job's last events are written no later than its ending.
    const sql = `SELECT 1 FROM rookery_jobs WHERE ${within('id')} AND ending IS NULL LIMIT 1`;
    const unsettled = await tx.query(sql, ...subtree(id));
    const chunks = await tx.query<{ ref: number; body: string }>(
      `SELECT ref, body FROM rookery_events WHERE run = ? AND ref > ? AND ${within('job')} ORDER BY ref LIMIT ${CHUNKS_AT_ONCE}`,
      runIdOf(id),
      after,
      ...subtree(id),
    );
    return { chunks, last: unsettled.length === 0 && chunks.length < CHUNKS_AT_ONCE };
  },

  /** Rows that another process is deleting are left to it, so that the two cannot deadlock. */
  async expireEvents(tx, { olderThanMs }) {
    await tx.query(
      `DELETE FROM rookery_events WHERE ref IN (
        SELECT ref FROM rookery_events WHERE added_at < (SELECT ${tx.clock} - ?) ${tx.dialect === 'postgres' ? 'FOR UPDATE SKIP LOCKED' : ''})`,
      olderThanMs,
    );
  },
};
