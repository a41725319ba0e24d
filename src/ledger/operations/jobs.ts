// Submitting jobs, and reading their results.

import { RookeryError } from '../../core/errors.js';
import { runConflict } from '../conflict.js';
import { isSubmitted, type JobOperations, SUBMITTED } from '../jobs.js';
import { given, parsed, subtree, toJson, toNode, within } from '../rows.js';
import { type Handlers, notFound } from '../transaction.js';
import { setBar } from './bars.js';
import { nodes } from './nodes.js';
import { announce, JOB_FELL_SHORT, makeDue, wakeJobs } from './wake.js';

export const jobs: Handlers<Pick<JobOperations, 'submit' | 'resumeJobs' | 'jobsOf' | 'jobResults'>> = {
  async submit(tx, { runId, agent, budget, jobs, context, accounts }) {
    const run = await tx.findNode(runId);
    if (run && run.kind !== 'group') throw runConflict(toNode(run), { kind: 'group' });
    const rows = JSON.stringify(jobs.map(({ id, input }) => ({ id, input: toJson(input) })));
    const table = given(tx.dialect, { id: 'TEXT', input: 'TEXT' });
    const differing = `SELECT j.id FROM ${table} JOIN rookery_jobs j ON j.id = given.id
      WHERE j.agent <> ? OR j.input IS DISTINCT FROM given.input LIMIT 1`;
    const [changed] = run ? await tx.query<{ id: string }>(differing, rows, agent) : [];
    if (changed) {
      const message = `The job ${changed.id} was submitted with another agent or input. Give this one a key or a run of its own.`;
      throw new RookeryError('task_changed', message);
    }
    await nodes.attach(tx, { id: runId, kind: 'group', purpose: agent, budget, meta: SUBMITTED });
    // Without a WHERE, SQLite would take the ON for part of a join.
    await tx.query(
      `INSERT INTO rookery_jobs (id, agent, state, due_at, customer, input) SELECT id, ?, 'due', ?, ?, input FROM ${table}
        WHERE true ON CONFLICT (id) DO NOTHING`,
      agent,
      tx.now,
      toJson({ context, accounts }),
      rows,
    );
    await announce(tx, agent);
  },

  async resumeJobs(tx, { runId }) {
    await setBar(tx, await tx.change(runId), false);
    await wakeJobs(tx, runId);
    const fellShort = `${within('id')} AND ${JOB_FELL_SHORT}`;
    await tx.query(
      `UPDATE rookery_jobs AS j SET losses = 0, cancelled = 0, again = 1 WHERE ${fellShort}`,
      ...subtree(runId),
    );
    await makeDue(tx, fellShort, ...subtree(runId));
  },

  async jobsOf(tx, { runId }) {
    if (!isSubmitted(await nodes.node(tx, { id: runId }))) throw notFound('submitted run', runId);
    return tx.query(`SELECT id, agent FROM rookery_jobs WHERE ${within('id')} ORDER BY ref`, ...subtree(runId));
  },

  async jobResults(tx, { ids }) {
    await tx.flush();
    const rows = await tx.query<{ id: string; ending: string | null; usage: string | null }>(
      `SELECT given.id, j.ending, (SELECT spent FROM rookery_nodes n WHERE n.id = j.id) AS usage
        FROM ${given(tx.dialect, { id: 'TEXT' })} LEFT JOIN rookery_jobs j ON j.id = given.id
        WHERE j.ending IS NOT NULL OR j.id IS NULL`,
      JSON.stringify(ids.map((id) => ({ id }))),
    );
    return rows.map(({ id, ...columns }) => ({ id, ...parsed<object>(columns) }));
  },
};
