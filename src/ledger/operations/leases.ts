// Who owns what. A lease names its owner, and the owner has the expiry, so one write renews any number of leases.
import { RookeryError } from '../../core/errors.js';
import { lineage } from '../../core/ids.js';
import { hasDied, type ProcessId } from '../process.js';
import type { Fence, Signal } from '../protocol.js';
import { subtree, toJson, within } from '../rows.js';
import type { Handlers, Notice, Transaction } from '../transaction.js';
import { abandonHolds } from './holds.js';

export interface LeaseRow extends Fence {
  owner: string;
  process: ProcessId;
  live: boolean;
}

/** What an open ledger does to hold its leases. */
export interface Ownership {
  claim(fence: Fence): undefined;
  release(fence: Fence): undefined;
  renew(args: object): undefined;
  hasNotices(args: object): boolean;
  takeNotices(args: object): undefined;
  /** Removes this owner, once it has released its leases. */
  retire(args: object): undefined;
}

/** In `condition`, `l` is the lease and `o` its owner. */
export async function leasesWhere(tx: Transaction, condition: string, ...params: string[]): Promise<LeaseRow[]> {
  const rows = await tx.query<{ node_id: string; token: string; owner: string; process: string; left_ms: number }>(
    `SELECT l.node_id, l.token, l.owner, o.process, o.expires_at - ${tx.clock} AS left_ms
      FROM rookery_leases l JOIN rookery_owners o ON o.id = l.owner WHERE ${condition} ORDER BY l.node_id`,
    ...params,
  );
  const alive = new Map([[tx.owner.id, true]]);
  return rows.map(({ node_id, token, owner, left_ms, ...row }) => {
    const process: ProcessId = JSON.parse(row.process);
    const live = alive.get(owner) ?? (left_ms > 0 && !hasDied(process, tx.owner.process));
    alive.set(owner, live);
    return { key: node_id, token, owner, process, live };
  });
}

/** The lease on the node or on an ancestor. There is at most one. */
export async function leaseOver(tx: Transaction, id: string): Promise<LeaseRow | undefined> {
  const ids = lineage(id);
  return (await leasesWhere(tx, `l.node_id IN (${ids.map(() => '?').join(', ')})`, ...ids))[0];
}

export function leasesUnder(tx: Transaction, id: string): Promise<LeaseRow[]> {
  return leasesWhere(tx, within('l.node_id'), ...subtree(id));
}

/** Every lease that covers any of the subtree. */
async function leasesAround(tx: Transaction, id: string): Promise<LeaseRow[]> {
  if (tx.unleasedBelow.has(id) && lineage(id).every((each) => tx.unleased.has(each))) return [];
  const over = id.includes('/') && (await leaseOver(tx, id));
  return over ? [over] : leasesUnder(tx, id);
}

/** Addressed to the lease, not to the node, so that a later owner never receives what was meant for this one. */
export async function notify(tx: Transaction, { owner, token }: LeaseRow, signal?: Signal): Promise<void> {
  const notice: Notice = { token, signal };
  if (owner === tx.owner.id) tx.notices.push(notice);
  else await tx.query('INSERT INTO rookery_signals (owner, notice) VALUES (?, ?)', owner, toJson(notice));
}

/** The nodes whose cancellation these leases' owners have been told of, and have not yet collected. */
export async function unheardCancels(tx: Transaction, leases: LeaseRow[]): Promise<string[]> {
  if (leases.length === 0) return [];
  const sql = `SELECT notice FROM rookery_signals WHERE notice LIKE '%"kind":"cancel"%' ORDER BY ref`;
  const tokens = new Set(leases.map(({ token }) => token));
  return (await tx.query<{ notice: string }>(sql)).flatMap(({ notice }) => {
    const { token, signal }: Notice = JSON.parse(notice);
    return signal?.kind === 'cancel' && tokens.has(token) ? signal.nodeId : [];
  });
}

export async function signalOwner(tx: Transaction, signal: Signal): Promise<void> {
  const lease = await leaseOver(tx, signal.nodeId);
  if (lease) await notify(tx, lease, signal);
}

async function stands(tx: Transaction, { key, token }: Fence): Promise<boolean> {
  const sql = 'SELECT 1 FROM rookery_leases WHERE node_id = ? AND token = ?';
  return tx.fences.has(token) || (await tx.query(sql, key, token)).length > 0;
}

