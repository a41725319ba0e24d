// What answers, budgets and cancellations mean for jobs and conversations. It is written in their own transactions, so it
// happens whichever process they come from.
import { lineage, runIdOf } from '../../core/ids.js';
import { DUE_CHANNEL, type JobEnding, type JobState, servingKey } from '../jobs.js';
import { PARKED_NODE, subtree, toJson, within } from '../rows.js';
import type { SqlValue } from '../store.js';
import type { Transaction } from '../transaction.js';

export const CANCELLED_JOB: JobEnding = { status: 'cancelled', reason: 'The job was cancelled.' };

/** Whether the job `j` ended without completing. Read as text, since Postgres cannot parse JSON that spells out a NUL. */
export const JOB_FELL_SHORT = `j.state = 'ended' AND j.ending NOT LIKE '{"status":"completed"%'`;

/**
 * Tells this process that the agent has work due, if it serves that agent, and otherwise the others. On SQLite, the
 * others poll.
 */
export async function announce(tx: Transaction, agent: string, job?: string): Promise<void> {
  const nodeId = servingKey(agent, tx.owner.id);
  const token = await tx.once(`serving ${agent}`, async () => {
    const [own] = await tx.query<{ token: string }>('SELECT token FROM rookery_leases WHERE node_id = ?', nodeId);
    if (own) tx.fences.add(own.token);
    return own?.token;
  });
  // The lease may have been released since it was looked up.
  if (token && tx.fences.has(token)) tx.notices.push({ token, signal: { kind: 'due', nodeId, job } });
  else if (tx.dialect === 'postgres')
    await tx.once(`announce ${agent}`, () => tx.query(`SELECT pg_notify('${DUE_CHANNEL}', ?)`, agent));
}

export async function makeDue(tx: Transaction, condition: string, ...params: SqlValue[]): Promise<void> {
  const jobs = await tx.query<{ agent: string; id: string }>(
    `UPDATE rookery_jobs AS j SET state = 'due', due_at = ?, turn = turn + 1, ending = NULL, paused_by = NULL
      WHERE ${condition} RETURNING agent, id`,
    tx.now,
    ...params,
  );
  for (const agent of new Set(jobs.map((job) => job.agent)))
    await announce(tx, agent, jobs.length === 1 ? jobs[0]?.id : undefined);
}

async function unpark(tx: Transaction, id: string): Promise<void> {
  if ((await tx.findNode(id))?.activity === PARKED_NODE) (await tx.change(id)).activity = null;
}

/** For when it is not known which part of a job can go on. */
export async function unparkAll(tx: Transaction, id: string): Promise<void> {
  await tx.flush(runIdOf(id));
  const sql = `SELECT id FROM rookery_nodes WHERE ${within('id')} AND activity = '${PARKED_NODE}'`;
  for (const node of await tx.query<{ id: string }>(sql, ...subtree(id))) await unpark(tx, node.id);
}

/**
 * Lets the tasks from the root down to a node go on, and makes the held jobs around it due. A running job has the wake
 * counted, since it may be about to be held for this very thing. Returns that count.
 */
export async function wakeJobs(tx: Transaction, nodeId: string): Promise<number | undefined> {
  const ids = lineage(nodeId);
  for (const id of ids) await unpark(tx, id);
  const root = await tx.node(runIdOf(nodeId));
  const scope = subtree(root.kind === 'group' ? (ids[1] ?? nodeId) : root.id);
  await makeDue(tx, `${within('id')} AND state = 'held'`, ...scope);
  const sql = `UPDATE rookery_jobs SET wakes = wakes + 1 WHERE ${within('id')} AND state = 'running' RETURNING wakes`;
  return (await tx.query<{ wakes: number }>(sql, ...scope))[0]?.wakes;
}

/** Which accounts a running job is about to be paused by is not known, so each has the wake counted. */
export async function wakePausedBy(tx: Transaction, budgetOf: string): Promise<void> {
  await makeDue(tx, "paused_by = ? AND state = 'held'", budgetOf);
  await tx.query("UPDATE rookery_jobs SET wakes = wakes + 1 WHERE state = 'running'");
}

/** Ends the submitted jobs at or under a node, and returns their ids. One that has an owner is only marked, for that owner to end. */
export async function cancelJobs(tx: Transaction, id: string): Promise<string[]> {
  const open = `${within('id')} AND state <> 'ended' AND id LIKE '%/%'`;
  const ended = await tx.query<{ id: string }>(
    `UPDATE rookery_jobs SET state = 'ended', ending = ?, due_at = NULL, paused_by = NULL
      WHERE ${open} AND id NOT IN (SELECT node_id FROM rookery_leases) RETURNING id`,
    toJson(CANCELLED_JOB),
    ...subtree(id),
  );
  await tx.query(`UPDATE rookery_jobs SET cancelled = 1 WHERE ${open}`, ...subtree(id));
  // A job whose child was cancelled has lost that child's waits.
  await wakeJobs(tx, id);
  return ended.map((job) => job.id);
}

/** The states that the jobs at or under a node are in. */
export async function jobStates(tx: Transaction, id: string): Promise<JobState[]> {
  const sql = `SELECT DISTINCT state FROM rookery_jobs WHERE ${within('id')}`;
  return (await tx.query<{ state: JobState }>(sql, ...subtree(id))).map(({ state }) => state);
}
