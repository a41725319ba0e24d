import { hasAttachments, type Json } from '../../core/messages.js';
import type { Step } from '../../core/steps.js';
import { sumUsage } from '../../core/usage.js';
import type { Operations } from '../protocol.js';
import { type StepColumns, toJson, toStep } from '../rows.js';
import type { Handlers, KnownNode, Transaction } from '../transaction.js';
import { recordOverrun, refusalOf } from './budgets.js';
import { restore, stow } from './files.js';
import { abandonHolds, charge, freeHold, holdsOf, takeHold } from './holds.js';
import { markStep } from './marks.js';
import { addRound, removeRounds } from './rounds.js';
import { meetsCancel, withdrawWaits } from './tasks.js';

const REWRITTEN =
  'revision kind status rewound label attempt began_at ended_at usage degraded failure data message'.split(' ');

const PUT_STEP = `INSERT INTO rookery_steps (node, n, task, ${REWRITTEN.join(', ')})
  VALUES (?, ?, ?, ${REWRITTEN.map(() => '?').join(', ')})
  ON CONFLICT (node, n) DO UPDATE SET ${REWRITTEN.map((column) => `${column} = excluded.${column}`).join(', ')}`;

function put(tx: Transaction, node: KnownNode, task: number, step: Step) {
  node.lastStep = undefined;
  return tx.defer(
    `${node.ref} ${step.n}`,
    PUT_STEP,
    node.ref,
    step.n,
    task,
    node.revision,
    step.kind,
    step.status,
    0,
    toJson(step.label),
    step.attempt,
    step.beganAt,
    step.endedAt ?? null,
    toJson(step.usage),
    toJson(step.degraded),
    toJson(step.data?.failure),
    toJson(step.data),
    toJson(step.message),
  );
}

async function lastStepOf(tx: Transaction, node: KnownNode): Promise<number> {
  const sql = 'SELECT coalesce(max(n), 0) AS last FROM rookery_steps WHERE node = ?';
  return (await tx.one<{ last: number }>(sql, node.ref)).last;
}

export const steps: Handlers<Pick<Operations, 'steps' | 'notes' | 'begin' | 'finish' | 'abandon' | 'rewind'>> = {
  async steps(tx, key) {
    const node = await tx.node(key.nodeId);
    const task = await tx.findTask(key);
    const last = node.lastStep ?? (await lastStepOf(tx, node));
    const sql = 'SELECT * FROM rookery_steps WHERE task = ? ORDER BY n';
    const rows = task === undefined || last === 0 ? [] : await tx.query<StepColumns>(sql, task);
    const steps = rows.filter((row) => !row.rewound).map(toStep);
    await restore(
      tx,
      node.id,
      steps.map(({ message }) => message),
    );
    return {
      steps,
      rewound: sumUsage(rows.map((row) => (row.rewound && row.usage ? JSON.parse(row.usage) : undefined))),
      last,
    };
  },

  async notes(tx, { nodeId, subject, before }) {
    const { ref } = await tx.node(nodeId);
    const rows = await tx.query<StepColumns>(
      `SELECT * FROM rookery_steps WHERE node = ? AND kind = 'tool' AND status = 'done' AND rewound = 0 AND data LIKE ?
        AND n < (SELECT max(n) FROM rookery_steps WHERE node = ? AND kind = 'model' AND n < ?) ORDER BY n`,
      ref,
      `%"subject":"${subject}"%`,
      ref,
      before,
    );
    return rows.map(toStep).map(({ data, message }) => {
      const { note = null } = (data?.notes ?? {}) as { note?: Json };
      return { note, result: message?.content ?? '' };
    });
  },

  async begin(tx, args) {
    const { nodeId, step, hold, accounts } = args;
    if (await meetsCancel(tx, args)) return 'cancelled';
    const task = await tx.task(args);
    const node = await tx.node(nodeId);
    const earlier = (await holdsOf(tx, node)).get(step.n);
    const refusal = hold && (await refusalOf(tx, { nodeId, model: step.label, hold, accounts, replaces: earlier }));
    if (refusal) return refusal;
    await put(tx, await tx.change(nodeId), task, step);
    if (earlier) await freeHold(tx, node, step.n, earlier);
    if (hold) await takeHold(tx, node, step.n, hold, accounts);
    if (tx.inConversation(nodeId)) await markStep(tx, 'begin', nodeId, step);
    return undefined;
  },

  async finish(tx, args) {
    const { nodeId, step, mail, conversation } = args;
    const task = await tx.task(args);
    const node = await tx.change(nodeId);
    await put(
      tx,
      node,
      task,
      hasAttachments(step.message) ? { ...step, message: await stow(tx, nodeId, step.message) } : step,
    );
    const hold = (await holdsOf(tx, node)).get(step.n);
    if (hold) await freeHold(tx, node, step.n, hold, step.usage);
    if (tx.inConversation(nodeId)) await markStep(tx, 'end', nodeId, step);
    if (step.usage) await charge(tx, nodeId, step.usage);
    if (step.data?.overrun) await recordOverrun(tx, nodeId, step.label, step.data.overrun);
    if (mail !== undefined) await tx.query('DELETE FROM rookery_mail WHERE ref = ? AND node = ?', mail, node.ref);
    if (conversation !== undefined) await addRound(tx, conversation, task, [step.n]);
    if (step.data?.summary) {
      const sql = 'UPDATE rookery_steps SET summary_of = ? WHERE node = ? AND n = ?';
      await tx.query(sql, step.data.summary.conversation, node.ref, step.n);
    }
  },

  async abandon(tx, { nodeId, n }) {
    await abandonHolds(tx, nodeId, n ?? 'node');
  },

  async rewind(tx, key) {
    const task = await tx.task(key);
    const node = await tx.change(key.nodeId);
    // A step that is set aside will never finish, so its hold would never be freed.
    await abandonHolds(tx, node.id, 'node');
    await tx.query('UPDATE rookery_steps SET rewound = 1, revision = ? WHERE task = ?', node.revision, task);
    await tx.query('UPDATE rookery_tasks SET degraded = NULL, value = NULL WHERE ref = ?', task);
    await withdrawWaits(tx, node.id, task);
    await removeRounds(tx, task);
  },
};
