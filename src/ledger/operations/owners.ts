// Whose a conversation is.
import { RookeryError } from '../../core/errors.js';
import type { InboxOperations, Owned } from '../inbox.js';
import { type Handlers, notFound, type Transaction } from '../transaction.js';

/** For an operation that needs the conversation to exist, if it is to be someone's. */
export async function refuseStranger(tx: Transaction, { runId, owner }: Owned): Promise<void> {
  if (owner === undefined) return;
  const owned = await tx.query('SELECT 1 FROM rookery_jobs WHERE id = ? AND owner = ?', runId, owner);
  if (owned.length === 0) throw notFound('conversation', runId);
}

export const owners: Handlers<Pick<InboxOperations, 'isThere' | 'checkRoom'>> = {
  async isThere(tx, owned) {
    if (!(await tx.findNode(owned.runId))) return false;
    await refuseStranger(tx, owned);
    return true;
  },

  async checkRoom(tx, { owner, ownersLimit }) {
    // A task that is waiting costs nothing, and may be left so for good.
    const { count } = await tx.one<{ count: number }>(
      `SELECT count(*) AS count FROM rookery_jobs j JOIN rookery_posts p ON p.run = j.id
        WHERE j.owner = ? AND j.state IN ('due', 'queued', 'running', 'held') AND p.state <> 'ended' AND p.due_at <= ?
          AND (p.state = 'queued' OR j.state <> 'held')`,
      owner,
      tx.now,
    );
    if (count >= ownersLimit)
      throw new RookeryError('too_many_posts', `The limit of ${ownersLimit} unanswered messages has been reached.`);
  },
};
