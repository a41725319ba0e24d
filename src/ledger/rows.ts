// The rows of the main tables, and their translation to the types that the rest of Rookery knows.
import type { Step, StepKind, StepStatus } from '../core/steps.js';
import type { Activity, NodeRow, NodeSpec, TaskState, TaskStatus, WaitingFor } from './protocol.js';
import type { SqlValue, Store } from './store.js';

export interface NodeColumns {
  ref: number;
  id: string;
  kind: NodeSpec['kind'];
  origin_task: string | null;
  created_at: number;
  updated_at: number;
  revision: number;
  last_task: number | null;
  stopped: number;
  /** An `Activity`, as in `model reasoning`, or `PARKED_NODE`. */
  activity: string | null;
  /** Set on the root of a conversation. */
  agent: string | null;
  spent: string;
  budget: string | null;
  given_budget: string | null;
  restarts: string;
  spec: string;
  /** On a root, the digests of the first few system prompts that its run has stored, with spaces between. */
  prompts: string | null;
  /** The keys of the latest steering messages, as JSON. */
  steer_keys: string | null;
}

/** The node's task left its process to wait, and nothing at or below it has been answered since. */
export const PARKED_NODE = 'parked';

export interface TaskColumns {
  ref: number;
  node: number;
  id: string;
  status: TaskStatus;
  opened_at: number;
  updated_at: number;
  active_ms: number;
  degraded: string | null;
  name: string | null;
  reason: string | null;
  error: string | null;
  fingerprint: string;
  meta: string | null;
  value: string | null;
  /** The engine, run or account whose budget paused it, or `RAISED`. */
  paused_by: string | null;
}

export interface StepColumns {
  ref: number;
  n: number;
  kind: StepKind;
  status: StepStatus;
  rewound: number;
  label: string;
  attempt: number;
  began_at: number;
  ended_at: number | null;
  usage: string | null;
  degraded: string | null;
  failure: string | null;
  data?: string | null;
  message?: string | null;
}

/** The statuses of a task that has not ended for good. */
export const UNFINISHED: TaskStatus[] = ['running', 'suspended', 'budget_exceeded', 'credit_exhausted'];
export const UNFINISHED_SQL = `(${UNFINISHED.map((status) => `'${status}'`).join(', ')})`;

export const NOT_FAILURES: TaskStatus[] = [...UNFINISHED, 'cancelled', 'completed'];

/**
 * Whether opening a known task leaves it as it is. A task that ended without completing is reopened only when it is
 * asked for by name, never automatically.
 */
export function staysEnded(status: TaskStatus, automatic = false): boolean {
  return automatic ? !UNFINISHED.includes(status) : status === 'completed';
}

export function toJson(value: unknown): string | null {
  return value === undefined ? null : JSON.stringify(value);
}

/** As Postgres spells an array. */
export function arrayOf(values: SqlValue[]): string {
  const spell = (value: SqlValue) =>
    typeof value === 'string' ? `"${value.replace(/["\\]/g, '\\$&')}"` : String(value);
  return `{${values.map(spell).join(',')}}`;
}

/** Parses each JSON column, and leaves out those that are NULL. */
export function parsed<T>(columns: { [K in keyof T]?: string | null }): T {
  const values: Record<string, unknown> = {};
  for (const key in columns) {
    const text = columns[key];
    if (typeof text === 'string') values[key] = JSON.parse(text);
  }
  return values as T;
}

export function toNode({ id, kind, agent, origin_task, spec, spent, budget, restarts }: NodeColumns): NodeRow {
  const { overruns: _, barred: __, ...given } = JSON.parse(spec);
  const node: NodeRow = { id, kind, ...given, ...parsed<Partial<NodeRow>>({ spent, budget, restarts }) };
  if (origin_task !== null) node.originTask = origin_task;
  if (agent !== null) node.agent = agent;
  return node;
}

export function toActivity({ activity }: NodeColumns): Activity {
  const [waitingFor, state = 'reasoning'] = (activity ?? '').split(' ') as [WaitingFor | '', Activity['state']?];
  return waitingFor ? { state, waitingFor } : { state };
}

export function toTaskState({ status, active_ms, reason, error, degraded, value }: TaskColumns): TaskState {
  return { status, activeMs: active_ms, ...parsed<Partial<TaskState>>({ reason, error, degraded, value }) };
}

export function toStep(row: StepColumns): Step {
  const { n, kind, status, attempt, label, usage, degraded, data, message } = row;
  const step = parsed<Step>({ label, usage, degraded, data, message });
  if (row.ended_at !== null) step.endedAt = row.ended_at;
  return Object.assign(step, { n, kind, status, attempt, beganAt: row.began_at });
}

/** A condition that `column` is an id or lies below it. Its parameters are `subtree(id)`. */
export function within(column: string): string {
  return `(${column} >= ? AND ${column} < ? AND (${column} = ? OR ${column} >= ?))`;
}

/** `0` is the character after the slash. */
export function subtree(id: string): string[] {
  return [id, `${id}0`, id, `${id}/`];
}

/** The SQL for the first name in an id. */
export function runOf(dialect: Store['dialect'], id: string): string {
  return dialect === 'postgres' ? `split_part(${id}, '/', 1)` : `substr(${id}, 1, instr(${id} || '/', '/') - 1)`;
}

export function isWithin(id: string, ancestor: string): boolean {
  return id === ancestor || id.startsWith(`${ancestor}/`);
}

/** A table named `given`, made from a JSON array of objects, so that one statement serves any number of rows. */
export function given(dialect: Store['dialect'], columns: Record<string, 'TEXT' | 'BIGINT'>): string {
  const picks = Object.entries(columns).map(([name, type]) => {
    const order = dialect === 'postgres' && type === 'TEXT' ? ' COLLATE "C"' : '';
    return `CAST(value ->> '${name}' AS ${type})${order} AS ${name}`;
  });
  const rows = dialect === 'postgres' ? 'json_array_elements(CAST(? AS JSON))' : 'json_each(?)';
  return `(SELECT ${picks.join(', ')} FROM ${rows}) AS given`;
}
