import { boolean, string } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import { CANCELLED } from '../../core/result.js';
import { slotOf, stepInWaitId, type Wait } from '../../core/waits.js';
import {
  isWithin,
  PARKED_NODE,
  parsed,
  type StepColumns,
  subtree,
  toJson,
  toStep,
  UNFINISHED_SQL,
  within,
} from '../rows.js';
import type { SqlValue } from '../store.js';
import { type Handlers, notFound, type Transaction } from '../transaction.js';
import {
  type ApprovalDecision,
  publicWait,
  type Resolution,
  type StoredWait,
  type WaitOperations,
  type WaitSpec,
} from '../waits.js';
import { signalOwner } from './leases.js';
import { mark } from './marks.js';
import { nodes } from './nodes.js';
import { meetsCancel } from './tasks.js';
import { wakeJobs } from './wake.js';

/** `early` is an answer whose tool has not yet returned. */
type Status = 'early' | 'pending' | 'approved' | 'denied' | 'answered' | 'expired' | 'withdrawn';

type Row = Record<'id' | 'slot' | 'node_id' | 'task_id' | 'request', string> & {
  kind: Wait['kind'];
  status: Status;
  asked_at: number;
  decided_at: number | null;
  due_at: number | null;
  decision: string | null;
};

const PENDING_UNDER = `w.status = 'pending' AND ${within('w.node_id')}`;

export async function rowsWhere(tx: Transaction, condition: string, ...params: SqlValue[]): Promise<Row[]> {
  const sql = 'SELECT w.*, (SELECT id FROM rookery_tasks WHERE ref = w.task) AS task_id FROM rookery_waits w';
  return tx.query<Row>(`${sql} WHERE ${condition}`, ...params);
}

export function toWait({ id, slot, kind, node_id, task_id, request, due_at, decision }: Row): StoredWait {
  const wait = { ...JSON.parse(request), id, slot, kind, nodeId: node_id, taskId: task_id, dueAt: due_at ?? undefined };
  return Object.assign(wait, parsed({ resolution: decision }));
}

/** The open waits of a node and all below it, oldest first. */
export async function pendingUnder(tx: Transaction, id: string): Promise<StoredWait[]> {
  if (tx.absent.has(id)) return [];
  return (await rowsWhere(tx, `${PENDING_UNDER} ORDER BY w.ref`, ...subtree(id))).map(toWait);
}

/** The tool call that this id was given to, if it is still running. */
async function stepAwaiting(tx: Transaction, id: string) {
  const named = stepInWaitId(id);
  if (!named) return undefined;
  const [row] = await tx.query<StepColumns & Record<'node_id' | 'task_id', string>>(
    `SELECT s.*, n.id AS node_id, t.id AS task_id
      FROM rookery_steps s JOIN rookery_nodes n ON n.ref = s.node JOIN rookery_tasks t ON t.ref = s.task
      WHERE s.node = ? AND s.n = ? AND s.status = 'begun' AND s.rewound = 0 AND t.status IN ${UNFINISHED_SQL}`,
    named.nodeRef,
    named.step,
  );
  const step = row && toStep(row);
  return row && step?.data?.secret === named.secret ? { nodeId: row.node_id, taskId: row.task_id, step } : undefined;
}

/** The node that a wait belongs to, or will. */
export async function nodeOfWait(tx: Transaction, id: string): Promise<string | undefined> {
  return (await rowsWhere(tx, 'w.id = ?', id))[0]?.node_id ?? (await stepAwaiting(tx, id))?.nodeId;
}

async function put(tx: Transaction, wait: WaitSpec, status: Status, resolution?: Resolution): Promise<void> {
  const { id, slot, kind, nodeId, dueAt, callId, name, args, exact, data, schema } = wait;
  await tx.query(
    `INSERT INTO rookery_waits (id, slot, kind, node_id, task, status, asked_at, due_at, decision, request)
      VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (slot) DO UPDATE SET kind = excluded.kind,
        status = excluded.status, due_at = excluded.due_at, decision = excluded.decision, request = excluded.request`,
    id,
    slot,
    kind,
    nodeId,
    await tx.task(wait),
    status,
    tx.now,
    dueAt ?? null,
    toJson(resolution),
    toJson({ callId, name, args, exact, data, schema }),
  );
  await tx.change(nodeId);
}

async function close(tx: Transaction, { id, nodeId }: WaitSpec, status: Status, resolution: Resolution): Promise<void> {
  const sql = 'UPDATE rookery_waits SET status = ?, decided_at = ?, decision = ? WHERE id = ?';
  await tx.query(sql, status, tx.now, toJson(resolution), id);
  await tx.change(nodeId);
  if (tx.inConversation(nodeId)) await mark(tx, nodeId, 'waited', id);
}

/** Closes a wait from outside its task, which is told or woken. */
async function resolve(tx: Transaction, wait: WaitSpec, status: Status, resolution: Resolution): Promise<void> {
  const { nodeId, slot } = wait;
  await close(tx, wait, status, resolution);
  await signalOwner(tx, { kind: 'wait_ended', nodeId, slot, wakes: await wakeJobs(tx, nodeId) });
}

const isOverdue = (tx: Transaction, { dueAt = Infinity }: WaitSpec) => dueAt <= tx.now;

/** Ends the waits under a node whose time has come, and returns whether there were any. */
export async function expireWaits(tx: Transaction, id: string): Promise<boolean> {
  const overdue = (await pendingUnder(tx, id)).filter((wait) => isOverdue(tx, wait));
  for (const wait of overdue) await resolve(tx, wait, 'expired', { expired: true });
  return overdue.length > 0;
}

