import { type Checks, integer, shape, string } from '../../core/check.js';
import { timingOf } from '../../core/steps.js';
import { type NodeColumns, type StepColumns, subtree, toStep, within } from '../rows.js';
import type { Transaction } from '../transaction.js';
import type { Page, Reads, StepView, TimelineQuery, TimelineStep, TranscriptQuery } from '../views.js';
import { restore } from './files.js';
import { rootOf } from './runs.js';

const checkTimeline = shape(
  { runId: string, since: string, after: integer(0), limit: integer(0, 50_000) } satisfies Checks<TimelineQuery>,
  ['runId'],
);

const checkTranscript = shape(
  { nodeId: string, after: integer(0, 2 ** 31 - 1), limit: integer(1, 1000) } satisfies Checks<TranscriptQuery>,
  ['nodeId'],
);

type Row = StepColumns & { node_id: string; task_id: string };

const FACTS = `n.id AS node_id, t.id AS task_id, s.ref, s.n, s.kind, s.status, s.rewound, s.label, s.attempt, s.began_at,
  s.ended_at, s.usage, s.degraded, s.failure`;
const STEPS = 'rookery_steps s JOIN rookery_nodes n ON n.ref = s.node JOIN rookery_tasks t ON t.ref = s.task';

/** The revision that a version names, or -1 if it is not of this run: an id can be pruned and used again. */
export function revisionOf(root: NodeColumns, version = ''): number {
  const [, createdAt, revision] = /^(\d+)\.(\d{1,15})\./.exec(version) ?? [];
  return Number(createdAt) === root.created_at ? Number(revision) : -1;
}

function toView(row: Row): StepView {
  const step: StepView = Object.assign(toStep(row), { nodeId: row.node_id, taskId: row.task_id });
  Object.assign(step, timingOf(step.data));
  if (row.failure !== null) step.failure = JSON.parse(row.failure);
  if (row.rewound) step.rewound = true;
  return step;
}

/** `rows` has one more than `limit` if there is another page. */
function toPage(rows: Row[], limit: number, cursor: 'ref' | 'n', after: number): Page<StepView> {
  const steps = rows.slice(0, limit).map(toView);
  return rows.length > limit ? { steps, next: rows[limit - 1]?.[cursor] ?? after } : { steps };
}

export async function timeline(tx: Transaction, query: TimelineQuery): Promise<Page<TimelineStep>> {
  checkTimeline(query, 'inspect');
  await tx.flush();
  const { runId, since, after = 0, limit = 5000 } = query;
  const revision = revisionOf(await rootOf(tx, runId), since);
  // The inner query picks the page, from the index alone unless revisions matter, so that few whole rows are read.
  const rows = await tx.query<Row>(
    `SELECT ${FACTS}, CASE WHEN s.kind IN ('model', 'summary') THEN s.data END AS data FROM ${STEPS} WHERE s.ref IN (
      SELECT p.ref FROM rookery_nodes m CROSS JOIN rookery_steps p
      WHERE p.node = m.ref AND ${within('m.id')} AND p.ref > ? ${revision < 0 ? '' : 'AND m.revision > ? AND p.revision > ?'}
      ORDER BY p.ref LIMIT ?) ORDER BY s.ref`,
    ...subtree(runId),
    after,
    ...(revision < 0 ? [] : [revision, revision]),
    limit + 1,
  );
  const page = toPage(rows, limit, 'ref', after);
  // The data was read only for its timing.
  return { ...page, steps: page.steps.map(({ data: _, ...step }) => step) };
}

export async function transcript(tx: Transaction, query: TranscriptQuery): Promise<ReturnType<Reads['transcript']>> {
  checkTranscript(query, 'transcript');
  const { nodeId, after = 0, limit = 200 } = query;
  const { ref, kind } = await tx.node(nodeId);
  const rows = await tx.query<Row>(
    `SELECT ${FACTS}, s.data, s.message FROM ${STEPS} WHERE s.node = ? AND s.n > ? ORDER BY s.n LIMIT ?`,
    ref,
    after,
    limit + 1,
  );
  const sql = 'SELECT id, value FROM rookery_tasks WHERE node = ? AND value IS NOT NULL';
  // What an engine's task keeps there is its usage.
  const values = kind === 'engine' ? [] : await tx.query<{ id: string; value: string }>(sql, ref);
  const page = toPage(rows, limit, 'n', after);
  await restore(
    tx,
    nodeId,
    page.steps.map(({ message }) => message),
  );
  return {
    ...page,
    values: Object.fromEntries(values.map(({ id, value }) => [id, JSON.parse(value)])),
  };
}
