// What is sent to a conversation: posts and schedules. Each refuses before it writes.

import { isDeepStrictEqual } from 'node:util';
import { refuse, suggest } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import { hasAttachments } from '../../core/messages.js';
import { CANCELLED } from '../../core/result.js';
import { runConflict } from '../conflict.js';
import type { Address, InboxOperations, NewPost, PostRequest } from '../inbox.js';
import { toJson, toNode } from '../rows.js';
import type { Handlers, Transaction } from '../transaction.js';
import { nodes } from './nodes.js';
import { owners, refuseStranger } from './owners.js';
import { addPost, currentPost, endPost, findPost, openPosts, type PostColumns, replan } from './posts.js';
import { nextTime } from './schedules.js';
import { cancelWork, leaveMail } from './steering.js';

const MAX_OPEN_POSTS = 1000;
const MAX_SCHEDULES = 100;

/** Until some process has served an agent on this ledger, no name can be told from a misspelt one. */
async function refuseUnknown(tx: Transaction, agent: string): Promise<void> {
  const known = await tx.query<{ name: string; kind: string }>('SELECT name, kind FROM rookery_agents ORDER BY name');
  const kind = known.find(({ name }) => name === agent)?.kind;
  if (kind === 'engine' || known.length === 0) return;
  const names = known.map(({ name }) => name);
  const message = kind
    ? `The agent ${agent} is a function, which takes jobs and holds no conversations.`
    : `No process has served an agent named ${agent} on this ledger. ${suggest(agent, names)}`;
  throw new RookeryError('unknown_agent', message);
}

/** Whether the conversation exists. Throws if it cannot. */
async function exists(tx: Transaction, { runId, agent, owner }: Address): Promise<boolean> {
  const node = await tx.findNode(runId);
  if (node) await refuseStranger(tx, { runId, owner });
  if (!node) await refuseUnknown(tx, agent);
  else if (node.agent !== agent) throw runConflict(toNode(node), { kind: 'engine', agent });
  return node !== undefined;
}

export async function createConversation(tx: Transaction, { runId: id, agent, owner }: Address): Promise<void> {
  await nodes.attach(tx, { id, kind: 'engine', purpose: agent, conversation: id, agent });
  await tx.defer(
    id,
    "INSERT INTO rookery_jobs (id, agent, owner, state) VALUES (?, ?, ?, 'ended')",
    id,
    agent,
    owner ?? null,
  );
}

/** A steering message is text alone, and is answered under the context and accounts of the task that reads it. */
function canSteer({ prompt, context, accounts }: PostRequest, current: PostColumns): boolean {
  const running: PostRequest = JSON.parse(current.request as string);
  const agrees = (own: unknown, theirs: unknown) => own === undefined || isDeepStrictEqual(own, theirs);
  return !hasAttachments(prompt) && agrees(context, running.context) && agrees(accounts, running.accounts);
}

async function refuseExcess(tx: Transaction, { owner, ownersLimit }: NewPost): Promise<void> {
  if (owner !== undefined && ownersLimit !== undefined) await owners.checkRoom(tx, { owner, ownersLimit });
}

export const inbox: Handlers<Pick<InboxOperations, 'post' | 'cancelPosts' | 'schedule' | 'unschedule'>> = {
  async post(tx, post) {
    const { runId, taskId, request, whenBusy } = post;
    if (!(await exists(tx, post))) {
      await refuseExcess(tx, post);
      await createConversation(tx, post);
      await addPost(tx, post);
      await replan(tx, runId);
      return true;
    }
    const known = await findPost(tx, runId, taskId);
    if (known?.fingerprint === post.fingerprint) return false;
    if (known) {
      const message = `The task ${taskId} of ${runId} was posted with another prompt. Give a new prompt a new taskId.`;
      throw new RookeryError('task_changed', message);
    }
    const current = await currentPost(tx, runId);
    if (current && whenBusy === 'refuse')
      throw new RookeryError('conversation_busy', `${runId} has not finished the task ${current.task_id}.`);
    if ((await openPosts(tx, runId)).length >= MAX_OPEN_POSTS)
      throw new RookeryError('inbox_full', `${runId} already has ${MAX_OPEN_POSTS} posts to answer.`);
    await refuseExcess(tx, post);

    const steers = current && whenBusy === 'steer' && canSteer(request, current);
    await addPost(
      tx,
      post,
      steers ? { task: current.task_id, mail: await leaveMail(tx, runId, request.prompt.content) } : undefined,
    );
    if (current && whenBusy === 'interrupt') {
      await cancelWork(tx, runId);
      await endPost(tx, runId, current.task_id, { ...CANCELLED, reason: 'A later post interrupted it.' });
    }
    await replan(tx, runId);
    return true;
  },

  async cancelPosts(tx, { taskId, ...owned }) {
    const { runId } = owned;
    await refuseStranger(tx, owned);
    const current = await currentPost(tx, runId);
    const due = (await openPosts(tx, runId)).filter(({ due_at }) => due_at <= tx.now);
    for (const { task_id } of due.filter((post) => post.task_id === (taskId ?? post.task_id))) {
      if (task_id === current?.task_id) await cancelWork(tx, runId);
      await endPost(tx, runId, task_id, CANCELLED);
    }
    await replan(tx, runId);
  },

  async schedule(tx, { runId, agent, owner, name, ...spec }) {
    const next = nextTime(spec, tx.now) ?? refuse(`The cron line ${JSON.stringify(spec.cron)} matches no future time.`);
    if (!(await exists(tx, { runId, agent, owner }))) await createConversation(tx, { runId, agent, owner });
    const all = await tx.query<{ name: string; due_at: number; spec: string }>(
      'SELECT * FROM rookery_schedules WHERE run = ?',
      runId,
    );
    const known = all.find((each) => each.name === name);
    if (!known && all.length >= MAX_SCHEDULES) refuse(`${runId} already has ${MAX_SCHEDULES} schedules.`);
    // A program that sets its schedules each time it starts must not lose the time that it missed while it was down.
    const { cron, timeZone } = JSON.parse(known?.spec ?? '{}');
    const dueAt = known && cron === spec.cron && timeZone === spec.timeZone ? known.due_at : next;
    await tx.query(
      `INSERT INTO rookery_schedules (run, name, due_at, spec) VALUES (?, ?, ?, ?)
        ON CONFLICT (run, name) DO UPDATE SET due_at = excluded.due_at, spec = excluded.spec`,
      runId,
      name,
      dueAt,
      toJson(spec),
    );
    await replan(tx, runId);
    return dueAt;
  },

  async unschedule(tx, { runId, name }) {
    const removed = await tx.query(
      'DELETE FROM rookery_schedules WHERE run = ? AND name = ? RETURNING name',
      runId,
      name,
    );
    if (removed.length > 0) await replan(tx, runId);
    return removed.length > 0;
  },
};