function withdrawn({ id, kind }: Row): RookeryError {
  const [code, what] = kind === 'approval' ? ['approval_withdrawn', 'Approval'] : ['wait_withdrawn', 'The wait'];
  return new RookeryError(
    code,
    `${what} ${JSON.stringify(id)} is no longer wanted: its task has ended, or a later task has replaced it.`,
  );
}

const TAKES: Record<Wait['kind'], string> = {
  approval: 'is an approval: approve or deny it',
  answer: 'is not an approval: answer it',
  sleep: 'is a sleep, which ends by itself',
};

function refuseKind({ id, kind }: Row, wanted: Wait['kind']): void {
  if (kind !== wanted) throw new RookeryError('invalid_answer', `The wait ${id} ${TAKES[kind]}.`);
}

export const waits: Handlers<WaitOperations> = {
  async openWait(tx, { fits, ...asked }) {
    const [row] = await rowsWhere(tx, 'w.slot = ?', asked.slot);
    const known = row && toWait(row);
    const early = row?.status === 'early' ? (known?.resolution as { value: never }) : undefined;
    if (known?.resolution && !early) return known;
    if (await meetsCancel(tx, asked)) return { ...asked, resolution: { approved: false, reason: CANCELLED.reason } };
    if (early && asked.schema && fits === undefined) return { ...asked, unchecked: early };

    const wait = known && !early ? known : asked;
    if (row?.status !== 'pending') await put(tx, wait, 'pending');
    if (tx.inConversation(wait.nodeId)) await mark(tx, wait.nodeId, 'wait', wait.id);
    const answer = wait.kind === 'answer' && fits !== false ? early : undefined;
    const resolution = answer ?? (isOverdue(tx, wait) ? { expired: true as const } : undefined);
    if (resolution) await close(tx, wait, answer ? 'answered' : 'expired', resolution);
    return { ...wait, resolution };
  },

  async findWait(tx, by) {
    const [row] = await ('id' in by ? rowsWhere(tx, 'w.id = ?', by.id) : rowsWhere(tx, 'w.slot = ?', by.slot));
    return row && toWait(row);
  },

  async waits(tx, query) {
    const { id, limit = 100, offset = 0 } = query;
    const [condition, ...params] = id === undefined ? ["w.status = 'pending'"] : [PENDING_UNDER, ...subtree(id)];
    const rows = await rowsWhere(tx, `${condition} ORDER BY w.ref LIMIT ? OFFSET ?`, ...params, limit, offset);
    return rows.map((row) => publicWait(toWait(row)));
  },

  async parked(tx, { id }) {
    if ((await tx.findNode(id))?.activity !== PARKED_NODE) return undefined;
    const sql = `SELECT min(due_at) AS due_at FROM rookery_waits w WHERE ${PENDING_UNDER}`;
    return { dueAt: (await tx.one<Row>(sql, ...subtree(id))).due_at ?? undefined };
  },

  async withdraw(tx, { nodeId, taskId, reason, slot }) {
    const pending = (await pendingUnder(tx, nodeId)).filter((wait) => wait.slot === (slot ?? wait.slot));
    const delegated = (await nodes.started(tx, { id: nodeId, originTask: taskId })).filter(({ meta }) => meta);
    const own = pending.filter((wait) =>
      wait.nodeId === nodeId ? wait.taskId === taskId : delegated.some(({ id }) => isWithin(wait.nodeId, id)),
    );
    for (const wait of own) await close(tx, wait, 'withdrawn', { approved: false, reason });
    return own.map(publicWait);
  },

  async decide(tx, { id, approved, reason, args, always, declines }) {
    boolean(approved, 'approved');
    if (reason !== undefined) string(reason, 'reason');
    const [row] = await rowsWhere(tx, 'w.id = ?', id);
    if (!row) throw notFound('approval', id);
    refuseKind(row, declines ? 'answer' : 'approval');
    if (row.status === 'withdrawn') throw withdrawn(row);
    if (row.decision) return { ...JSON.parse(row.decision), fresh: false };
    const decision: ApprovalDecision = JSON.parse(JSON.stringify({ approved, reason, args, always }));
    await resolve(tx, toWait(row), approved ? 'approved' : 'denied', decision);
    return { ...decision, fresh: true };
  },

  async answer(tx, { id, value, checked }) {
    const [row] = await rowsWhere(tx, 'w.id = ?', id);
    if (!row) {
      const running = await stepAwaiting(tx, id);
      if (!running) throw notFound('wait', id);
      const { step, ...task } = running;
      const slot = slotOf(task.nodeId, step.n);
      await put(tx, { ...task, id, slot, kind: 'answer', name: step.label, args: null }, 'early', { value });
      return { value };
    }
    const wait = toWait(row);
    refuseKind(row, 'answer');
    if (row.status === 'withdrawn') throw withdrawn(row);
    if (wait.resolution && 'value' in wait.resolution) return wait.resolution;
    if (wait.resolution || isOverdue(tx, wait))
      throw new RookeryError(
        'already_decided',
        `The wait ${id} has ${row.status === 'denied' ? 'been declined' : 'timed out'}.`,
      );
    if (wait.schema && !checked) return { schema: wait.schema };
    await resolve(tx, wait, 'answered', { value });
    return { value };
  },
};
