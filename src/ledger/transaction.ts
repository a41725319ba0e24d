import type { Awaitable } from '../core/async.js';
import { RookeryError } from '../core/errors.js';
import { lineage, runIdOf } from '../core/ids.js';
import { clip } from '../core/text.js';
import type { ProcessId } from './process.js';
import type { Signal, TaskKey, TaskStatus } from './protocol.js';
import type { NodeColumns } from './rows.js';
import type { SqlQuery, SqlValue, Store } from './store.js';
import { WriteBuffer } from './write-buffer.js';

/** One open ledger, as the holder of leases. */
export interface Owner {
  id: string;
  process: ProcessId;
  leaseMs: number;
}

/** A signal for the holder of a lease, or, with no `signal`, a notification that the lease is lost. */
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

/** The sum of a subtree's holds, and their number. */
export interface HeldUnder extends Amount {
  count: number;
}

/** An account's row, with the sum of what is held against it. */
export interface KnownAccount extends Amount {
  budget: string | null;
  spent: string;
}

/** A node's row, with what has been looked up about it. */
export interface KnownNode extends NodeColumns {
  /** The task that was last looked up, since a node works on one at a time. */
  task?: { id: string; ref: number; status: TaskStatus };
  /** By step. */
  holds?: Map<number, Held>;
  /** The number of its last step, or 0. */
  lastStep?: number;
  /** False if its mailbox is known to be empty. */
  hasMail?: boolean;
}

/** What has been read, and stays true until another connection writes. */
export interface Known {
  nodes: Map<string, KnownNode>;
  /** The tokens of leases that are known to be held. */
  fences: Set<string>;
}

export type Lockable = 'runs' | 'accounts';

/** Every run, or every account. */
export const ALL = Symbol('all');

export type Names = ReadonlySet<string> | typeof ALL;

const numbered = new Map<string, string>();

function forPostgres(query: SqlQuery): SqlQuery {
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
  /** By the id of the subtree's top node. */
  readonly held = new Map<string, HeldUnder>();
  /** The budgets under which dead owners have been looked for. */
  readonly swept = new Set<string>();
  /** The nodes that were not found by reading ahead, and have not been made since. */
  readonly absent = new Set<string>();
  /** Likewise the ids that have no lease, and those that have none below them. */
  readonly unleased = new Set<string>();
  readonly unleasedBelow = new Set<string>();
  /** The accounts that were read ahead, by name. */
  readonly accounts = new Map<string, KnownAccount>();
  /** SQLite has one lock for everything. On Postgres, `lockAndPreload` sets these. */
  readonly locked: Record<Lockable, Names> = { runs: ALL, accounts: ALL };
  /** Whether calls for other runs are in progress beside the current one. */
  hasLanes = false;
  readonly #buffer: WriteBuffer | undefined;
  readonly #query: SqlQuery;
  readonly #nodes: Known['nodes'];
  readonly #changed = new Set<KnownNode>();
  /** The nodes that had stopped when they were read, which are not worth keeping for later transactions. */
  readonly #stopped: string[] = [];
  readonly #done = new Map<string, unknown>();

  /** `buffers` is for Postgres: see `defer`. */
  constructor(query: SqlQuery, dialect: Store['dialect'], owner: Owner, known: Known, buffers = false) {
    this.#nodes = known.nodes;
    this.fences = known.fences;
    this.owner = owner;
    this.dialect = dialect;
    const send = dialect === 'postgres' ? forPostgres(query) : query;
    this.#buffer = buffers ? new WriteBuffer(send) : undefined;
    this.#query = this.#buffer?.query ?? send;
    this.clock =
      dialect === 'postgres'
        ? 'CAST(extract(epoch FROM clock_timestamp()) * 1000 AS DOUBLE PRECISION)'
        : "((julianday('now') - 2440587.5) * 86400000)";
  }

  query<Row>(sql: string, ...params: SqlValue[]): Awaitable<Row[]> {
    return this.#query(sql, params) as Awaitable<Row[]>;
  }

  /** For a statement that always returns a row. */
  async one<Row>(sql: string, ...params: SqlValue[]): Promise<Row> {
    return (await this.#query(sql, params))[0] as Row;
  }

  /**
   * A write that may be held back, and sent as one statement with others of the same text. It is an `INSERT` of one
   * row, or an `UPDATE` or `DELETE` whose first `WHERE` is its own. `key` names the rows that it touches: deferred
   * writes keep their order only if they write to the same table with the same key. So a deferred write must not read
   * what another one writes under a different table or key.
   */
  defer(key: SqlValue, sql: string, ...params: SqlValue[]): Awaitable<unknown> {
    return this.#buffer ? this.#buffer.add(key, sql, params) : this.#query(sql, params);
  }

  /** Does `work` only the first time that the transaction is asked for it by this name. */
  once<T>(name: string, work: () => T): T {
    if (!this.#done.has(name)) this.#done.set(name, work());
    return this.#done.get(name) as T;
  }

  /**
   * Call this before touching anything outside the call's own lane. If other lanes are running, it throws, and the
   * transaction is retried one call at a time.
   */
  demandTurn(): void {
    if (this.hasLanes) throw new Error('A call has to run alone.');
  }

  /** Keeps a node that has just been read or made. */
  remember(id: string, node: KnownNode): KnownNode {
    this.absent.delete(id);
    this.#nodes.set(id, node);
    if (node.stopped) this.#stopped.push(id);
    return node;
  }

  async findNode(id: string): Promise<KnownNode | undefined> {
    if (this.#nodes.has(id) || this.absent.has(id)) return this.#nodes.get(id);
    const [row] = await this.query<NodeColumns>('SELECT * FROM rookery_nodes WHERE id = ?', id);
    return row && this.remember(id, { ...row, task: undefined, holds: undefined });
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

  /** Whether the node is in a conversation. It checks only the cached root, so call `change` on the node first. */
  inConversation(id: string): boolean {
    return Boolean(this.#nodes.get(runIdOf(id))?.agent);
  }

  /** Writes the changed nodes, for a statement that is about to read them. A call that has a lane names its run. */
  async flush(runId?: string): Promise<void> {
    for (const node of this.#changed) {
      if (runId !== undefined && runIdOf(node.id) !== runId) continue;
      this.#changed.delete(node);
      await this.defer(
        node.ref,
        `UPDATE rookery_nodes SET updated_at = ?, revision = ?, last_task = ?, stopped = ?, activity = ?, spent = ?,
          budget = ?, restarts = ? WHERE ref = ?`,
        node.updated_at,
        node.revision,
        node.last_task,
        node.stopped,
        node.activity,
        node.spent,
        node.budget,
        node.restarts,
        node.ref,
      );
      if (node.stopped) this.#nodes.delete(node.id);
    }
  }

  /** Writes all that is left, before the commit. */
  async finish(): Promise<void> {
    await this.flush();
    await this.#buffer?.flush();
    for (const id of this.#stopped) if (this.#nodes.get(id)?.stopped) this.#nodes.delete(id);
  }

  /** Clears the cached nodes and holds. Call it after rows have been deleted, or written by other means. */
  forget(): void {
    for (const cache of [this.#nodes, this.#changed, this.held, this.absent]) cache.clear();
  }
}

/** The functions that carry out a set of operations. One that refuses, with a RookeryError, does so before it writes. */
export type Handlers<Ops> = {
  [K in keyof Ops]: Ops[K] extends (args: infer A) => infer R ? (tx: Transaction, args: A) => Promise<R> : never;
};
