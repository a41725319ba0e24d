// Copying a run's history into a new run, and taking the end of a conversation's history back.
import { refuse } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import { lineage, randomId } from '../../core/ids.js';
import { CANCELLED } from '../../core/result.js';
import type { InboxOperations } from '../inbox.js';
import { type NodeColumns, type StepColumns, type TaskColumns, toJson, toNode, toStep, UNFINISHED } from '../rows.js';
import { type Handlers, notFound, type Transaction } from '../transaction.js';
import type { Controls } from '../views.js';
import { copyFiles } from './files.js';
import { createConversation } from './inbox.js';
import { evictDead } from './leases.js';
import { mark, markStep } from './marks.js';
import { nodes } from './nodes.js';
import { currentPost, findPost, replan } from './posts.js';
import { copyPrompts } from './prompts.js';
import { rootOf } from './runs.js';
import { steps } from './steps.js';

const LEFT_BEHIND = { ...CANCELLED, reason: 'It had not ended when the conversation was forked.' };

type Task = TaskColumns & { node_id: string };

/** Oldest first: the root's tasks, and those of the children that wrote to its conversation. */
async function tasksOf(tx: Transaction, root: NodeColumns): Promise<Task[]> {
  return tx.query<Task>(
    `SELECT t.*, n.id AS node_id FROM rookery_tasks t JOIN rookery_nodes n ON n.ref = t.node WHERE t.ref IN (
      SELECT ref FROM rookery_tasks WHERE node = ? UNION SELECT task FROM rookery_rounds WHERE conversation = ?) ORDER BY t.ref`,
    root.ref,
    root.id,
  );
}

/** The `ref` of the first task that is not before this one. For a post that never ran, it is the next task that did. */
async function cutAt(tx: Transaction, root: NodeColumns, taskId: string): Promise<number> {
  const ref = await tx.findTask({ nodeId: root.id, taskId });
  if (ref !== undefined) return ref;
  const post = await findPost(tx, root.id, taskId);
  if (!post) throw notFound('task', `${taskId} of ${root.id}`);
  if (post.steers !== null)
    refuse(`The post ${taskId} steered the task ${post.steers}, and is part of it. Give that task as options.before.`);
  const { next } = await tx.one<{ next: number | null }>(
    'SELECT min(t.ref) AS next FROM rookery_posts p JOIN rookery_tasks t ON t.node = ? AND t.id = p.task_id WHERE p.run = ? AND p.ref > ?',
    root.ref,
    root.id,
    post.ref,
  );
  return next ?? Infinity;
}

/** The copy has the messages, and none of the spend, context or waits. */
async function copyTask(tx: Transaction, task: Task, source: string, runId: string): Promise<void> {
  const nodeId = runId + task.node_id.slice(source.length);
  for (const id of lineage(nodeId))
    if (!(await tx.findNode(id))) await nodes.attach(tx, { id, kind: 'engine', purpose: 'child' });
  const node = await tx.change(nodeId);
  const isOpen = UNFINISHED.includes(task.status);
  const { context: _, accounts: __, ...meta } = JSON.parse(task.meta ?? '{}');
  const { ref } = await tx.one<{ ref: number }>(
    `INSERT INTO rookery_tasks (node, id, status, opened_at, updated_at, active_ms, degraded, name, reason, error, fingerprint, meta)
      SELECT ?, id, ?, opened_at, updated_at, 0, degraded, name, ?, error, fingerprint, ? FROM rookery_tasks WHERE ref = ? RETURNING ref`,
    node.ref,
    isOpen ? LEFT_BEHIND.status : task.status,
    isOpen ? toJson(LEFT_BEHIND.reason) : task.reason,
    toJson(meta),
    task.ref,
  );
  node.last_task = ref;
  const facts = 'n, kind, status, rewound, label, attempt, began_at, ended_at, degraded, failure, data, message';
  await tx.query(
    `INSERT INTO rookery_steps (node, task, revision, ${facts}) SELECT ?, ?, ?, ${facts} FROM rookery_steps
      WHERE task = ? AND rewound = 0 AND (message IS NOT NULL OR kind IN ('tool', 'handoff')) ORDER BY n`,
    node.ref,
    ref,
    node.revision,
    task.ref,
  );
  await copyFiles(tx, source, runId, ref);
  await copyPrompts(tx, source, runId, ref);
  const summaries = 'SELECT n, data FROM rookery_steps WHERE task = ? AND summary_of = ? AND rewound = 0 ORDER BY n';
  for (const { n, data: json } of await tx.query<StepColumns>(summaries, task.ref, source)) {
    const data = JSON.parse(json as string);
    data.summary.conversation = runId;
    await tx.query(
      'UPDATE rookery_steps SET summary_of = ?, data = ? WHERE node = ? AND n = ?',
      runId,
      toJson(data),
      node.ref,
      n,
    );
  }
  await tx.query(
    `INSERT INTO rookery_rounds (conversation, position, task, steps, refused)
      SELECT ?, position, ?, steps, refused FROM rookery_rounds WHERE task = ? AND conversation = ?`,
    runId,
    ref,
    task.ref,
    source,
  );
  if (nodeId !== runId) return;
  await tx.query(
    `INSERT INTO rookery_posts (run, task_id, state, due_at, fingerprint, ending)
      SELECT ?, task_id, 'ended', 0, fingerprint, coalesce(ending, ?) FROM rookery_posts WHERE run = ? AND task_id = ?`,
    runId,
    toJson(LEFT_BEHIND),
    source,
    task.id,
  );
  if (node.agent === null) return;
  await mark(tx, runId, 'task', task.id);
  for (const row of await tx.query<StepColumns>('SELECT * FROM rookery_steps WHERE task = ? ORDER BY n', ref))
    for (const kind of row.status === 'begun' ? (['begin'] as const) : (['begin', 'end'] as const))
      await markStep(tx, kind, runId, toStep(row));
  await mark(tx, runId, 'result', task.id);
}

