import { RookeryError } from '../core/errors.js';
import type { SqlQuery, Store } from './store.js';

const TYPES = {
  sqlite: {
    ref: 'INTEGER PRIMARY KEY',
    serial: 'INTEGER PRIMARY KEY AUTOINCREMENT',
    id: 'TEXT',
    keyed: 'WITHOUT ROWID',
    json: 'TEXT',
  },
  postgres: {
    ref: 'BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY',
    serial: 'BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY',
    // Subtrees are ranges of ids, which only bytewise order keeps together.
    id: 'TEXT COLLATE "C"',
    keyed: '',
    json: 'JSON',
  },
};

/**
 * Entry `i` takes a ledger from version `i` to `i + 1`. A released entry never changes.
 * Free text is stored as JSON, which spells out the NULs and lone surrogates that a database would refuse or mangle.
 */
export const MIGRATIONS: ((types: (typeof TYPES)['sqlite']) => string[])[] = [
  ({ ref, serial, id, keyed }) => [
    'CREATE TABLE rookery_format (version INTEGER NOT NULL)',
    'INSERT INTO rookery_format VALUES (0)',
    `CREATE TABLE rookery_nodes (
      ref ${ref}, id ${id} NOT NULL UNIQUE, depth INTEGER NOT NULL, kind TEXT NOT NULL, origin_task ${id},
      created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL, revision BIGINT NOT NULL, last_task BIGINT,
      stopped INTEGER NOT NULL, wait TEXT, spent TEXT NOT NULL, budget TEXT, given_budget TEXT,
      restarts TEXT NOT NULL, spec TEXT NOT NULL)`,
    'CREATE INDEX rookery_runs ON rookery_nodes (ref) WHERE depth = 0',
    `CREATE TABLE rookery_tasks (
      ref ${ref}, node BIGINT NOT NULL, id ${id} NOT NULL, status TEXT NOT NULL, opened_at BIGINT NOT NULL,
      updated_at BIGINT NOT NULL, active_ms DOUBLE PRECISION NOT NULL, degraded TEXT, name TEXT, reason TEXT,
      error TEXT, fingerprint TEXT NOT NULL, meta TEXT, value TEXT, UNIQUE (node, id))`,
    `CREATE TABLE rookery_steps (
      ref ${ref}, node BIGINT NOT NULL, n INTEGER NOT NULL, task BIGINT NOT NULL, revision BIGINT NOT NULL,
      kind TEXT NOT NULL, status TEXT NOT NULL, rewound INTEGER NOT NULL, label TEXT NOT NULL,
      attempt INTEGER NOT NULL, began_at DOUBLE PRECISION NOT NULL, ended_at DOUBLE PRECISION, usage TEXT,
      degraded TEXT, failure TEXT, data TEXT, message TEXT, UNIQUE (node, n))`,
    "CREATE INDEX rookery_open_steps ON rookery_steps (node) WHERE status = 'begun'",
    'CREATE INDEX rookery_degraded_steps ON rookery_steps (task) WHERE degraded IS NOT NULL',
    `CREATE TABLE rookery_holds (
      node_id ${id} NOT NULL, n INTEGER NOT NULL, tokens DOUBLE PRECISION NOT NULL, nanos DOUBLE PRECISION NOT NULL,
      usage TEXT NOT NULL, PRIMARY KEY (node_id, n)) ${keyed}`,
    `CREATE TABLE rookery_rounds (
      conversation ${id} NOT NULL, position INTEGER NOT NULL, task BIGINT NOT NULL, steps TEXT NOT NULL,
      PRIMARY KEY (conversation, position)) ${keyed}`,
    'CREATE INDEX rookery_task_rounds ON rookery_rounds (task)',
    `CREATE TABLE rookery_mail (ref ${serial}, node BIGINT NOT NULL, body TEXT NOT NULL)`,
    'CREATE INDEX rookery_mailboxes ON rookery_mail (node)',
    `CREATE TABLE rookery_approvals (
      ref ${ref}, id ${id} NOT NULL UNIQUE, task BIGINT NOT NULL, status TEXT NOT NULL, asked_at BIGINT NOT NULL,
      decided_at BIGINT, decision TEXT, request TEXT NOT NULL)`,
    'CREATE INDEX rookery_task_approvals ON rookery_approvals (task)',
    `CREATE TABLE rookery_owners (
      id ${id} PRIMARY KEY, process TEXT NOT NULL, expires_at DOUBLE PRECISION NOT NULL, batch BIGINT NOT NULL) ${keyed}`,
    `CREATE TABLE rookery_leases (node_id ${id} PRIMARY KEY, token TEXT NOT NULL, owner ${id} NOT NULL) ${keyed}`,
    `CREATE TABLE rookery_signals (ref ${ref}, owner ${id} NOT NULL, notice TEXT NOT NULL)`,
    `CREATE TABLE rookery_jobs (
      ref ${ref}, id ${id} NOT NULL UNIQUE, agent TEXT NOT NULL, state TEXT NOT NULL, turn INTEGER NOT NULL DEFAULT 0,
      takes INTEGER NOT NULL DEFAULT 0, losses INTEGER NOT NULL DEFAULT 0, woken INTEGER NOT NULL DEFAULT 0,
      cancelled INTEGER NOT NULL DEFAULT 0, again INTEGER NOT NULL DEFAULT 0, input TEXT, ending TEXT)`,
    "CREATE INDEX rookery_due_jobs ON rookery_jobs (ref) WHERE state = 'due'",
    `CREATE TABLE rookery_events (
      ref ${ref}, run ${id} NOT NULL, job ${id} NOT NULL, added_at DOUBLE PRECISION NOT NULL, body TEXT NOT NULL)`,
    'CREATE INDEX rookery_run_events ON rookery_events (run, ref)',
  ],
  ({ ref, serial, id, keyed, json }) => [
    // A process of format 1 may still have the ledger open. Its writes name one of these, and so fail whole.
    'ALTER TABLE rookery_nodes RENAME COLUMN wait TO activity',
    'ALTER TABLE rookery_jobs RENAME COLUMN woken TO wakes',
    'ALTER TABLE rookery_approvals RENAME TO rookery_waits',

    'DROP INDEX rookery_open_steps',
    'CREATE INDEX rookery_task_steps ON rookery_steps (task, n)',
    `ALTER TABLE rookery_steps ADD COLUMN summary_of ${id}`,
    `UPDATE rookery_steps SET summary_of = CAST(data AS ${json}) -> 'summary' ->> 'conversation'
      WHERE kind = 'summary' AND status = 'done'`,
    'CREATE INDEX rookery_summaries ON rookery_steps (summary_of, ref) WHERE summary_of IS NOT NULL',
    'ALTER TABLE rookery_rounds ADD COLUMN refused INTEGER NOT NULL DEFAULT 0',
    "CREATE INDEX rookery_uncompleted_tasks ON rookery_tasks (status, node) WHERE status <> 'completed'",
    `CREATE INDEX rookery_uncompleted_jobs ON rookery_jobs (id)
      WHERE state <> 'ended' OR ending NOT LIKE '{"status":"completed"%'`,
    'CREATE INDEX rookery_started_nodes ON rookery_nodes (origin_task, id) WHERE origin_task IS NOT NULL',

    "ALTER TABLE rookery_waits ADD COLUMN kind TEXT NOT NULL DEFAULT 'approval'",
    `ALTER TABLE rookery_waits ADD COLUMN slot ${id}`,
    `ALTER TABLE rookery_waits ADD COLUMN node_id ${id}`,
    'ALTER TABLE rookery_waits ADD COLUMN due_at BIGINT',
    `UPDATE rookery_waits SET slot = id, node_id = (
      SELECT n.id FROM rookery_tasks t JOIN rookery_nodes n ON n.ref = t.node WHERE t.ref = rookery_waits.task)`,
    'CREATE UNIQUE INDEX rookery_wait_slots ON rookery_waits (slot)',
    "CREATE INDEX rookery_pending_waits ON rookery_waits (node_id, kind) WHERE status = 'pending'",

    `CREATE TABLE rookery_accounts (name ${id} PRIMARY KEY, budget TEXT, spent TEXT NOT NULL) ${keyed}`,
    'ALTER TABLE rookery_holds ADD COLUMN accounts TEXT',
    `CREATE TABLE rookery_account_holds (
      account ${id} NOT NULL, node_id ${id} NOT NULL, n INTEGER NOT NULL, tokens DOUBLE PRECISION NOT NULL,
      nanos DOUBLE PRECISION NOT NULL, PRIMARY KEY (account, node_id, n)) ${keyed}`,

    `CREATE TABLE rookery_agents (name ${id} PRIMARY KEY, kind TEXT NOT NULL) ${keyed}`,
    'ALTER TABLE rookery_jobs ADD COLUMN due_at BIGINT',
    `ALTER TABLE rookery_jobs ADD COLUMN paused_by ${id}`,
    'ALTER TABLE rookery_jobs ADD COLUMN customer TEXT',
    `ALTER TABLE rookery_jobs ADD COLUMN owner ${id}`,
    'CREATE INDEX rookery_owned_jobs ON rookery_jobs (owner, state) WHERE owner IS NOT NULL',
    "UPDATE rookery_jobs SET due_at = 0 WHERE state = 'due'",
    'DROP INDEX rookery_due_jobs',
    'CREATE INDEX rookery_due_jobs ON rookery_jobs (agent, due_at, ref) WHERE due_at IS NOT NULL',
    "CREATE INDEX rookery_running_jobs ON rookery_jobs (agent) WHERE state = 'running'",
    'CREATE INDEX rookery_paused_jobs ON rookery_jobs (paused_by) WHERE paused_by IS NOT NULL',

    // SQLite would use the `ref` of an expired row again, and followers would pass over the new one.
    'ALTER TABLE rookery_events RENAME TO rookery_old_events',
    'DROP INDEX rookery_run_events',
    `CREATE TABLE rookery_events (
      ref ${serial}, run ${id} NOT NULL, job ${id} NOT NULL, added_at DOUBLE PRECISION NOT NULL, body TEXT NOT NULL)`,
    `INSERT INTO rookery_events (run, job, added_at, body)
      SELECT run, job, added_at, body FROM rookery_old_events ORDER BY ref`,
    'DROP TABLE rookery_old_events',
    'CREATE INDEX rookery_run_events ON rookery_events (run, ref)',

    `ALTER TABLE rookery_nodes ADD COLUMN agent ${id}`,
    `CREATE TABLE rookery_posts (
      ref ${ref}, run ${id} NOT NULL, task_id ${id} NOT NULL, state TEXT NOT NULL, due_at BIGINT NOT NULL,
      fingerprint TEXT NOT NULL, steers ${id}, mail BIGINT, request TEXT, ending TEXT, UNIQUE (run, task_id))`,
    'CREATE INDEX rookery_run_posts ON rookery_posts (run, ref)',
    "CREATE INDEX rookery_open_posts ON rookery_posts (run, state, ref) WHERE state <> 'ended'",
    `CREATE TABLE rookery_schedules (
      run ${id} NOT NULL, name ${id} NOT NULL, due_at BIGINT NOT NULL, last_post ${id}, spec TEXT NOT NULL,
      PRIMARY KEY (run, name)) ${keyed}`,
    `CREATE TABLE rookery_marks (
      ref ${serial}, run ${id} NOT NULL, kind TEXT NOT NULL, subject ${id} NOT NULL, added_at BIGINT NOT NULL,
      UNIQUE (run, kind, subject))`,
    'CREATE INDEX rookery_run_marks ON rookery_marks (run, ref)',

    `CREATE TABLE rookery_files (run ${id} NOT NULL, digest ${id} NOT NULL, data TEXT NOT NULL, PRIMARY KEY (run, digest))`,
    "CREATE INDEX rookery_handoffs ON rookery_steps (node, n) WHERE kind = 'handoff'",

    'ALTER TABLE rookery_nodes ADD COLUMN prompts TEXT',
    'ALTER TABLE rookery_nodes ADD COLUMN steer_keys TEXT',
    `ALTER TABLE rookery_tasks ADD COLUMN paused_by ${id}`,
    'CREATE INDEX rookery_conversations ON rookery_nodes (agent, ref) WHERE agent IS NOT NULL',
  ],
];

