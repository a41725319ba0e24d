// The status of conversations, and what has happened in them. All of these are reads.
import { type Checks, integer, shape, string } from '../../core/check.js';
import type { Status } from '../../core/result.js';
import { sumUsage, type Usage } from '../../core/usage.js';
import type { ConversationFilter, ConversationSummary, InboxOperations, Mark, PostWork } from '../inbox.js';
import type { JobEnding, JobState } from '../jobs.js';
import type { Paging } from '../overview.js';
import { given, type NodeColumns, parsed, type StepColumns, toNode, toStep } from '../rows.js';
import type { SqlValue } from '../store.js';
import { type Handlers, notFound, type Transaction } from '../transaction.js';
import { publicWait } from '../waits.js';
import { lastMark } from './entries.js';
import { restore } from './files.js';
import { nodes } from './nodes.js';
import { refuseStranger } from './owners.js';
import { currentPost, findPost, type PostColumns } from './posts.js';
import { steps } from './steps.js';
import { pendingUnder, waits } from './waits.js';

const checkFilter = shape({
  agent: string,
  owner: string,
  limit: integer(1, 10_000),
  offset: integer(0),
} satisfies Checks<ConversationFilter>);

const MARKS_AT_ONCE = 64;

type JobColumns = { state: JobState; due_at: number | null; ending: string | null };

function statusOf({ state, due_at, ending }: JobColumns, now: number): ConversationSummary['status'] {
  if (state === 'running') return 'running';
  if (state === 'due' || state === 'queued' || (due_at ?? Infinity) <= now) return 'queued';
  if (state === 'ended') return 'idle';
  return ending ? JSON.parse(ending).status : 'waiting';
}

export type ConversationColumns = Pick<NodeColumns, 'id' | 'created_at' | 'updated_at' | 'spent' | 'last_task'> &
  JobColumns & { agent: string; owner: string | null };

/** In its SQL, `n` is the root and `j` the job. */
type Condition = [sql: string, ...params: SqlValue[]];

/** Newest first. */
export async function conversationsWhere(tx: Transaction, conditions: Condition[], { limit, offset }: Paging) {
  await tx.flush();
  const where = ['n.depth = 0 AND n.agent IS NOT NULL', ...conditions.map(([sql]) => sql)].join(' AND ');
  return tx.query<ConversationColumns>(
    `SELECT n.id, n.agent, n.created_at, n.updated_at, n.spent, n.last_task, j.state, j.due_at, j.ending, j.owner
      FROM rookery_nodes n JOIN rookery_jobs j ON j.id = n.id WHERE ${where} ORDER BY n.ref DESC LIMIT ? OFFSET ?`,
    ...conditions.flatMap(([, ...params]) => params),
    limit,
    offset,
  );
}

export function toSummary(row: ConversationColumns, now: number): ConversationSummary {
  const { id, agent, created_at: createdAt, updated_at: updatedAt } = row;
  return { id, agent, status: statusOf(row, now), createdAt, updatedAt, usage: JSON.parse(row.spent) };
}

async function jobOf(tx: Transaction, runId: string): Promise<JobColumns | undefined> {
  return (await tx.query<JobColumns>('SELECT state, due_at, ending FROM rookery_jobs WHERE id = ?', runId))[0];
}

async function workOf(tx: Transaction, runId: string, { task_id: taskId, request }: PostColumns): Promise<PostWork> {
  const own = await steps.steps(tx, { nodeId: runId, taskId });
  const sql = 'SELECT value FROM rookery_tasks WHERE node = ? AND id = ? AND value IS NOT NULL';
  const [stored] = await tx.query<{ value: string }>(sql, (await tx.node(runId)).ref, taskId);
  const children = stored ? [] : await nodes.started(tx, { id: runId, originTask: taskId });
  const parts = [...own.steps.map((step) => step.usage), ...children.map((child) => child.spent)];
  const usage: Usage = stored ? JSON.parse(stored.value) : sumUsage(parts);
  const prompt = request ? JSON.parse(request).prompt : undefined;
  await restore(tx, runId, [prompt]);
  return { steps: own.steps, usage, prompt };
}

async function progressAt(tx: Transaction, { task, n }: { task: number; n: number }) {
  const { replies, meta } = await tx.one<{ replies: number; meta: string }>(
    `SELECT meta, (SELECT count(*) FROM rookery_steps WHERE task = t.ref AND n < ? AND kind = 'model' AND status = 'done') AS replies
      FROM rookery_tasks t WHERE ref = ?`,
    n,
    task,
  );
  return { round: replies + 1, maxRounds: JSON.parse(meta)?.maxRounds ?? 0 };
}

type MarkColumns = { ref: number; kind: Mark['kind']; subject: string; added_at: number };