/** An earlier task that was continued after a later one has rounds beyond that one's. Positions must have no gaps. */
async function closeGaps(tx: Transaction, runId: string): Promise<void> {
  const rounds = await tx.query<{ position: number }>(
    'SELECT position FROM rookery_rounds WHERE conversation = ? ORDER BY position',
    runId,
  );
  const gap = rounds.findIndex(({ position }, index) => position !== index);
  if (gap < 0) return;
  await tx.query('DELETE FROM rookery_rounds WHERE conversation = ? AND position > ?', runId, gap);
  const summaries = await tx.query<StepColumns>('SELECT ref, data FROM rookery_steps WHERE summary_of = ?', runId);
  for (const { ref, data } of summaries)
    if (JSON.parse(data as string).summary.through >= gap)
      await tx.query('DELETE FROM rookery_steps WHERE ref = ?', ref);
}

export const history: Handlers<Pick<Controls, 'fork'> & Pick<InboxOperations, 'rewindTo'>> = {
  async fork(tx, { runId: source, as: runId, before }) {
    const root = await rootOf(tx, source);
    const { kind, purpose, model, meta, agent } = toNode(root);
    if (kind !== 'engine')
      throw new RookeryError('run_conflict', `The run ${source} is a run of items, which has no conversation to fork.`);
    if (await tx.findNode(runId))
      throw new RookeryError('run_conflict', `The run ${runId} exists. Give the fork another id.`);
    const cut = before === undefined ? Infinity : await cutAt(tx, root, before);

    const [job] = await tx.query<{ owner: string | null }>('SELECT owner FROM rookery_jobs WHERE id = ?', source);
    if (agent) await createConversation(tx, { runId, agent, owner: job?.owner ?? undefined });
    else
      await nodes.attach(tx, {
        id: runId,
        kind,
        purpose,
        model,
        meta,
        conversation: runId,
        budget: toNode(root).budget,
      });
    // Spawning the fork with the options of its source must not undo a top-up.
    if (!agent) {
      const fork = await tx.change(runId);
      fork.given_budget = root.given_budget;
      await tx.query('UPDATE rookery_nodes SET given_budget = ? WHERE ref = ?', fork.given_budget, fork.ref);
    }
    for (const task of await tasksOf(tx, root)) if (task.ref < cut) await copyTask(tx, task, source, runId);
    await closeGaps(tx, runId);
  },

  async rewindTo(tx, { runId, before }) {
    const root = await rootOf(tx, runId);
    const cut = await cutAt(tx, root, before);
    const current = await currentPost(tx, runId);
    if (current)
      throw new RookeryError(
        'conversation_busy',
        `${runId} has not finished the task ${current.task_id}. Cancel it first.`,
      );
    if ((await evictDead(tx, runId)).length > 0) return false;

    const post = await findPost(tx, runId, before);
    const tasks = await tasksOf(tx, root);
    for (const { ref, id: taskId, node_id: nodeId } of tasks.filter((task) => task.ref >= cut).reverse()) {
      await steps.rewind(tx, { nodeId, taskId });
      if (nodeId !== runId) continue;
      // The task keeps its steps and its cost under another name, so that its own can be posted again.
      const renamed = randomId('rewound');
      await tx.query('UPDATE rookery_tasks SET id = ? WHERE ref = ?', renamed, ref);
      const children = 'UPDATE rookery_nodes SET origin_task = ? WHERE origin_task = ? AND id > ? AND id < ?';
      await tx.query(children, renamed, taskId, `${runId}/`, `${runId}0`);
      const start = "SELECT ref FROM rookery_marks WHERE run = ? AND kind = 'task' AND subject = ?";
      await tx.query(`DELETE FROM rookery_marks WHERE run = ? AND ref >= (${start})`, runId, runId, taskId);
      await tx.query('DELETE FROM rookery_posts WHERE run = ? AND (task_id = ? OR steers = ?)', runId, taskId, taskId);
    }
    await tx.query("DELETE FROM rookery_posts WHERE run = ? AND task_id = ? AND state = 'queued'", runId, before);
    // What is left of the later posts never ran.
    const unrun = `FROM rookery_posts WHERE run = ? AND ref >= ? AND state = 'ended'
      AND task_id NOT IN (SELECT id FROM rookery_tasks WHERE node = ?)`;
    const params = [runId, post?.ref ?? Number.MAX_SAFE_INTEGER, root.ref];
    await tx.query(
      `DELETE FROM rookery_marks WHERE run = ? AND kind = 'result' AND subject IN (SELECT task_id ${unrun})`,
      runId,
      ...params,
    );
    await tx.query(`DELETE ${unrun}`, ...params);
    const kept = tasks.findLast((task) => task.ref < cut && task.node_id === runId && !task.id.startsWith('rewound-'));
    const node = await tx.change(runId);
    node.last_task = kept?.ref ?? node.last_task;
    await replan(tx, runId);
    await tx.flush();
    tx.forget();
    return true;
  },
};
