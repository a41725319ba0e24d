import { createRequire } from 'node:module';
import type * as Croner from 'croner';
import { refuse } from '../../core/check.js';
import { messageOf } from '../../core/errors.js';
import type { ScheduleSpec } from '../inbox.js';
import type { Transaction } from '../transaction.js';
import { addPost, findPost } from './posts.js';

/** The first of the schedule's times that is later than `now`. Undefined if there is none. */
export function nextTime({ cron, timeZone }: ScheduleSpec, now: number): number | undefined {
  // Loaded with `require`, since a transaction must not await anything but its store.
  const { Cron }: typeof Croner = createRequire(import.meta.url)('croner');
  try {
    const times = new Cron(cron, { timezone: timeZone });
    // In the hour that the clocks repeat, the next time on the wall may be one that has passed.
    let next = times.nextRun(new Date(now));
    while (next && next.getTime() <= now) next = times.nextRun(next);
    return next?.getTime();
  } catch (error) {
    return refuse(
      `The cron line ${JSON.stringify(cron)} cannot be read: ${messageOf(error).replace('CronPattern: ', '')}`,
    );
  }
}

/** Makes one post for each schedule whose time has come, unless its last post is still waiting for its turn. */
export async function fireSchedules(tx: Transaction, runId: string): Promise<void> {
  type Row = { name: string; due_at: number; last_post: string | null; spec: string };
  const sql = 'SELECT * FROM rookery_schedules WHERE run = ? AND due_at <= ? ORDER BY due_at, name';
  for (const { name, due_at, last_post, spec: json } of await tx.query<Row>(sql, runId, tx.now)) {
    const spec: ScheduleSpec = JSON.parse(json);
    let taskId = last_post;
    if (taskId === null || (await findPost(tx, runId, taskId))?.state !== 'queued') {
      taskId = `${name}@${new Date(due_at).toISOString()}`;
      if (!(await findPost(tx, runId, taskId)))
        await addPost(tx, { runId, taskId, request: spec.request, fingerprint: '' });
    }
    const next = nextTime(spec, tx.now);
    if (next === undefined) await tx.query('DELETE FROM rookery_schedules WHERE run = ? AND name = ?', runId, name);
    else
      await tx.query(
        'UPDATE rookery_schedules SET due_at = ?, last_post = ? WHERE run = ? AND name = ?',
        next,
        taskId,
        runId,
        name,
      );
  }
}
