import type { Awaitable } from '../core/async.js';
import { RookeryError } from '../core/errors.js';
import { lineage, runIdOf } from '../core/ids.js';
import { clip } from '../core/text.js';
import type { ProcessId } from './process.js';
import type { Signal, TaskKey, TaskStatus } from './protocol.js';
import { type NodeColumns, textArray } from './rows.js';
import type { Query, SqlValue, Store } from './store.js';

/** One open ledger, as the holder of leases. */
export interface Owner {
  id: string;
  process: ProcessId;
  leaseMs: number;
}

/** A signal for the holder of a lease, or with none, word that the lease is lost. */
export interface Notice {
  token: string;
  signal?: Signal;
}

export interface Amount {
  tokens: number;
  /** Billionths of a dollar: whole numbers add up exactly. */
  nanos: number;
}

export interface Held extends Amount {
  /** The names of the accounts that it is held against too, as JSON. */
  accounts: string | null;
}

/** A node's row, with what has been looked up about it. */
export interface KnownNode extends NodeColumns {
  /** The task that was last looked up, since a node works on one at a time. */
  task?: { id: string; ref: number; status: TaskStatus };
  /** By step. */
  holds?: Map<number, Held>;
}

/** What has been read, and stays true until another connection writes. */
export interface Known {
  nodes: Map<string, KnownNode>;
  /** The tokens of leases that stand. */
  fences: Set<string>;
}

const numbered = new Map<string, string>();

function forPostgres(query: Query): Query {
  return (sql, params) => {
    let count = 0;
    const text = numbered.get(sql) ?? sql.replaceAll('?', () => `$${++count}`);
    numbered.set(sql, text);
    // Postgres refuses a NUL. Only an id that is being looked up can hold one, and no id has any control character.
    return query(
      text,
      params.map((param) => (typeof param === 'string' ? param.replaceAll('\0', '\x01') : param)),
    );
  };
}

export function notFound(what: string, id: string): RookeryError {
  return new RookeryError('not_found', `The ledger has no ${what} ${JSON.stringify(clip(String(id), 300))}.`);
}

/**
 * One transaction, and what it has read so far. No other process can write to its runs meanwhile, so a node is read once
 * and written once, however many of the batch's calls change it.
 */
export class Transaction {
  readonly owner: Owner;
  readonly dialect: Store['dialect'];
  readonly now = Date.now();
  /** The time in SQL, by the one clock that every owner shares. */
  readonly clock: string;
  /** For this process, to be delivered after the commit. */
  readonly notices: Notice[] = [];
  readonly fences: Known['fences'];
  /** What is held against a budget, by its node's id. */
  readonly held = new Map<string, Amount>();
  /** The budgets under which dead owners have been looked for. */
  readonly swept = new Set<string>();
  /** The nodes that `preload` did not find, and that have not been made since. */
  readonly absent = new Set<string>();
  /** Whether it has the lock on all accounts. */
  hasAccounts = false;
  readonly #query: Query;
  readonly #nodes: Known['nodes'];
  readonly #changed = new Set<KnownNode>();

  constructor(query: Query, dialect: Store['dialect'], owner: Owner, known: Known) {
    this.#nodes = known.nodes;
    this.fences = known.fences;
    this.owner = owner;
    this.dialect = dialect;
    this.#query = dialect === 'postgres' ? forPostgres(query) : query;
    this.clock =
      dialect === 'postgres'
        ? 'CAST(extract(epoch FROM clock_timestamp()) * 1000 AS DOUBLE PRECISION)'
        : "((julianday('now') - 2440587.5) * 86400000)";
  }

  query<Row>(sql: string, ...params: SqlValue[]): Awaitable<Row[]> {
    return this.#query(sql, params) as Awaitable<Row[]>;
  }

