import { amount, boolean, name, refuse, shape } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import { subtree, UNFINISHED_SQL, within } from '../rows.js';
import type { Transaction } from '../transaction.js';
import type { Pruned, PruneOptions } from '../views.js';
import { abandonHolds } from './holds.js';
import { evict, leasesUnder, owned } from './leases.js';
import { rootOf } from './runs.js';
import { jobStates } from './wake.js';

const checkOptions = shape({ runId: name, olderThanMs: amount, dryRun: boolean, force: boolean });

const NODES = `SELECT ref FROM rookery_nodes WHERE ${within('id')}`;
const TASKS = `SELECT ref FROM rookery_tasks WHERE node IN (${NODES})`;

/** Each table before those that its rows are found through. */
const DELETIONS = [
  `DELETE FROM rookery_waits WHERE task IN (${TASKS})`,
  `DELETE FROM rookery_rounds WHERE task IN (${TASKS})`,
  `DELETE FROM rookery_steps WHERE node IN (${NODES})`,
  `DELETE FROM rookery_mail WHERE node IN (${NODES})`,
  `DELETE FROM rookery_tasks WHERE node IN (${NODES})`,
  `DELETE FROM rookery_holds WHERE ${within('node_id')}`,
  ...['events', 'posts', 'schedules', 'marks', 'files'].map(
    (table) => `DELETE FROM rookery_${table} WHERE ${within('run')}`,
  ),
  `DELETE FROM rookery_jobs WHERE ${within('id')}`,
  `DELETE FROM rookery_nodes WHERE ${within('id')}`,
];

/** An owner with no lease that has been silent for a day is not in the middle of anything. */
const FORGOTTEN_MS = 86_400_000;

async function candidates(tx: Transaction, { runId, olderThanMs }: { runId?: string; olderThanMs?: number }) {
  if (runId !== undefined && olderThanMs === undefined) return [await rootOf(tx, runId)];
  if (runId !== undefined || olderThanMs === undefined) refuse('prune needs either runId or olderThanMs.');
  const sql = 'SELECT id FROM rookery_nodes WHERE depth = 0 AND updated_at <= ? ORDER BY ref';
  return tx.query<{ id: string }>(sql, Math.max(0, Math.floor(tx.now - olderThanMs)));
}

/**
 * A task that failed or reached a limit is continued by a rerun, which needs its steps so as not to repeat them. A child that
 * a task started comes back only with that task, so its failure alone keeps nothing.
 */
const CAN_GO_ON = `SELECT 1 FROM rookery_nodes n JOIN rookery_tasks t ON t.node = n.ref WHERE ${within('n.id')}
  AND (t.status IN ${UNFINISHED_SQL} OR (n.origin_task IS NULL AND t.status NOT IN ('completed', 'cancelled'))) LIMIT 1`;

async function isUnfinished(tx: Transaction, runId: string): Promise<boolean> {
  // A conversation never goes back to a task that has ended.
  const [own] = await tx.query<{ state: string; due_at: number | null }>(
    'SELECT state, due_at FROM rookery_jobs WHERE id = ?',
    runId,
  );
  if (own) return own.state !== 'ended' || own.due_at !== null;
  if ((await jobStates(tx, runId)).some((state) => state !== 'ended')) return true;
  return (await tx.query(CAN_GO_ON, ...subtree(runId))).length > 0;
}

async function forgetOwners(tx: Transaction): Promise<void> {
  await tx.query(
    `DELETE FROM rookery_owners WHERE expires_at < ${tx.clock} - ${FORGOTTEN_MS} AND id NOT IN (SELECT owner FROM rookery_leases)`,
  );
  await tx.query('DELETE FROM rookery_signals WHERE owner NOT IN (SELECT id FROM rookery_owners)');
}

export async function prune(tx: Transaction, options: PruneOptions): Promise<Pruned> {
  checkOptions(options, 'prune');
  await tx.flush();
  const named = 'runId' in options && options.runId !== undefined;
  const result: Pruned = { pruned: [], skipped: [] };
  for (const { id } of await candidates(tx, options)) {
    const leases = await leasesUnder(tx, id);
    const live = leases.find((lease) => lease.live);
    if (!options.force && (live || (await isUnfinished(tx, id)))) {
      if (named && live) throw owned(live);
      if (named) {
        throw new RookeryError(
          'run_unfinished',
          `${JSON.stringify(id)} has unfinished work, which a rerun would continue. Finish it, or force the prune.`,
        );
      }
      result.skipped.push({ runId: id, why: live ? 'live' : 'unfinished' });
      continue;
    }
    result.pruned.push(id);
    if (options.dryRun) continue;
    for (const lease of leases) await evict(tx, lease);
    await abandonHolds(tx, id, 'subtree');
    await tx.flush();
    for (const sql of DELETIONS) await tx.query(sql, ...subtree(id));
    tx.forget();
  }
  if (!options.dryRun) await forgetOwners(tx);
  return result;
}