/** The first key of every advisory lock: "Rook" in ASCII. */
export const LOCK_SPACE = 0x526f6f6b;

const FIND_FORMAT = {
  sqlite: "SELECT 1 FROM sqlite_master WHERE name = 'rookery_format'",
  // Not to_regclass, whose cache may miss a table that was made while this transaction waited for its lock.
  postgres: "SELECT 1 FROM pg_tables WHERE tablename = 'rookery_format' AND schemaname = ANY (current_schemas(false))",
};

export function noLedger(name: string): RookeryError {
  return new RookeryError(
    'ledger_not_found',
    `There is no ledger at ${name}. Name another, or start a run to make one.`,
  );
}

/** Brings the store to the format of the last migration. A store that is already there is only read. */
export async function migrate(
  store: Store,
  name: string,
  create: boolean,
  { migrations = MIGRATIONS, upgrade: mayUpgrade = true } = {},
): Promise<void> {
  async function versionOf(query: SqlQuery): Promise<number> {
    if ((await query(FIND_FORMAT[store.dialect], [])).length === 0) return 0;
    const version = Number((await query('SELECT version FROM rookery_format', []))[0]?.version);
    if (!(version >= 1)) throw new RookeryError('ledger_corrupt', `The ledger at ${name} has lost its format version.`);
    if (version <= migrations.length) return version;
    throw new RookeryError(
      'ledger_too_new',
      `The ledger at ${name} has format ${version}, and this Rookery reads up to ${migrations.length}. Upgrade Rookery; the ledger is unchanged.`,
    );
  }

  async function upgrade(query: SqlQuery): Promise<void> {
    if (store.dialect === 'postgres') await query(`SELECT pg_advisory_xact_lock(${LOCK_SPACE}, -1)`, []);
    // Asked again under the lock, since another process may have come first.
    for (const migration of migrations.slice(await versionOf(query))) {
      for (const statement of migration(TYPES[store.dialect])) await query(statement, []);
    }
    await query(`UPDATE rookery_format SET version = ${migrations.length}`, []);
  }

  const found = await store.transaction(versionOf, { readOnly: true });
  if (found === 0 && !create) throw noLedger(name);
  if (found < migrations.length && !mayUpgrade)
    throw new RookeryError(
      'ledger_too_old',
      `The ledger at ${name} has format ${found}, and cannot be read without being upgraded. Any other command upgrades it, such as \`rookery runs\`. Run that on a copy if an older Rookery still uses it.`,
    );
  if (found < migrations.length) await store.transaction(upgrade, { readOnly: false });
}
