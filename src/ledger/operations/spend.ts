// What was spent, and on which models, read from the steps. No table of totals is kept, since every step would have to write to it.
import { sumUsage, type Usage } from '../../core/usage.js';
import type { OverviewOperations, SpendRow } from '../overview.js';
import { runOf, subtree, within } from '../rows.js';
import type { Handlers, Transaction } from '../transaction.js';

const DAY_MS = 86_400_000;

/** Steps in one read, which then holds up other calls for no more than some tens of milliseconds. */
const STRETCH = 10_000;

const COUNTS = ['inputTokens', 'outputTokens', 'cachedInputTokens', 'costUsd'] as const;
const MARKS = ['estimated', 'unpriced'] as const;

type Row = Record<(typeof COUNTS)[number] | (typeof MARKS)[number] | 'day' | 'calls', number> & {
  label: string;
  agent: string | null;
  spec: string | null;
};

function spendSql({ dialect }: Transaction): string {
  const usage = dialect === 'postgres' ? 'CAST(s.usage AS JSON)' : 's.usage';
  const day = dialect === 'postgres' ? `floor(s.began_at / ${DAY_MS})` : `CAST(s.began_at / ${DAY_MS} AS INTEGER)`;
  const run = runOf(dialect, 'n.id');
  const job = `${run} || '/' || ${runOf(dialect, `substr(n.id, length(${run}) + 2)`)}`;
  const agent = `coalesce((SELECT agent FROM rookery_jobs WHERE id = ${run}), (SELECT agent FROM rookery_jobs WHERE id = ${job}))`;
  const sums = COUNTS.map((name) => `sum(CAST(${usage} ->> '${name}' AS DOUBLE PRECISION)) AS "${name}"`);
  const marks = MARKS.map((name) => `max(CASE WHEN s.usage LIKE '%"${name}"%' THEN 1 ELSE 0 END) AS ${name}`);
  // The spec is parsed here, since Postgres cannot parse JSON that spells out a NUL.
  return `SELECT spent.*, ${agent} AS agent, CASE WHEN n.agent IS NULL THEN n.spec END AS spec FROM (
      SELECT s.node, s.label, ${day} AS day, count(*) AS calls, ${[...sums, ...marks].join(', ')} FROM rookery_steps s
      WHERE s.ref > ? AND s.ref <= ? AND s.began_at >= ? AND s.usage IS NOT NULL GROUP BY 1, 2, 3) AS spent
    JOIN rookery_nodes n ON n.ref = spent.node`;
}

function usageIn(row: Row): Usage {
  const usage = sumUsage([]);
  for (const name of COUNTS) usage[name] = row[name];
  for (const name of MARKS) if (row[name]) usage[name] = true;
  return usage;
}

export const spend: Handlers<Pick<OverviewOperations, 'spend' | 'modelsUnder'>> = {
  async spend(tx, { since, after }) {
    const end = after + STRETCH;
    const rows = (await tx.query<Row>(spendSql(tx), after, end, since)).map(
      (row): SpendRow => ({
        day: row.day,
        agent: row.agent ?? JSON.parse(row.spec as string).purpose,
        model: JSON.parse(row.label),
        calls: row.calls,
        usage: usageIn(row),
      }),
    );
    const sql = 'SELECT min(ref) AS first FROM rookery_steps WHERE ref > ?';
    const { first } = await tx.one<{ first: number | null }>(sql, end);
    return { rows, ...(first !== null && { next: first - 1 }) };
  },

  async modelsUnder(tx, { id }) {
    await tx.flush();
    type Call = { label: string; usage: string };
    const specs = await tx.query<{ spec: string }>(
      `SELECT spec FROM rookery_nodes WHERE ${within('id')} AND kind = 'engine'`,
      ...subtree(id),
    );
    const latest = await tx.query<Call>(
      `SELECT label, usage FROM rookery_steps WHERE ref IN (
        SELECT max(s.ref) FROM rookery_nodes n JOIN rookery_steps s ON s.node = n.ref
        WHERE ${within('n.id')} AND s.status = 'done' AND s.usage IS NOT NULL GROUP BY s.label)`,
      ...subtree(id),
    );
    const inFlight = await tx.query<Call>(
      `SELECT s.label, h.usage FROM rookery_holds h JOIN rookery_nodes n ON n.id = h.node_id
        JOIN rookery_steps s ON s.node = n.ref AND s.n = h.n WHERE ${within('h.node_id')}`,
      ...subtree(id),
    );
    const models = new Map<string | undefined, boolean | undefined>();
    for (const { spec } of specs) models.set(JSON.parse(spec).model, undefined);
    for (const { label, usage } of [...latest, ...inFlight]) models.set(JSON.parse(label), !JSON.parse(usage).unpriced);
    return [...models].flatMap(([name, priced]) => (name === undefined ? [] : { name, priced }));
  },
};