  /** For a statement that always gives a row. */
  async one<Row>(sql: string, ...params: SqlValue[]): Promise<Row> {
    return (await this.#query(sql, params))[0] as Row;
  }

  /** For Postgres: reads these nodes, with their last tasks, holds and leases, in one round trip instead of four each. */
  async preload(ids: string[]): Promise<void> {
    type Row = NodeColumns & Record<'task_id' | 'held' | 'token', string | null> & { status: TaskStatus };
    const rows = await this.query<Row>(
      `SELECT n.*, (SELECT id FROM rookery_tasks WHERE ref = n.last_task) AS task_id,
          (SELECT status FROM rookery_tasks WHERE ref = n.last_task) AS status,
          (SELECT token FROM rookery_leases WHERE node_id = n.id) AS token,
          (SELECT CAST(json_agg(h) AS TEXT) FROM (SELECT h.n, tokens, nanos, accounts FROM rookery_holds h WHERE node_id = n.id) h) AS held
        FROM rookery_nodes n WHERE id = ANY (CAST(? AS TEXT[]))`,
      textArray(ids),
    );
    for (const id of ids) this.absent.add(id);
    for (const { task_id: id, status, held, token, ...row } of rows) {
      this.absent.delete(row.id);
      const holds: (Held & { n: number })[] = JSON.parse(held ?? '[]');
      const task = id === null ? undefined : { id, ref: row.last_task as number, status };
      this.#nodes.set(row.id, { ...row, task, holds: new Map(holds.map((hold) => [hold.n, hold])) });
      if (token !== null) this.fences.add(token);
    }
  }

  async findNode(id: string): Promise<KnownNode | undefined> {
    if (this.#nodes.has(id) || this.absent.has(id)) return this.#nodes.get(id);
    const [row] = await this.query<NodeColumns>('SELECT * FROM rookery_nodes WHERE id = ?', id);
    if (!row) return undefined;
    const node = { ...row, task: undefined, holds: undefined };
    this.#nodes.set(id, node);
    return node;
  }

  async node(id: string, what = 'engine or item'): Promise<KnownNode> {
    const node = this.#nodes.get(id) ?? (await this.findNode(id));
    if (!node) throw notFound(what, id);
    return node;
  }

  /** The node and its ancestors, root first. */
  async lineage(id: string): Promise<NodeColumns[]> {
    const nodes = [];
    for (const each of lineage(id)) nodes.push(this.#nodes.get(each) ?? (await this.node(each)));
    return nodes;
  }

  async findTask({ nodeId, taskId }: TaskKey): Promise<number | undefined> {
    const node = await this.findNode(nodeId);
    if (!node?.last_task || node.task?.id === taskId) return node?.task?.ref;
    const sql = 'SELECT ref, status FROM rookery_tasks WHERE node = ? AND id = ?';
    const [task] = await this.query<{ ref: number; status: TaskStatus }>(sql, node.ref, taskId);
    if (task) node.task = { id: taskId, ...task };
    return task?.ref;
  }

  async task(key: TaskKey): Promise<number> {
    const known = this.#nodes.get(key.nodeId)?.task;
    const ref = known?.id === key.taskId ? known.ref : await this.findTask(key);
    if (ref === undefined) throw notFound('task', `${key.taskId} of ${key.nodeId}`);
    return ref;
  }

  /** The node, stamped with its run's next revision. Changes to its columns are saved by `flush`. */
  async change(id: string): Promise<KnownNode> {
    const node = this.#nodes.get(id) ?? (await this.node(id));
    if (this.#changed.has(node)) return node;
    node.revision = id.includes('/') ? (await this.change(runIdOf(id))).revision : node.revision + 1;
    node.updated_at = this.now;
    this.#changed.add(node);
    return node;
  }

  /** For a node that this transaction has changed. */
  inConversation(id: string): boolean {
    return Boolean(this.#nodes.get(runIdOf(id))?.agent);
  }

  async flush(): Promise<void> {
    for (const node of this.#changed) {
      await this.#query(
        `UPDATE rookery_nodes SET updated_at = ?, revision = ?, last_task = ?, stopped = ?, activity = ?, spent = ?,
          budget = ?, restarts = ? WHERE ref = ?`,
        [
          node.updated_at,
          node.revision,
          node.last_task,
          node.stopped,
          node.activity,
          node.spent,
          node.budget,
          node.restarts,
          node.ref,
        ],
      );
      if (node.stopped) this.#nodes.delete(node.id);
    }
    this.#changed.clear();
  }

  /** For after rows have been deleted, or written by other means. */
  forget(): void {
    for (const cache of [this.#nodes, this.#changed, this.held, this.absent]) cache.clear();
  }
}

/** The functions that carry out a set of operations. One that refuses, with a RookeryError, does so before it writes. */
export type Handlers<Ops> = {
  [K in keyof Ops]: Ops[K] extends (args: infer A) => infer R ? (tx: Transaction, args: A) => Promise<R> : never;
};
