import type { Message } from '../../core/messages.js';
import type { Operations } from '../protocol.js';
import { type StepColumns, toJson, toStep } from '../rows.js';
import type { Handlers, Transaction } from '../transaction.js';
import { restore } from './files.js';

const SUMMARIES = 'SELECT * FROM rookery_steps WHERE summary_of = ? AND rewound = 0 ORDER BY ref DESC';

export function addRound(tx: Transaction, conversation: string, task: number, steps: number[]) {
  return tx.defer(
    conversation,
    `INSERT INTO rookery_rounds (conversation, position, task, steps)
      VALUES (?, (SELECT coalesce(max(position), -1) + 1 FROM rookery_rounds WHERE conversation = ?), ?, ?)`,
    conversation,
    conversation,
    task,
    toJson(steps),
  );
}

/** Takes out a task's rounds, and closes the gaps: later rounds move down, and the summaries follow them. */
export async function removeRounds(tx: Transaction, task: number): Promise<void> {
  type Place = { conversation: string; position: number };
  const removed = await tx.query<Place>(
    'DELETE FROM rookery_rounds WHERE task = ? RETURNING conversation, position',
    task,
  );
  for (const conversation of new Set(removed.map((round) => round.conversation))) {
    const gaps = removed.filter((round) => round.conversation === conversation).map((round) => round.position);
    const moved = (position: number) => position - gaps.filter((gap) => gap <= position).length;
    const later = await tx.query<Place>(
      'SELECT position FROM rookery_rounds WHERE conversation = ? AND position > ? ORDER BY position',
      conversation,
      gaps.reduce((a, b) => Math.min(a, b)),
    );
    for (const { position } of later) {
      const sql = 'UPDATE rookery_rounds SET position = ? WHERE conversation = ? AND position = ?';
      await tx.query(sql, moved(position), conversation, position);
    }
    for (const row of await tx.query<StepColumns & { ref: number }>(SUMMARIES, conversation)) {
      const { data } = toStep(row);
      if (!data?.summary) continue;
      data.summary.through = moved(data.summary.through);
      data.summary.end = moved(data.summary.end - 1) + 1;
      await tx.query('UPDATE rookery_steps SET data = ? WHERE ref = ?', toJson(data), row.ref);
    }
  }
}

/** A node's messages from step `from` on, by step. */
async function messagesOf(tx: Transaction, node: number, from: number): Promise<Map<number, Message>> {
  const rows = await tx.query<{ n: number; message: string }>(
    'SELECT n, message FROM rookery_steps WHERE node = ? AND n >= ? AND message IS NOT NULL',
    node,
    from,
  );
  return new Map(rows.map(({ n, message }) => [n, JSON.parse(message)]));
}

type Served = Pick<Operations, 'append' | 'withhold' | 'readmit' | 'appended' | 'rounds' | 'summary' | 'handoff'>;

async function latestSummary(tx: Transaction, conversation: string) {
  const [row] = await tx.query<StepColumns>(`${SUMMARIES} LIMIT 1`, conversation);
  return row && toStep(row);
}

export const rounds: Handlers<Served> = {
  async append(tx, args) {
    await addRound(tx, args.conversation, await tx.task(args), args.steps);
  },

  async withhold(tx, { conversation, positions }) {
    const sql = 'UPDATE rookery_rounds SET refused = 1 WHERE conversation = ? AND position = ?';
    for (const position of positions) await tx.query(sql, conversation, position);
  },

  async readmit(tx, key) {
    await tx.query('UPDATE rookery_rounds SET refused = 0 WHERE task = ? AND refused = 1', await tx.task(key));
  },

  async appended(tx, key) {
    const task = await tx.findTask(key);
    if (task === undefined) return [];
    const rows = await tx.query<{ steps: string }>(
      'SELECT steps FROM rookery_rounds WHERE task = ? ORDER BY position',
      task,
    );
    return rows.flatMap((row) => JSON.parse(row.steps));
  },

  async rounds(tx, { conversation, from }) {
    const summary = from === undefined ? await latestSummary(tx, conversation) : undefined;
    type Row = Record<'position' | 'refused' | 'node', number> & Record<'steps' | 'node_id' | 'task_id', string>;
    const rows = await tx.query<Row>(
      `SELECT r.position, r.steps, r.refused, t.node, n.id AS node_id, t.id AS task_id
        FROM rookery_rounds r JOIN rookery_tasks t ON t.ref = r.task JOIN rookery_nodes n ON n.ref = t.node
        WHERE r.conversation = ? AND r.position >= ? ORDER BY r.position`,
      conversation,
      from ?? (summary?.data?.summary?.through ?? -1) + 1,
    );
    const rounds = rows.map((row) => ({ ...row, steps: JSON.parse(row.steps) as number[] }));
    const firsts = new Map<number, number>();
    for (const { node, steps } of rounds) {
      for (const n of steps) firsts.set(node, Math.min(n, firsts.get(node) ?? n));
    }
    const messages = new Map<number, Map<number, Message>>();
    for (const [node, first] of firsts) messages.set(node, await messagesOf(tx, node, first));
    const found = rounds.map(({ position, refused, node, steps, node_id, task_id }) => ({
      nodeId: node_id,
      taskId: task_id,
      position,
      messages: steps.flatMap((n) => messages.get(node)?.get(n) ?? []),
      ...(refused ? { refused: true as const } : {}),
    }));
    await restore(
      tx,
      conversation,
      found.flatMap((round) => round.messages),
    );
    return found;
  },

  summary: (tx, { conversation }) => latestSummary(tx, conversation),

  async handoff(tx, { nodeId, conversation }) {
    const [row] = await tx.query<StepColumns>(
      `SELECT * FROM rookery_steps s WHERE node = ? AND kind = 'handoff' AND rewound = 0
        AND (SELECT conversation FROM rookery_rounds WHERE task = s.task LIMIT 1) = ? ORDER BY n DESC LIMIT 1`,
      (await tx.node(nodeId)).ref,
      conversation,
    );
    return row && toStep(row).data?.handoff;
  },
};
