// A conversation's posts as its history shows them, and where the marks of each begin.
import type { UserMessage } from '../../core/messages.js';
import type { InboxOperations } from '../inbox.js';
import { type StepColumns, toStep } from '../rows.js';
import { type Handlers, notFound, type Transaction } from '../transaction.js';
import { restore } from './files.js';
import { owners } from './owners.js';
import { currentPost, findPost, type PostColumns } from './posts.js';

/** A post that was cancelled before it began has only the mark of its result. */
const FIRST_MARK = `(SELECT min(ref) FROM rookery_marks m
  WHERE m.run = p.run AND m.kind IN ('task', 'result') AND m.subject = p.task_id)`;

export async function lastMark(tx: Transaction, runId: string): Promise<number> {
  const sql = 'SELECT coalesce(max(ref), 0) AS ref FROM rookery_marks WHERE run = ?';
  return (await tx.one<{ ref: number }>(sql, runId)).ref;
}

async function entryOf(tx: Transaction, runId: string, { ref, task_id: taskId, state }: PostColumns) {
  // Read before the first mark, so that one which is written in between comes after it.
  const last = await lastMark(tx, runId);
  const sql = `SELECT ${FIRST_MARK} AS first FROM rookery_posts p WHERE ref = ?`;
  const { first } = await tx.one<{ first: number | null }>(sql, ref);
  return { taskId, hasEnded: state === 'ended', mark: first === null ? last : first - 1 };
}

export async function promptOf(
  tx: Transaction,
  runId: string,
  { task_id, request }: PostColumns,
): Promise<UserMessage> {
  if (request) return JSON.parse(request).prompt;
  const task = (await tx.findTask({ nodeId: runId, taskId: task_id })) ?? 0;
  // A notice may come before the prompt.
  const steps = await tx.query<StepColumns>(
    "SELECT * FROM rookery_steps WHERE task = ? AND kind = 'input' ORDER BY n",
    task,
  );
  const message = steps.map(toStep).find(({ label }) => label === 'prompt')?.message;
  return (message as UserMessage | undefined) ?? { role: 'user', content: '' };
}

export const entries: Handlers<Pick<InboxOperations, 'history' | 'findEntry'>> = {
  async history(tx, { limit, before, first, ...owned }) {
    const { runId } = owned;
    if (!(await owners.isThere(tx, owned))) return [];
    const end = before === undefined ? { ref: Number.MAX_SAFE_INTEGER } : await findPost(tx, runId, before);
    if (!end) throw notFound('task', `${before} of ${runId}`);
    const posts = await tx.query<PostColumns>(
      `SELECT * FROM rookery_posts WHERE run = ? AND ref < ? AND steers IS NULL AND due_at <= ?
        ORDER BY ref ${first ? '' : 'DESC'} LIMIT ?`,
      runId,
      end.ref,
      tx.now,
      limit,
    );
    const found = [];
    for (const post of posts.sort((a, b) => a.ref - b.ref))
      found.push({ ...(await entryOf(tx, runId, post)), prompt: await promptOf(tx, runId, post) });
    await restore(
      tx,
      runId,
      found.map(({ prompt }) => prompt),
    );
    return found.sort((a, b) => a.mark - b.mark);
  },

  async findEntry(tx, { taskId, ...owned }) {
    const { runId } = owned;
    if (!(await owners.isThere(tx, owned))) return undefined;
    const post = await (taskId === undefined ? currentPost(tx, runId) : findPost(tx, runId, taskId));
    return post && entryOf(tx, runId, post);
  },
};
