import { boolean, type Checks, integer, oneOf, shape, string } from '../../core/check.js';
import type { JobState } from '../jobs.js';
import { ROWS } from '../members.js';
import type { TaskStatus } from '../protocol.js';
import { NOT_FAILURES, type NodeColumns, runOf, subtree, toNode, within } from '../rows.js';
import { holds } from '../search.js';
import { notFound, type Transaction } from '../transaction.js';
import type { RunFilter, RunStatus, RunSummary } from '../views.js';
import { leasesUnder } from './leases.js';
import { summariseBatch } from './members.js';
import { JOB_FELL_SHORT, jobStates } from './wake.js';

/** A group has the first of these that any member has: what needs someone's attention comes first. */
const BY_URGENCY: TaskStatus[] = [
  'running',
  'suspended',
  'credit_exhausted',
  'budget_exceeded',
  'failed',
  'guardrail_blocked',
  'stalled',
  'step_timeout',
  'wall_clock',
  'context_limit',
  'max_rounds',
  'max_steps',
  'stop_condition',
  'cancelled',
  'completed',
];

const checkFilter = shape({
  status: oneOf(...BY_URGENCY, 'interrupted', 'queued', 'idle'),
  search: string,
  outcome: oneOf('ok', 'degraded', 'failed'),
  degraded: boolean,
  limit: integer(1, 10_000),
  offset: integer(0),
} satisfies Checks<RunFilter>);

/** How many runs are read at a time, while looking for those that match. */
const CHUNK = 200;

/** A run's tasks, counted by what matters to its summary. */
interface Tally {
  depth: number;
  status: TaskStatus;
  /** How many are the last task of their node. */
  latest: number;
  degraded: number;
  approvals: number;
}

const TALLY = `SELECT n.depth, t.status, count(CASE WHEN t.ref = n.last_task THEN 1 END) AS latest,
    count(CASE WHEN t.degraded IS NOT NULL OR EXISTS (
      SELECT 1 FROM rookery_steps s WHERE s.task = t.ref AND s.degraded IS NOT NULL AND s.rewound = 0) THEN 1 END) AS degraded,
    CAST(sum((SELECT count(*) FROM rookery_waits a WHERE a.task = t.ref AND a.status = 'pending' AND a.kind = 'approval')) AS INTEGER) AS approvals
  FROM rookery_nodes n JOIN rookery_tasks t ON t.node = n.ref
  WHERE ${within('n.id')} GROUP BY n.depth, t.status ORDER BY n.depth`;

/** The jobs that failed or were cancelled before they had a task, or after it had completed. Each counts as a task. */
async function endingsOutsideTasks(tx: Transaction, runId: string): Promise<Tally[]> {
  const rows = await tx.query<{ ending: string }>(
    `SELECT DISTINCT j.ending FROM rookery_jobs j
      LEFT JOIN rookery_nodes n ON n.id = j.id LEFT JOIN rookery_tasks t ON t.ref = n.last_task
      WHERE ${within('j.id')} AND ${JOB_FELL_SHORT} AND (t.ref IS NULL OR t.status = 'completed')`,
    ...subtree(runId),
  );
  return rows.map(({ ending }) => ({
    depth: 1,
    status: JSON.parse(ending).status,
    latest: 1,
    degraded: 0,
    approvals: 0,
  }));
}

function statusOf(tallies: Tally[], live: boolean, jobs: JobState[]): RunStatus {
  const has = (status: TaskStatus) => tallies.some((tally) => tally.status === status);
  if (live && has('running')) return 'running';
  if (jobs.some((state) => state !== 'held' && state !== 'ended')) return 'queued';
  // A held job needs no owner.
  if (!live && !jobs.includes('held') && (has('running') || has('suspended'))) return 'interrupted';
  // The root if it has tasks, and otherwise the nearest level that does.
  const top = tallies.filter((tally) => tally.latest > 0 && tally.depth === tallies[0]?.depth);
  return BY_URGENCY.find((status) => top.some((tally) => tally.status === status)) ?? 'idle';
}

export async function rootOf(tx: Transaction, runId: string): Promise<NodeColumns> {
  string(runId, 'runId');
  if (runId.includes('/')) throw notFound('run', runId);
  return tx.node(runId, 'run');
}

export async function summarise(tx: Transaction, root: NodeColumns): Promise<RunSummary> {
  const { spent, restarts, conversation, originTask, ...spec } = toNode(root);
  const live = (await leasesUnder(tx, root.id)).some((lease) => lease.live);
  const jobs = root.kind === 'group' || root.agent ? await jobStates(tx, root.id) : [];
  const outside = jobs.includes('ended') ? await endingsOutsideTasks(tx, root.id) : [];
  const tallies = [...outside, ...(await tx.query<Tally>(TALLY, ...subtree(root.id)))];
  const { engines, items } = await tx.one<{ engines: number; items: number }>(
    `SELECT count(CASE WHEN kind = 'engine' THEN 1 END) AS engines, count(CASE WHEN kind = 'item' THEN 1 END) AS items
      FROM rookery_nodes WHERE ${within('id')}`,
    ...subtree(root.id),
  );
  const total = (column: 'degraded' | 'approvals') => tallies.reduce((sum, tally) => sum + tally[column], 0);
  const batch = root.kind === 'group' ? await summariseBatch(tx, spec) : undefined;
  // A row is judged by its latest try alone, and its engine's task is not counted beside it.
  const rows = spec.purpose === ROWS ? batch : undefined;
  const failed = rows ? rows.failed > 0 : tallies.some((tally) => !NOT_FAILURES.includes(tally.status));
  const degraded = rows?.degraded ?? total('degraded');
  return {
    ...spec,
    status: statusOf(tallies, live, jobs),
    live,
    createdAt: root.created_at,
    updatedAt: root.updated_at,
    usage: spent,
    engineCount: engines,
    itemCount: items,
    worstOutcomeStatus: failed ? 'failed' : degraded > 0 ? 'degraded' : 'ok',
    degradedCount: degraded,
    ...(batch && { batch }),
    pendingApprovals: total('approvals'),
  };
}

