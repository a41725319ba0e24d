import type { Message } from '../../core/messages.js';
import type { Step } from '../../core/steps.js';
import type { Operations } from '../protocol.js';
import { type StepColumns, toJson, toStep } from '../rows.js';
import type { Handlers, Transaction } from '../transaction.js';

/** Latest first. */
async function summariesOf(tx: Transaction, node: number, conversation: string): Promise<Step[]> {
  const rows = await tx.query<StepColumns>(
    "SELECT * FROM rookery_steps WHERE node = ? AND kind = 'summary' AND status = 'done' AND rewound = 0 ORDER BY n DESC",
    node,
  );
  return rows.map(toStep).filter((step) => step.data?.summary?.conversation === conversation);
}

/** Takes out a task's rounds, and closes the gaps: later rounds move down, and the node's summaries follow them. */
export async function removeRounds(tx: Transaction, node: number, task: number): Promise<void> {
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
    for (const { n, data } of await summariesOf(tx, node, conversation)) {
      if (!data?.summary) continue;
      data.summary.through = moved(data.summary.through);
      data.summary.end = moved(data.summary.end - 1) + 1;
      await tx.query('UPDATE rookery_steps SET data = ? WHERE node = ? AND n = ?', toJson(data), node, n);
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

export const conversations: Handlers<Pick<Operations, 'append' | 'appended' | 'rounds' | 'summary'>> = {
  async append(tx, args) {
    await tx.query(
      `INSERT INTO rookery_rounds (conversation, position, task, steps)
        VALUES (?, (SELECT coalesce(max(position), -1) + 1 FROM rookery_rounds WHERE conversation = ?), ?, ?)`,
      args.conversation,
      args.conversation,
      await tx.task(args),
      toJson(args.steps),
    );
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
    const rows = await tx.query<{ position: number; steps: string; node: number; node_id: string; task_id: string }>(
      `SELECT r.position, r.steps, t.node, n.id AS node_id, t.id AS task_id
        FROM rookery_rounds r JOIN rookery_tasks t ON t.ref = r.task JOIN rookery_nodes n ON n.ref = t.node
        WHERE r.conversation = ? AND r.position >= ? ORDER BY r.position`,
      conversation,
      from,
    );
    const rounds = rows.map((row) => ({ ...row, steps: JSON.parse(row.steps) as number[] }));
    const firsts = new Map<number, number>();
    for (const { node, steps } of rounds) {
      for (const n of steps) firsts.set(node, Math.min(n, firsts.get(node) ?? n));
    }
    const messages = new Map<number, Map<number, Message>>();
    for (const [node, first] of firsts) messages.set(node, await messagesOf(tx, node, first));
    return rounds.map(({ position, node, steps, node_id, task_id }) => ({
      nodeId: node_id,
      taskId: task_id,
      position,
      messages: steps.flatMap((n) => messages.get(node)?.get(n) ?? []),
    }));
  },

  async summary(tx, { nodeId, conversation }) {
    return (await summariesOf(tx, (await tx.node(nodeId)).ref, conversation))[0];
  },
};
