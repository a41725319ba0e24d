// What has been spent, and what is set aside for calls in flight.
import { lineage } from '../../core/ids.js';
import { sumUsage, tokensOf, type Usage } from '../../core/usage.js';
import type { Hold } from '../protocol.js';
import { subtree, toJson, within } from '../rows.js';
import type { Amount, Held, HeldUnder, KnownNode, Transaction } from '../transaction.js';
import { holdAgainst, settleWith } from './accounts.js';

export function nanosOf(usd: number): number {
  return Math.round(usd * 1e9);
}

export function amountOf(usage: Usage): Amount {
  return { tokens: tokensOf(usage), nanos: nanosOf(usage.costUsd) };
}

/** Summed afresh in each transaction, so that no running total can drift. */
export async function heldUnder(tx: Transaction, id: string): Promise<Amount> {
  const held =
    tx.held.get(id) ??
    (await tx.one<HeldUnder>(
      `SELECT count(*) AS count, coalesce(sum(tokens), 0) AS tokens, coalesce(sum(nanos), 0) AS nanos
        FROM rookery_holds WHERE ${within('node_id')}`,
      ...subtree(id),
    ));
  tx.held.set(id, held);
  return held;
}

function adjust(tx: Transaction, nodeId: string, amount: Amount, sign: 1 | -1): void {
  if (tx.held.size === 0) return;
  for (const id of lineage(nodeId)) {
    const held = tx.held.get(id);
    if (!held) continue;
    held.count += sign;
    held.tokens += sign * amount.tokens;
    held.nanos += sign * amount.nanos;
  }
}

/** The node's holds, by step. */
export async function holdsOf(tx: Transaction, node: KnownNode): Promise<Map<number, Held>> {
  if (!node.holds) {
    const rows = await tx.query<Held & { n: number }>(
      'SELECT n, tokens, nanos, accounts FROM rookery_holds WHERE node_id = ?',
      node.id,
    );
    node.holds = new Map(rows.map((row) => [row.n, row]));
  }
  return node.holds;
}

export async function takeHold(tx: Transaction, node: KnownNode, n: number, hold: Hold, accounts?: string[]) {
  const { tokens, nanos } = amountOf(hold.usage);
  const held = { tokens, nanos, accounts: toJson(accounts) };
  const sql = 'INSERT INTO rookery_holds VALUES (?, ?, ?, ?, ?, ?)';
  await tx.defer(`${n} ${node.id}`, sql, node.id, n, tokens, nanos, toJson(hold.ifLost ?? hold.usage), held.accounts);
  if (accounts) await holdAgainst(tx, accounts, { ...held, nodeId: node.id, n });
  node.holds?.set(n, held);
  adjust(tx, node.id, held, 1);
}

/** The hold's accounts are charged what the step `used`. */
export async function freeHold(tx: Transaction, node: KnownNode, n: number, held: Held, used?: Usage): Promise<void> {
  await tx.defer(`${n} ${node.id}`, 'DELETE FROM rookery_holds WHERE node_id = ? AND n = ?', node.id, n);
  if (held.accounts) await settleWith(tx, JSON.parse(held.accounts), { ...held, nodeId: node.id, n }, used);
  node.holds?.delete(n);
  adjust(tx, node.id, held, -1);
}

export async function charge(tx: Transaction, nodeId: string, usage: Usage): Promise<void> {
  for (const id of lineage(nodeId)) {
    const node = await tx.change(id);
    node.spent = JSON.stringify(sumUsage([JSON.parse(node.spent), usage]));
  }
}

/** Marks the held steps of a node, of its whole subtree, or the one with this number as lost, and charges each its hold. */
export async function abandonHolds(tx: Transaction, id: string, reach: 'node' | 'subtree' | number): Promise<void> {
  if (tx.held.get(id)?.count === 0) return;
  type Row = Held & { node_id: string; n: number; usage: string };
  const holds = await (reach === 'subtree'
    ? tx.query<Row>(`SELECT * FROM rookery_holds WHERE ${within('node_id')}`, ...subtree(id))
    : tx.query<Row>('SELECT * FROM rookery_holds WHERE node_id = ?', id));
  for (const hold of holds.filter(({ n }) => typeof reach !== 'number' || n === reach)) {
    if (hold.accounts) tx.demandTurn();
    const usage: Usage = { ...JSON.parse(hold.usage), estimated: true };
    const node = await tx.change(hold.node_id);
    await tx.query(
      "UPDATE rookery_steps SET status = 'lost', ended_at = ?, usage = ?, revision = ? WHERE node = ? AND n = ?",
      tx.now,
      toJson(usage),
      node.revision,
      node.ref,
      hold.n,
    );
    await freeHold(tx, node, hold.n, hold, usage);
    await charge(tx, node.id, usage);
  }
}
