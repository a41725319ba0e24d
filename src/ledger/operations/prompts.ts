// A run keeps each system prompt once, beside its files. A task's `meta` has the digest of the one that it began with, and an
// attempt's first reply the start of the digest of its own.
import { runIdOf } from '../../core/ids.js';
import type { StepData } from '../../core/steps.js';
import type { OverviewOperations } from '../overview.js';
import type { Operations } from '../protocol.js';
import type { Handlers, Transaction } from '../transaction.js';

/** No file's digest has a colon. */
const PREFIX = 'system:';

/** How many digests the root's row holds. That row is read anyway, so these are found with no statement. */
const MAX_LISTED = 8;

/** The files whose keys begin with the digest. `~` comes after each of its characters. */
const MATCHING = 'run = ? AND digest >= ? AND digest < ?';
const rangeOf = (digest: string) => [PREFIX + digest, `${PREFIX}${digest}~`];

const HAS_OFFER = `s.kind = 'model' AND s.data LIKE '%"offer":{%'`;

interface Offers {
  /** From the task's `meta`. */
  first?: string;
  replies: { n: number; digest: string }[];
}

async function offersIn(tx: Transaction, task: number): Promise<Offers> {
  const { meta } = await tx.one<{ meta: string | null }>('SELECT meta FROM rookery_tasks WHERE ref = ?', task);
  const first: unknown = JSON.parse(meta ?? '{}')?.system;
  const sql = `SELECT n, data FROM rookery_steps s WHERE task = ? AND ${HAS_OFFER} ORDER BY n`;
  const replies = (await tx.query<{ n: number; data: string }>(sql, task)).flatMap(({ n, data }) => {
    const digest = (JSON.parse(data) as StepData).offer?.system;
    return digest ? { n, digest: typeof first === 'string' && first.startsWith(digest) ? first : digest } : [];
  });
  return { first: typeof first === 'string' ? first : undefined, replies };
}

/** Gives a fork the system prompts of one of its tasks. */
export async function copyPrompts(tx: Transaction, source: string, fork: string, task: number): Promise<void> {
  const { first, replies } = await offersIn(tx, task);
  for (const digest of new Set([first, ...replies.map(({ digest }) => digest)]))
    if (digest)
      await tx.query(
        `INSERT INTO rookery_files (run, digest, data) SELECT ?, digest, data FROM rookery_files WHERE ${MATCHING}
          ON CONFLICT DO NOTHING`,
        fork,
        source,
        ...rangeOf(digest),
      );
}

type Served = Pick<Operations, 'keepPrompt'> & Pick<OverviewOperations, 'systemDigests' | 'systemPrompt'>;

export const prompts: Handlers<Served> = {
  async keepPrompt(tx, { nodeId, digest, text }) {
    const root = await tx.node(runIdOf(nodeId));
    const listed = root.prompts?.split(' ') ?? [];
    if (listed.includes(digest)) return;
    const sql = 'INSERT INTO rookery_files (run, digest, data) VALUES (?, ?, ?) ON CONFLICT DO NOTHING';
    await tx.defer(`${digest} ${root.id}`, sql, root.id, PREFIX + digest, JSON.stringify(text));
    if (listed.length >= MAX_LISTED) return;
    root.prompts = [...listed, digest].join(' ');
    await tx.defer(root.ref, 'UPDATE rookery_nodes SET prompts = ? WHERE ref = ?', root.prompts, root.ref);
  },

  async systemDigests(tx, { nodeId, first, last }) {
    const sql = 'SELECT n, task FROM rookery_steps WHERE node = ? AND n BETWEEN ? AND ?';
    const steps = await tx.query<{ n: number; task: number }>(sql, (await tx.node(nodeId)).ref, first, last);
    const byTask = new Map<number, Offers>();
    const digests: Record<number, string> = {};
    for (const { n, task } of steps) {
      const offers = byTask.get(task) ?? (await offersIn(tx, task));
      byTask.set(task, offers);
      const digest = (offers.replies.findLast((reply) => reply.n <= n) ?? offers.replies[0])?.digest ?? offers.first;
      if (digest) digests[n] = digest;
    }
    return digests;
  },

  async systemPrompt(tx, { runId, digest }) {
    const sql = `SELECT data FROM rookery_files WHERE ${MATCHING} LIMIT 2`;
    const [found, rival] = await tx.query<{ data: string }>(sql, runId, ...rangeOf(digest));
    return found && !rival ? JSON.parse(found.data) : undefined;
  },
};
