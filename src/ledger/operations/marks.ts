// Writes down the order of what happens in a conversation. A mark is left once, however often its subject is written.
import { runIdOf } from '../../core/ids.js';
import type { Step } from '../../core/steps.js';
import type { Mark } from '../inbox.js';
import type { Transaction } from '../transaction.js';

export function mark(tx: Transaction, nodeId: string, kind: Mark['kind'], subject: string) {
  const sql = 'INSERT INTO rookery_marks (run, kind, subject, added_at) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING';
  return tx.defer(`${kind} ${subject} ${nodeId}`, sql, runIdOf(nodeId), kind, subject, tx.now);
}

/** A tool call that was refused ends without having begun, and is shown with both. */
export async function markStep(tx: Transaction, kind: 'begin' | 'end', nodeId: string, step: Step): Promise<void> {
  const subject = `${step.n} ${nodeId}`;
  if (kind === 'end' && step.kind === 'tool') await mark(tx, nodeId, 'begin', subject);
  await mark(tx, nodeId, kind, subject);
}

/** The task of a child in a conversation's tree begins, or ends with this status. */
export async function markChild(tx: Transaction, nodeId: string, task: number, status: string): Promise<void> {
  if (nodeId !== runIdOf(nodeId) && tx.inConversation(nodeId))
    await mark(tx, nodeId, status === 'running' ? 'child' : 'child_ended', `${task} ${status} ${nodeId}`);
}
