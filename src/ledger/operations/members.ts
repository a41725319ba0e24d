import { sumUsage } from '../../core/usage.js';
import { isSubmitted, type JobEnding } from '../jobs.js';
import { type BatchSummary, MEMBERS_AT_ONCE, type Member, type MemberQuery } from '../members.js';
import type { NodeSpec, TaskStatus } from '../protocol.js';
import { NOT_FAILURES, parsed, subtree, toNode, within } from '../rows.js';
import type { Transaction } from '../transaction.js';

const MAX_REASONS = 10;

type Row = { id: string; ref: number; status: TaskStatus; active_ms: number } & Record<
  'reason' | 'degraded' | 'fingerprint' | 'meta' | 'value' | 'spent' | 'input' | 'ending',
  string | null
>;

export async function members(tx: Transaction, query: MemberQuery): Promise<Member[]> {
  await tx.flush();
  const root = await tx.findNode(query.runId);
  if (!root) return [];
  const isJobs = isSubmitted(toNode(root));
  // The `||` keeps the planner to the order of `ref`. By the index on ids, each page would sort the whole run.
  const [where, ...params] =
    'ids' in query
      ? [`m.id IN (${query.ids.map(() => '?').join(', ')})`, ...query.ids]
      : [
          `${within("(m.id || '')")} AND m.ref > ? ${isJobs ? '' : 'AND m.depth = 1'} ORDER BY m.ref LIMIT ${MEMBERS_AT_ONCE}`,
          ...subtree(root.id),
          Math.max(query.after, isJobs ? 0 : root.ref),
        ];
  const columns = isJobs
    ? 'm.input, m.ending, n.spent FROM rookery_jobs m LEFT JOIN rookery_nodes n ON n.id = m.id'
    : `m.spent, t.status, t.reason, t.degraded, t.fingerprint, t.meta, t.value, t.active_ms
        FROM rookery_nodes m JOIN rookery_tasks t ON t.ref = m.last_task`;
  const rows = await tx.query<Row>(`SELECT m.id, m.ref, ${columns} WHERE ${where}`, ...params);
  return rows.map(({ id, ref, spent, ...row }) => {
    const common = { id, ref, usage: spent ? JSON.parse(spent) : sumUsage([]) };
    if (isJobs) {
      const { status = 'queued', reason, degraded, text, output = text } = JSON.parse(row.ending ?? '{}');
      return { ...common, status, reason, degraded, output, ...parsed<object>({ input: row.input }) };
    }
    const { status, reason, degraded, fingerprint, meta, value, active_ms } = row;
    const rest = parsed<Partial<Member>>({ reason, degraded, fingerprint, input: meta, output: value });
    return { ...common, status, activeMs: active_ms, ...rest };
  });
}

type Group = Pick<Member, 'status' | 'reason' | 'degraded'> & { count: number; example: string };

async function groupsOfItems(tx: Transaction, runId: string): Promise<Group[]> {
  const rows = await tx.query<Row & Pick<Group, 'count' | 'example'>>(
    `SELECT t.status, t.reason, t.degraded, count(*) AS count, min(n.id) AS example
      FROM rookery_nodes n JOIN rookery_tasks t ON t.ref = n.last_task
      WHERE ${within('n.id')} AND n.depth = 1 GROUP BY t.status, t.reason, t.degraded`,
    ...subtree(runId),
  );
  return rows.map(({ reason, degraded, ...row }) => ({ ...row, ...parsed<object>({ reason, degraded }) }));
}

async function groupsOfJobs(tx: Transaction, runId: string): Promise<Group[]> {
  // A good ending is left unread, since it holds the whole answer.
  const rows = await tx.query<Pick<Row, 'ending'> & Pick<Group, 'count' | 'example'>>(
    `SELECT CASE WHEN ending LIKE '{"status":"completed"%' AND ending NOT LIKE '%"degraded":%'
        THEN '{"status":"completed"}' ELSE ending END AS ending, count(*) AS count, min(id) AS example
      FROM rookery_jobs WHERE ${within('id')} GROUP BY 1`,
    ...subtree(runId),
  );
  return rows.map(({ ending, ...row }) => ({
    status: 'queued',
    ...parsed<{ ending?: JobEnding }>({ ending }).ending,
    ...row,
  }));
}

export async function summariseBatch(tx: Transaction, run: NodeSpec): Promise<BatchSummary> {
  const groups = await (isSubmitted(run) ? groupsOfJobs : groupsOfItems)(tx, run.id);
  const counts = { total: 0, completed: 0, failed: 0, degraded: 0 };
  const reasons = new Map<string, BatchSummary['reasons'][number]>();
  for (const { status, reason: failure = status, degraded, count, example } of groups) {
    counts.total += count;
    if (status === 'completed') counts.completed += count;
    const isFailed = status !== 'queued' && !NOT_FAILURES.includes(status);
    const reason = isFailed ? failure : status === 'completed' && degraded;
    if (!reason) continue;
    const outcome = isFailed ? 'failed' : 'degraded';
    counts[outcome] += count;
    // Providers put a request's id or its size in a message, which would make each a reason of its own.
    const kind = `${outcome} ${reason.replace(/[\w-]*\d[\w-]*/g, (word) => (/^[45]\d\d$/.test(word) ? word : '#'))}`;
    const known = reasons.get(kind);
    if (known) known.count += count;
    else reasons.set(kind, { outcome, reason, count, example });
  }
  const { total = 0 } = Object(run.meta);
  const commonest = [...reasons.values()].sort((a, b) => b.count - a.count).slice(0, MAX_REASONS);
  return { ...counts, total: Math.max(counts.total, total), reasons: commonest };
}
