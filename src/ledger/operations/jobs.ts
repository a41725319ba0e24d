import { RookeryError } from '../../core/errors.js';
import { runIdOf } from '../../core/ids.js';
import { failure, isPause } from '../../core/result.js';
import {
  type DueJob,
  isSubmitted,
  type JobEnding,
  type JobOperations,
  type JobRow,
  type JobState,
  SUBMITTED,
  type Ticket,
} from '../jobs.js';
import { parsed, subtree, textArray, toJson, within } from '../rows.js';
import { type Handlers, notFound, type Transaction } from '../transaction.js';
import { setBar } from './bars.js';
import { nodes } from './nodes.js';
import { cancelTasks } from './tasks.js';
import { CANCELLED_JOB, JOB_FELL_SHORT, wakeJobs } from './wake.js';

const DUE_AT_ONCE = 1000;

/** A job that brings its worker down would otherwise do so for ever. High, since the jobs beside it are lost too. */
const MAX_LOSSES = 10;

const ABANDONED = failure({
  name: 'RookeryError',
  code: 'worker_lost',
  message: `${MAX_LOSSES} workers have been lost while they ran this job.`,
});

const RUNNABLE = "ref = ? AND turn = ? AND state IN ('due', 'queued', 'running')";

/** A table made from a JSON array, so that one statement serves any number of rows. */
export function given(columns: string): string {
  return `json_to_recordset(CAST(? AS JSON)) AS given (${columns})`;
}

type Progress = { state: JobState } & Record<'takes' | 'losses' | 'woken' | 'cancelled', number>;

async function progressOf(tx: Transaction, { ref, turn }: Ticket): Promise<Progress | undefined> {
  const sql = `SELECT state, takes, losses, woken, cancelled FROM rookery_jobs WHERE ${RUNNABLE}`;
  return (await tx.query<Progress>(sql, ref, turn))[0];
}

async function move(tx: Transaction, { ref, id }: { ref: number; id: string }, state: JobState, ending?: JobEnding) {
  await tx.query(
    'UPDATE rookery_jobs SET state = ?, ending = ?, turn = turn + ? WHERE ref = ?',
    state,
    toJson(ending),
    state === 'due' ? 1 : 0,
    ref,
  );
  await tx.change(runIdOf(id));
}

/** Ends a job that its engine or item has not ended. */
async function cutShort(tx: Transaction, job: { ref: number; id: string }, ending: JobEnding): Promise<undefined> {
  await cancelTasks(tx, job.id, ending);
  await move(tx, job, 'ended', ending);
}

export const jobs: Handlers<Omit<JobOperations, 'addEvents' | 'eventsAfter' | 'expireEvents'>> = {
  async submit(tx, { runId, agent, budget, jobs }) {
    const run = await tx.findNode(runId);
    if (run && run.kind !== 'group')
      throw new RookeryError('run_conflict', `The run ${runId} is a tree of engines. Give these jobs another runId.`);
    const rows = JSON.stringify(jobs.map(({ id, input }) => ({ id, input: toJson(input) })));
    const table = given('id TEXT, input TEXT');
    const [changed] = await tx.query<{ id: string }>(
      `SELECT j.id FROM ${table} JOIN rookery_jobs j ON j.id = given.id COLLATE "C"
        WHERE j.agent <> ? OR j.input IS DISTINCT FROM given.input LIMIT 1`,
      rows,
      agent,
    );
    if (changed) {
      const message = `The job ${changed.id} was submitted with another agent or input. Give this one a key or a run of its own.`;
      throw new RookeryError('task_changed', message);
    }
    await nodes.attach(tx, { id: runId, kind: 'group', purpose: agent, budget, meta: SUBMITTED });
    await tx.query(
      `INSERT INTO rookery_jobs (id, agent, state, input) SELECT id, ?, 'due', input FROM ${table} ON CONFLICT (id) DO NOTHING`,
      agent,
      rows,
    );
  },

  async resumeJobs(tx, { runId }) {
    await setBar(tx, await tx.change(runId), false);
    await wakeJobs(tx, runId);
    await tx.query(
      `UPDATE rookery_jobs j SET state = 'due', turn = turn + 1, ending = NULL, losses = 0, cancelled = 0, again = 1
        WHERE ${within('id')} AND ${JOB_FELL_SHORT}`,
      ...subtree(runId),
    );
  },

  async jobsOf(tx, { runId }) {
    if (!isSubmitted(await nodes.node(tx, { id: runId }))) throw notFound('submitted run', runId);
    return tx.query(`SELECT id, agent FROM rookery_jobs WHERE ${within('id')} ORDER BY ref`, ...subtree(runId));
  },

  async dueJobs(tx, { agents }) {
    return tx.query<DueJob>(
      `SELECT ref, turn, id, agent FROM rookery_jobs
        WHERE state = 'due' AND agent = ANY (CAST(? AS TEXT[])) ORDER BY ref LIMIT ${DUE_AT_ONCE}`,
      textArray(agents),
    );
  },

  async markQueued(tx, { tickets }) {
    await tx.query(
      `UPDATE rookery_jobs j SET state = 'queued' FROM ${given('ref BIGINT, turn INTEGER')}
        WHERE j.ref = given.ref AND j.turn = given.turn AND j.state = 'due'`,
      JSON.stringify(tickets),
    );
  },

  async jobFor(tx, { ref, turn }) {
    const [row] = await tx.query<DueJob & { takes: number; again: number; input: string | null }>(
      `SELECT ref, turn, id, agent, takes, again, input FROM rookery_jobs WHERE ${RUNNABLE}`,
      ref,
      turn,
    );
    return row && { ...row, again: row.again === 1, input: parsed<JobRow>({ input: row.input }).input };
  },

  async takeJob(tx, job) {
    const progress = await progressOf(tx, job);
    if (!progress) return undefined;
    if (progress.cancelled) return cutShort(tx, job, CANCELLED_JOB);
    const losses = progress.losses + (progress.state === 'running' ? 1 : 0);
    if (losses >= MAX_LOSSES) return cutShort(tx, job, ABANDONED);
    const sql = "UPDATE rookery_jobs SET state = 'running', takes = takes + 1, losses = ?, woken = 0 WHERE ref = ?";
    await tx.query(sql, losses, job.ref);
    return progress.takes + 1;
  },

  async partWithJob(tx, { parting, ...job }) {
    const progress = await progressOf(tx, job);
    if (progress?.takes !== job.takes) return;
    const ending = typeof parting === 'string' ? undefined : Object.assign({ status: parting.status }, parting);
    if (ending && !isPause(ending.status)) await move(tx, job, 'ended', ending);
    else if (progress.cancelled) await cutShort(tx, job, CANCELLED_JOB);
    else if (progress.woken || parting === 'drained') await move(tx, job, 'due');
    else await move(tx, job, 'held', ending);
  },

  async jobResults(tx, { ids }) {
    const rows = await tx.query<{ id: string; ending: string | null; usage: string | null }>(
      `SELECT given.id, j.ending, (SELECT spent FROM rookery_nodes n WHERE n.id = j.id) AS usage
        FROM unnest(CAST(? AS TEXT[])) AS given (id) LEFT JOIN rookery_jobs j ON j.id = given.id COLLATE "C"
        WHERE j.ending IS NOT NULL OR j.id IS NULL`,
      textArray(ids),
    );
    return rows.map(({ id, ...columns }) => ({ id, ...parsed<object>(columns) }));
  },
};