/**
 * A condition that every run which matches the filter meets. Most statuses take a task or a job that has not completed, and
 * those have indexes, worded as they are here.
 */
function candidates({ dialect }: Transaction, { status, outcome, degraded }: RunFilter): string {
  const runsWithTask = (condition: string) =>
    `SELECT ${runOf(dialect, 'n.id')} FROM rookery_tasks t JOIN rookery_nodes n ON n.ref = t.node WHERE ${condition}`;
  // A conversation that waits is neither completed nor interrupted, and there may be very many.
  const awake =
    "NOT EXISTS (SELECT 1 FROM rookery_jobs WHERE id = rookery_nodes.id AND state = 'held' AND ending IS NULL)";
  if (degraded || outcome === 'degraded') {
    const flawed = 't.degraded IS NOT NULL OR t.ref IN (SELECT task FROM rookery_steps WHERE degraded IS NOT NULL)';
    return `depth = 0 AND (kind = 'group' OR id IN (${runsWithTask(flawed)}))`;
  }
  if (status === 'idle') return 'depth = 0 AND last_task IS NULL';
  const telling = status !== 'completed' && status;
  if (!telling && outcome !== 'failed') return status ? `depth = 0 AND ${awake}` : 'depth = 0';
  const failures = BY_URGENCY.filter((each) => !NOT_FAILURES.includes(each));
  const statuses = telling === 'interrupted' ? ['running', 'suspended'] : telling ? [telling] : failures;
  const tasks = `t.status <> 'completed' AND t.status IN (${statuses.map((each) => `'${each}'`).join(', ')})`;
  return `${telling === 'interrupted' ? `${awake} AND ` : ''}id IN (${runsWithTask(tasks)}
    UNION SELECT ${runOf(dialect, 'j.id')} FROM rookery_jobs j
      WHERE (j.state <> 'ended' OR j.ending NOT LIKE '{"status":"completed"%') AND j.state <> 'held')`;
}

/** A condition that every run which mentions the text meets, so that few are parsed, and then its parameters. */
function mayMention({ dialect }: Transaction, text: string | undefined): [sql: string, ...params: string[]] {
  if (!text) return ['1 = 1'];
  // Every spec has these keys, which are no part of its text.
  const values = ['purpose', 'model', 'conversation'].reduce((sql, key) => `replace(${sql}, '"${key}":', '')`, 'spec');
  const escaped = JSON.stringify(text).slice(1, -1);
  const tests = [holds(dialect, 'id', text), holds(dialect, 'spec', escaped), holds(dialect, values, escaped)];
  const [inId, inSpec, inValues] = tests.map(([sql]) => sql);
  return [`(${inId} OR (${inSpec} AND ${inValues}))`, ...tests.map(([, pattern]) => pattern)];
}

async function* newestFirst(tx: Transaction, condition: string, params: string[]): AsyncGenerator<NodeColumns> {
  let before: number | undefined = Number.MAX_SAFE_INTEGER;
  while (before !== undefined) {
    const sql = `SELECT * FROM rookery_nodes WHERE ${condition} AND ref < ? ORDER BY ref DESC LIMIT ${CHUNK}`;
    const roots: NodeColumns[] = await tx.query(sql, ...params, before);
    yield* roots;
    before = roots[CHUNK - 1]?.ref;
  }
}

/** Whether any string in the value holds the text, which is in lower case. */
function mentions(value: unknown, text: string): boolean {
  if (typeof value === 'string') return value.toLowerCase().includes(text);
  return typeof value === 'object' && value !== null && Object.values(value).some((part) => mentions(part, text));
}

export async function runs(tx: Transaction, filter: RunFilter): Promise<RunSummary[]> {
  checkFilter(filter, 'runs');
  await tx.flush();
  const { status, outcome, degraded, search, limit = 100 } = filter;
  const [mentioning, ...patterns] = mayMention(tx, search);
  const found: RunSummary[] = [];
  let skip = filter.offset ?? 0;
  for await (const root of newestFirst(tx, `${candidates(tx, filter)} AND ${mentioning}`, patterns)) {
    if (found.length === limit) break;
    if (search && !mentions([root.id, JSON.parse(root.spec)], search.toLowerCase())) continue;
    // Status and outcome are worked out, not stored, so to filter by them takes the summary.
    const run = status || outcome || degraded ? await summarise(tx, root) : undefined;
    if ((status && run?.status !== status) || (outcome && run?.worstOutcomeStatus !== outcome)) continue;
    if (degraded && run?.degradedCount === 0) continue;
    if (skip-- <= 0) found.push(run ?? (await summarise(tx, root)));
  }
  return found;
}
