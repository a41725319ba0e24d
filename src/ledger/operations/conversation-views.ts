// Conversations as an operator sees them.
import { headOf } from '../../core/text.js';
import { servingKey } from '../jobs.js';
import type { ConversationView, OverviewOperations } from '../overview.js';
import type { TaskStatus } from '../protocol.js';
import { subtree, within } from '../rows.js';
import { holds } from '../search.js';
import type { Handlers, Transaction } from '../transaction.js';
import { promptOf } from './entries.js';
import { leasesUnder } from './leases.js';
import type { PostColumns } from './posts.js';
import { type ConversationColumns, conversationsWhere, toSummary } from './standing.js';
import { PREVIEW_LENGTH } from './wait-views.js';

const MAX_POSTS = 100;

/** The same tests as `statusOf` makes. `?` is the time. */
const IS_DUE = "(j.state IN ('due', 'queued') OR (j.state <> 'running' AND coalesce(j.due_at <= ?, FALSE)))";
const BY_STATUS = {
  running: "j.state = 'running'",
  queued: IS_DUE,
  idle: `j.state = 'ended' AND NOT ${IS_DUE}`,
  waiting: `j.state = 'held' AND j.ending IS NULL AND NOT ${IS_DUE}`,
  paused: `j.state = 'held' AND j.ending IS NOT NULL AND NOT ${IS_DUE}`,
};

/** Needs only the root's row, so that the job of a conversation that does not match is never read. */
function mentioning({ dialect }: Transaction, text: string): [sql: string, ...params: string[]] {
  const [inId, pattern] = holds(dialect, 'n.id', text);
  const [inOwner] = holds(dialect, 'owner', text);
  return [
    `(${inId} OR n.id IN (SELECT id FROM rookery_jobs WHERE owner IS NOT NULL AND ${inOwner}))`,
    pattern,
    pattern,
  ];
}

async function toView(tx: Transaction, row: ConversationColumns): Promise<ConversationView> {
  const { id } = row;
  const [wait] = await tx.query<Required<Pick<ConversationView, 'waitsFor'>>>(
    `SELECT kind AS "waitsFor" FROM rookery_waits WHERE status = 'pending' AND ${within('node_id')}
      ORDER BY kind = 'sleep', ref LIMIT 1`,
    ...subtree(id),
  );
  const [task] = await tx.query<{ status: TaskStatus }>(
    'SELECT status FROM rookery_tasks WHERE ref = ?',
    row.last_task,
  );
  const latest = 'SELECT * FROM rookery_posts WHERE run = ? AND steers IS NULL ORDER BY ref DESC LIMIT 1';
  const [post] = await tx.query<PostColumns>(latest, id);
  return {
    ...toSummary(row, tx.now),
    ...wait,
    owner: row.owner ?? undefined,
    dueAt: row.due_at ?? undefined,
    lastStatus: post?.ending ? JSON.parse(post.ending).status : task?.status,
    prompt: post && headOf((await promptOf(tx, id, post)).content, PREVIEW_LENGTH),
  };
}

export const conversationViews: Handlers<Pick<OverviewOperations, 'conversationViews' | 'agents' | 'unstartedPosts'>> =
  {
    async conversationViews(tx, { agent, status, search, ...page }) {
      const standing = status ? BY_STATUS[status] : '1 = 1';
      const rows = await conversationsWhere(
        tx,
        [
          agent === undefined ? ['1 = 1'] : ['n.agent = ?', agent],
          standing.includes('?') ? [standing, tx.now] : [standing],
          search ? mentioning(tx, search) : ['1 = 1'],
        ],
        page,
      );
      const views = [];
      for (const row of rows) views.push(await toView(tx, row));
      return views;
    },

    async agents(tx) {
      const known = await tx.query<{ name: string; conversations: number }>(
        `SELECT name, CAST(sum(size) AS INTEGER) AS conversations FROM (
        SELECT name, 0 AS size FROM rookery_agents WHERE kind = 'engine'
        UNION ALL SELECT agent, count(*) FROM rookery_nodes WHERE agent IS NOT NULL GROUP BY agent) AS counts
      GROUP BY name ORDER BY name`,
      );
      const agents = [];
      for (const agent of known)
        agents.push({ ...agent, served: (await leasesUnder(tx, servingKey(agent.name))).some(({ live }) => live) });
      return agents;
    },

    async unstartedPosts(tx, { runId }) {
      const posts = await tx.query<PostColumns>(
        `SELECT * FROM rookery_posts p WHERE run = ? AND steers IS NULL AND request IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM rookery_tasks t WHERE t.node = ? AND t.id = p.task_id) ORDER BY ref DESC LIMIT ${MAX_POSTS}`,
        runId,
        (await tx.node(runId)).ref,
      );
      return posts.reverse().map(({ task_id: taskId, request, due_at: dueAt, ending }) => {
        const { status, reason } = JSON.parse(ending ?? '{}');
        const { content } = JSON.parse(request as string).prompt;
        return { taskId, prompt: content, dueAt, ...(status && { ending: { status, reason } }) };
      });
    },
  };