/** Returns undefined if what the mark points to has been taken out of the history. */
async function follow(tx: Transaction, runId: string, row: MarkColumns): Promise<Mark | undefined> {
  const { ref, kind, subject, added_at: at } = row;
  if (kind === 'task') return { ref, at, kind, taskId: subject };
  if (kind === 'child' || kind === 'child_ended') {
    const [, status, nodeId = ''] = /^\d+ (\w+) (.*)/s.exec(subject) ?? [];
    if (kind === 'child_ended') return { ref, at, kind, nodeId, status: status as Status };
    const { meta, purpose } = toNode(await tx.node(nodeId));
    return { ref, at, kind, nodeId, name: Object(meta).agent ?? purpose };
  }
  if (kind === 'wait' || kind === 'waited') {
    const wait = await waits.findWait(tx, { id: subject });
    return wait && { ref, at, kind, wait };
  }
  if (kind === 'result') {
    // A pause has its ending after the task's id, since the task goes on to another.
    const [taskId = '', pause] = subject.split('\n');
    const post = await findPost(tx, runId, taskId);
    const ending: JobEnding = JSON.parse(pause ?? post?.ending ?? 'null');
    return post && { ref, at, kind, taskId, ending, work: await workOf(tx, runId, post) };
  }
  const [n, nodeId = ''] = subject.split(/ (.*)/s);
  const node = (await tx.node(nodeId)).ref;
  const stored = await tx.one<StepColumns & { task: number }>(
    'SELECT * FROM rookery_steps WHERE node = ? AND n = ?',
    node,
    Number(n),
  );
  const step = toStep(stored);
  if (kind === 'begin' && step.kind === 'model' && nodeId === runId)
    return { ref, at, kind, nodeId, step, progress: await progressAt(tx, stored) };
  if (kind === 'end' || step.kind !== 'tool') return { ref, at, kind, nodeId, step };
  const sql =
    "SELECT message AS reply FROM rookery_steps WHERE node = ? AND n < ? AND kind = 'model' ORDER BY n DESC LIMIT 1";
  return { ref, at, kind, nodeId, step, ...parsed<object>(await tx.one(sql, node, step.n)) };
}

type Served = 'standing' | 'needsProcess' | 'markBeforeTask' | 'marksAfter' | 'revisions' | 'conversations';

export const standing: Handlers<Pick<InboxOperations, Served>> = {
  async standing(tx, { runId, owner, taskId: asked }) {
    await refuseStranger(tx, { runId, owner });
    const latest = 'SELECT * FROM rookery_posts WHERE run = ? ORDER BY ref DESC LIMIT 1';
    const own =
      asked === undefined ? (await tx.query<PostColumns>(latest, runId))[0] : await findPost(tx, runId, asked);
    if (!own) throw asked === undefined ? notFound('post to', runId) : notFound('task', `${asked} of ${runId}`);
    const post = (own.steers !== null && (await findPost(tx, runId, own.steers))) || own;
    const taskId = own.task_id;
    const job = (await jobOf(tx, runId)) as JobColumns;
    const status = statusOf(job, tx.now);
    if (post.ending)
      return {
        taskId,
        ending: JSON.parse(post.ending),
        waits: [],
        status,
        ...(await workOf(tx, runId, post)),
      };

    const isHeld = job.state === 'held' && status !== 'queued' && post.due_at <= tx.now;
    const { ending } = parsed<{ ending?: JobEnding }>({ ending: isHeld ? job.ending : null });
    const pending = ending ? [] : await pendingUnder(tx, runId);
    const open = pending.filter(({ dueAt = Infinity }) => dueAt > tx.now).map(publicWait);
    const ahead = post.state !== 'begun' && open.length > 0 && (await currentPost(tx, runId));
    const waits = post.state === 'begun' ? open : [];
    const work = (ending || waits.length > 0) && (await workOf(tx, runId, post));
    return { taskId, ending, waits, status, ...work, ...(ahead && { behind: { taskId: ahead.task_id, waits: open } }) };
  },

  async needsProcess(tx, { runId }) {
    const job = await jobOf(tx, runId);
    return job !== undefined && ['queued', 'running'].includes(statusOf(job, tx.now));
  },

  async markBeforeTask(tx, { runId }) {
    const current = await currentPost(tx, runId);
    const start = "SELECT ref - 1 AS ref FROM rookery_marks WHERE run = ? AND kind = 'task' AND subject = ?";
    const [first] = current ? await tx.query<{ ref: number }>(start, runId, current.task_id) : [];
    return first?.ref ?? lastMark(tx, runId);
  },

  async marksAfter(tx, { runId, owner, after }) {
    await refuseStranger(tx, { runId, owner });
    const sql = `SELECT * FROM rookery_marks WHERE run = ? AND ref > ? ORDER BY ref LIMIT ${MARKS_AT_ONCE}`;
    const marks: Mark[] = [];
    const rows = await tx.query<MarkColumns>(sql, runId, after);
    for (const row of rows) {
      const mark = await follow(tx, runId, row);
      if (mark) marks.push(mark);
    }
    return { marks, mayHaveMore: rows.length === MARKS_AT_ONCE };
  },

  async revisions(tx, { ids }) {
    await tx.flush();
    const rows = await tx.query<NodeColumns>(
      `SELECT n.id, n.created_at, n.revision FROM ${given(tx.dialect, { id: 'TEXT' })} JOIN rookery_nodes n ON n.id = given.id`,
      JSON.stringify(ids.map((id) => ({ id }))),
    );
    return rows.map(({ id, created_at, revision }) => ({ id, revision: `${created_at}.${revision}` }));
  },

  async conversations(tx, filter) {
    checkFilter(filter, 'conversations');
    const { agent, owner, limit = 100, offset = 0 } = filter;
    const wanted = Object.entries({ 'n.agent': agent, 'j.owner': owner }).flatMap(([column, value]): Condition[] =>
      value === undefined ? [] : [[`${column} = ?`, value]],
    );
    return (await conversationsWhere(tx, wanted, { limit, offset })).map((row) => toSummary(row, tx.now));
  },
};
