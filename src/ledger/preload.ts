// On Postgres, a statement that is waited for costs a round trip. So a transaction begins by taking its locks and
// preloading the rows that its calls are likely to need. An operation returns the same result whether or not its rows
// were preloaded.
import { lineage, runIdOf } from '../core/ids.js';
import { takeLocks } from './locks.js';
import { isWrite, scopeOf } from './operations/table.js';
import type { TaskStatus } from './protocol.js';
import { arrayOf, type NodeColumns } from './rows.js';
import { ALL, type Held, type HeldUnder, type KnownAccount, type Lockable, type Transaction } from './transaction.js';
import type { Invocation } from './wire.js';

const IDS = 'unnest(CAST(? AS TEXT[])) AS wanted (id)';

const below = (column: string) => `${column} >= wanted.id || '/' AND ${column} < wanted.id || '0'`;

const NODES = `SELECT n.*, wanted.id, t.id AS task_id, t.status, held.*,
    (SELECT coalesce(max(s.n), 0) FROM rookery_steps s WHERE node = n.ref) AS last_step,
    (SELECT ref FROM rookery_mail WHERE node = n.ref LIMIT 1) AS mail,
    (SELECT token FROM rookery_leases WHERE node_id = wanted.id) AS token,
    (SELECT token FROM rookery_leases WHERE ${below('node_id')} LIMIT 1) AS token_below,
    (SELECT CAST(json_agg(h) AS TEXT) FROM (SELECT h.n, tokens, nanos, accounts FROM rookery_holds h WHERE node_id = n.id) h) AS holds
  FROM ${IDS}
    LEFT JOIN LATERAL (SELECT * FROM rookery_nodes WHERE id = wanted.id LIMIT 1) n ON true
    LEFT JOIN LATERAL (SELECT id, status FROM rookery_tasks WHERE ref = n.last_task LIMIT 1) t ON true,
    LATERAL (SELECT count(*), coalesce(sum(tokens), 0) AS tokens, coalesce(sum(nanos), 0) AS nanos FROM rookery_holds
      WHERE node_id >= wanted.id AND node_id < wanted.id || '0' AND (node_id = wanted.id OR node_id >= wanted.id || '/')) held`;

/** The node's columns but `id` are null if there is no such node. */
type NodeRow = NodeColumns &
  HeldUnder &
  Record<'task_id' | 'token' | 'token_below' | 'holds', string | null> & {
    status: TaskStatus;
    last_step: number;
    mail: number | null;
  };

/** Reads these nodes and their ancestors. */
async function preloadNodes(tx: Transaction, ids: string[]): Promise<void> {
  if (ids.length === 0) return;
  const wanted = [...new Set(ids.flatMap(lineage))];
  for (const row of await tx.query<NodeRow>(NODES, arrayOf(wanted))) {
    const { task_id, status, last_step, mail, token, token_below, holds: json, count, tokens, nanos, ...node } = row;
    tx.held.set(node.id, { count, tokens, nanos });
    if (token === null) tx.unleased.add(node.id);
    else tx.fences.add(token);
    if (token_below === null) tx.unleasedBelow.add(node.id);
    if (node.ref === null) {
      tx.absent.add(node.id);
      continue;
    }
    const holds: (Held & { n: number })[] = JSON.parse(json ?? '[]');
    tx.remember(node.id, {
      ...node,
      task: task_id === null ? undefined : { id: task_id, ref: node.last_task as number, status },
      holds: new Map(holds.map((hold) => [hold.n, hold])),
      lastStep: last_step,
      hasMail: mail !== null,
    });
  }
}

async function preloadAccounts(tx: Transaction, names: string[]): Promise<void> {
  if (names.length === 0) return;
  const rows = await tx.query<KnownAccount & { name: string }>(
    `SELECT wanted.id AS name, a.budget, coalesce(a.spent, '{}') AS spent, held.* FROM ${IDS}
      LEFT JOIN LATERAL (SELECT * FROM rookery_accounts WHERE name = wanted.id LIMIT 1) a ON true,
      LATERAL (SELECT coalesce(sum(tokens), 0) AS tokens, coalesce(sum(nanos), 0) AS nanos
        FROM rookery_account_holds WHERE account = wanted.id) held`,
    arrayOf(names),
  );
  for (const { name, ...account } of rows) tx.accounts.set(name, account);
}

/** What a call is expected to touch. */
export interface Reach {
  /** For a write, a node of each run that it writes to. For a read, the node that it names, if any. */
  nodes: string[];
  accounts: string[];
}

const stringsIn = (value: unknown) => [value].flat().filter((each) => typeof each === 'string');

/** These calls come often while a model call is in flight, and never free its hold. */
const LEAVES_HOLDS = new Set(['addEvents', 'updateNode']);

/** The accounts that a write names, and those that its nodes have holds against. */
async function accountsOf(tx: Transaction, [operation, args]: Invocation, nodes: string[]): Promise<string[]> {
  if (operation === 'setAccount') return stringsIn(Object(args).name);
  const names = operation === 'begin' ? stringsIn(Object(args).accounts) : [];
  for (const id of LEAVES_HOLDS.has(operation) ? [] : nodes)
    for (const { accounts } of (await tx.findNode(id))?.holds?.values() ?? [])
      names.push(...JSON.parse(accounts ?? '[]'));
  return names;
}

/**
 * Takes the batch's locks, with all those of the kinds in `locksAll`, and reads ahead. Statements that are sent together
 * run in order, so each read sees all that the locks' earlier holders wrote.
 */
export async function lockAndPreload(
  tx: Transaction,
  calls: Invocation[],
  locksAll: ReadonlySet<Lockable>,
): Promise<Map<Invocation, Reach>> {
  const reaches = new Map<Invocation, Reach>();
  const runs = new Set<string>();
  let locksAllRuns = locksAll.has('runs');
  for (const call of calls) {
    const written = await scopeOf(tx, call);
    locksAllRuns ||= written === ALL;
    for (const id of stringsIn(written)) runs.add(runIdOf(id));
    reaches.set(call, { nodes: stringsIn(written ?? Object(call[1]).nodeId), accounts: [] });
  }
  const nodes = [...reaches.values()].flatMap((reach) => reach.nodes);
  await Promise.all([takeLocks(tx, 'runs', locksAllRuns ? ALL : runs), preloadNodes(tx, nodes)]);

  for (const [call, reach] of reaches) if (isWrite(call)) reach.accounts = await accountsOf(tx, call, reach.nodes);
  const accounts = new Set([...reaches.values()].flatMap((reach) => reach.accounts));
  await Promise.all([
    takeLocks(tx, 'accounts', locksAll.has('accounts') ? ALL : accounts),
    preloadAccounts(tx, [...accounts]),
  ]);
  return reaches;
}