async function end(tx: Transaction, fence: Fence): Promise<void> {
  const { key, token } = fence;
  if (!(await stands(tx, fence))) return;
  await tx.defer(key, 'DELETE FROM rookery_leases WHERE node_id = ? AND token = ?', key, token);
  tx.fences.delete(token);
  await abandonHolds(tx, key, 'subtree');
}

export async function evict(tx: Transaction, lease: LeaseRow): Promise<void> {
  await end(tx, lease);
  await notify(tx, lease);
}

/** Ends the dead leases around a node, and returns the live ones. */
export async function evictDead(tx: Transaction, id: string): Promise<LeaseRow[]> {
  const leases = await leasesAround(tx, id);
  for (const lease of leases) if (!lease.live) await evict(tx, lease);
  return leases.filter((lease) => lease.live);
}

export function owned({ key, process }: LeaseRow): RookeryError {
  return new RookeryError(
    'run_owned',
    `${JSON.stringify(key)} is being run by process ${process.pid} on ${process.host}. Wait for it to end, or stop it.`,
  );
}

export async function checkFence(tx: Transaction, fence: Fence): Promise<void> {
  if (!(await stands(tx, fence)))
    throw new RookeryError('ownership_lost', `This process no longer owns ${JSON.stringify(fence.key)}.`);
  tx.fences.add(fence.token);
}

/** Extends this owner's leases. Returns false, and does nothing, if `batch` has been committed before. */
export async function heartbeat(tx: Transaction, batch?: number): Promise<boolean> {
  const rows = await tx.query(
    `INSERT INTO rookery_owners (id, process, expires_at, batch) VALUES (?, ?, ${tx.clock} + ?, ?)
      ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at
      ${batch === undefined ? '' : ', batch = excluded.batch WHERE rookery_owners.batch < excluded.batch RETURNING id'}`,
    tx.owner.id,
    toJson(tx.owner.process),
    tx.owner.leaseMs,
    batch ?? 0,
  );
  return batch === undefined || rows.length > 0;
}

/** Leaves a transaction's number, for less than `heartbeat` costs. The owner's leases are not extended. */
export function leaveNumber(tx: Transaction, batch: number) {
  const sql = 'INSERT INTO rookery_owners VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET batch = excluded.batch';
  return tx.query(sql, tx.owner.id, toJson(tx.owner.process), tx.now, batch);
}

export const ownership: Handlers<Ownership> = {
  async claim(tx, { key, token }) {
    const leases = await leasesAround(tx, key);
    const live = leases.find((lease) => lease.live);
    if (live) throw owned(live);
    for (const lease of leases) await evict(tx, lease);
    await abandonHolds(tx, key, 'subtree');
    await ownership.renew(tx, {});
    await tx.defer(key, 'INSERT INTO rookery_leases VALUES (?, ?, ?)', key, token, tx.owner.id);
    tx.fences.add(token);
    tx.unleased.delete(key);
    for (const id of lineage(key)) tx.unleasedBelow.delete(id);
  },

  async release(tx, fence) {
    await end(tx, fence);
  },

  async renew(tx) {
    await tx.once('renew', () => heartbeat(tx));
  },

  async hasNotices(tx) {
    return (await tx.query('SELECT 1 FROM rookery_signals WHERE owner = ? LIMIT 1', tx.owner.id)).length > 0;
  },

  async takeNotices(tx) {
    // Once is enough, since no other process can leave a signal about this transaction's runs until it ends.
    await tx.once('takeNotices', async () => {
      const sql = 'DELETE FROM rookery_signals WHERE owner = ? RETURNING ref, notice';
      const rows = await tx.query<{ ref: number; notice: string }>(sql, tx.owner.id);
      for (const { notice } of rows.sort((a, b) => a.ref - b.ref)) tx.notices.push(JSON.parse(notice));
    });
  },

  async retire(tx) {
    await tx.query('DELETE FROM rookery_signals WHERE owner = ?', tx.owner.id);
    await tx.query(
      'DELETE FROM rookery_owners WHERE id = ? AND id NOT IN (SELECT owner FROM rookery_leases)',
      tx.owner.id,
    );
  },
};
