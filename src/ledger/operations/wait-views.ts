// Waits and timers as an operator sees them, in one run or in all.
import { headOf } from '../../core/text.js';
import type { ScheduleSpec } from '../inbox.js';
import type { OverviewOperations, Timer, WaitView } from '../overview.js';
import { given, subtree, within } from '../rows.js';
import { anyHolds } from '../search.js';
import type { SqlValue } from '../store.js';
import type { Handlers, Transaction } from '../transaction.js';
import { rowsWhere, toWait } from './waits.js';

export const PREVIEW_LENGTH = 200;

const FOR_A_PERSON = "w.status = 'pending' AND w.kind <> 'sleep'";

async function viewsWhere(tx: Transaction, condition: string, ...params: SqlValue[]): Promise<WaitView[]> {
  return (await rowsWhere(tx, `w.status <> 'early' AND ${condition}`, ...params)).map((row) => {
    const { slot: _, ...wait } = toWait(row);
    const status = row.status as WaitView['status'];
    return { ...wait, status, askedAt: row.asked_at, decidedAt: row.decided_at ?? undefined };
  });
}

type TimerRow = { kind: Timer['kind']; node_id: string; name: string; due_at: number; body: string };

/** Each kind's table, and the column that names its node. */
const TIMERS = {
  sleep: {
    node: 'node_id',
    name: "''",
    body: 'request',
    from: "rookery_waits WHERE status = 'pending' AND kind = 'sleep'",
  },
  schedule: { node: 'run', name: 'name', body: 'spec', from: 'rookery_schedules WHERE 1 = 1' },
  post: { node: 'run', name: 'task_id', body: 'request', from: "rookery_posts WHERE state <> 'ended' AND due_at > 0" },
};

function toTimer({ kind, node_id: nodeId, name, due_at: dueAt, body }: TimerRow): Timer {
  const spec = JSON.parse(body);
  if (kind === 'sleep') return { kind, nodeId, name: spec.name, dueAt };
  const { cron, timeZone, request = spec }: Partial<ScheduleSpec> = spec;
  return { kind, nodeId, name, dueAt, cron, timeZone, prompt: headOf(request.prompt.content, PREVIEW_LENGTH) };
}

type Served = 'inbox' | 'inboxSize' | 'waitsById' | 'openWaits' | 'approvalsAmong' | 'timers';

export const waitViews: Handlers<Pick<OverviewOperations, Served>> = {
  inbox(tx, { ended, search, limit, offset }) {
    const [found, ...patterns] = anyHolds(tx.dialect, ['w.node_id', 'w.request'], search);
    const [state, order] = ended
      ? ["w.status <> 'pending' AND w.kind <> 'sleep'", 'coalesce(w.decided_at, w.asked_at) DESC, w.ref DESC']
      : [FOR_A_PERSON, 'w.ref'];
    return viewsWhere(tx, `${state} AND ${found} ORDER BY ${order} LIMIT ? OFFSET ?`, ...patterns, limit, offset);
  },

  async inboxSize(tx) {
    const sql = `SELECT count(*) AS size FROM rookery_waits w WHERE ${FOR_A_PERSON}`;
    return (await tx.one<{ size: number }>(sql)).size;
  },

  waitsById(tx, { ids }) {
    const condition = `w.id IN (SELECT id FROM ${given(tx.dialect, { id: 'TEXT' })})`;
    return viewsWhere(tx, condition, JSON.stringify(ids.map((id) => ({ id }))));
  },

  openWaits(tx, { runId, limit }) {
    const condition = `w.status = 'pending' AND ${within('w.node_id')} ORDER BY w.kind = 'sleep', w.ref LIMIT ?`;
    return viewsWhere(tx, condition, ...subtree(runId), limit);
  },

  async approvalsAmong(tx, { nodeId, first, last }) {
    const tasks = 'SELECT task FROM rookery_steps WHERE node = ? AND n BETWEEN ? AND ?';
    return viewsWhere(tx, `w.kind = 'approval' AND w.task IN (${tasks})`, (await tx.node(nodeId)).ref, first, last);
  },

  async timers(tx, { runId, kind: only, search, limit, offset }) {
    const rows: TimerRow[] = [];
    for (const [kind, { node, name, body, from }] of Object.entries(TIMERS)) {
      if (kind !== (only ?? kind)) continue;
      const [found, ...patterns] = anyHolds(tx.dialect, [node, kind === 'sleep' ? body : name], search);
      const [scope, ...ids] = runId === undefined ? ['1 = 1'] : [within(node), ...subtree(runId)];
      const sql = `SELECT '${kind}' AS kind, ${node} AS node_id, ${name} AS name, due_at, ${body} AS body
        FROM ${from} AND ${scope} AND ${found} ORDER BY due_at, ${node} LIMIT ?`;
      for (const row of await tx.query<TimerRow>(sql, ...ids, ...patterns, offset + limit)) rows.push(row);
    }
    rows.sort((a, b) => a.due_at - b.due_at);
    return rows.slice(offset, offset + limit).map(toTimer);
  },
};
