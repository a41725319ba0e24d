import { checkBudget } from '../../core/budget.js';
import { lineage, parentIdOf, runIdOf } from '../../core/ids.js';
import { type StoredBudget, sumUsage, tokensOf } from '../../core/usage.js';
import { runConflict } from '../conflict.js';
import type { NodeSpec, Operations } from '../protocol.js';
import { type NodeColumns, toJson, toNode } from '../rows.js';
import type { Handlers, Transaction } from '../transaction.js';
import { setBar } from './bars.js';
import { isSameBudget, noteRaise } from './pauses.js';
import { wakeJobs } from './wake.js';

/** In one spelling, so that two budgets can be compared as text. */
function budgetJson(budget: StoredBudget | undefined): string | null {
  return toJson(budget && { usd: budget.usd, tokens: budget.tokens, isDefault: budget.isDefault });
}

async function create(tx: Transaction, spec: NodeSpec) {
  const { id, kind, agent, originTask, budget, purpose, model, conversation, meta } = spec;
  const parentId = parentIdOf(id);
  if (parentId !== null) await tx.node(parentId, 'parent');
  const row = await tx.one<NodeColumns>(
    `INSERT INTO rookery_nodes
      (id, depth, kind, agent, origin_task, created_at, updated_at, revision, stopped, spent, budget, given_budget, restarts, spec)
      VALUES (?, ?, ?, ?, ?, ?, ?, 0, 0, ?, ?, ?, '{}', ?) RETURNING *`,
    id,
    lineage(id).length - 1,
    kind,
    agent ?? null,
    originTask ?? null,
    tx.now,
    tx.now,
    toJson(sumUsage([])),
    budgetJson(budget),
    budgetJson(budget),
    toJson({ purpose, model, conversation, meta }),
  );
  tx.remember(id, { ...row, task: undefined, holds: new Map() });
  return tx.change(id);
}

async function takeUp(tx: Transaction, { id, budget, model, meta, originTask }: NodeSpec) {
  const node = await tx.change(id);
  node.stopped = 0;
  node.activity = null;
  node.origin_task = originTask ?? node.origin_task;
  // A child that a step brings back has not been asked for by name.
  if (originTask === undefined) await setBar(tx, node, false);
  const spec = JSON.parse(node.spec);
  node.spec = JSON.stringify({ ...spec, model: model ?? spec.model, meta: meta === undefined ? spec.meta : meta });
  if (budget && budgetJson(budget) !== node.given_budget) {
    node.given_budget = budgetJson(budget);
    node.budget = node.given_budget;
    await wakeJobs(tx, id);
  }
  await tx.defer(
    node.ref,
    'UPDATE rookery_nodes SET spec = ?, origin_task = ?, given_budget = ? WHERE ref = ?',
    node.spec,
    node.origin_task,
    node.given_budget,
    node.ref,
  );
  return node;
}

type Served = Pick<Operations, 'attach' | 'node' | 'started' | 'updateNode' | 'setBudget' | 'lowerBudget'>;

export const nodes: Handlers<Served> = {
  async attach(tx, spec) {
    const known = await tx.findNode(spec.id);
    if (known && (known.kind !== spec.kind || known.agent !== (spec.agent ?? null)))
      throw runConflict(toNode(known), spec);
    const node = await (known ? takeUp(tx, spec) : create(tx, spec));
    return Object.assign(toNode(node), { ref: node.ref });
  },

  async node(tx, { id }) {
    const node = await tx.findNode(id);
    return node && toNode(node);
  },

  async started(tx, { id, originTask }) {
    await tx.flush(runIdOf(id));
    const below = 'SELECT * FROM rookery_nodes WHERE id > ? AND id < ?';
    const range = [`${id}/`, `${id}0`];
    const rows = await (originTask === undefined
      ? tx.query<NodeColumns>(`${below} AND origin_task IS NOT NULL`, ...range)
      : tx.query<NodeColumns>(`${below} AND origin_task = ? AND depth = ?`, ...range, originTask, lineage(id).length));
    return rows.sort((a, b) => a.ref - b.ref).map(toNode);
  },

  async updateNode(tx, { id, activity, stopped, restarts }) {
    const node = await tx.change(id);
    if (activity) node.activity = `${activity.waitingFor ?? ''} ${activity.state}`;
    if (stopped) node.stopped = 1;
    if (restarts) node.restarts = JSON.stringify(restarts);
  },

  async setBudget(tx, { id, budget, was }) {
    checkBudget(budget, 'budget');
    const { budget: old = {} } = toNode(await tx.node(id));
    if (was && !isSameBudget(was, old)) return { usd: old.usd, tokens: old.tokens };
    (await tx.change(id)).budget = budgetJson(budget);
    await noteRaise(tx, id, old, budget);
    await wakeJobs(tx, id);
    return undefined;
  },

  async lowerBudget(tx, { id, left }) {
    const node = await tx.change(id);
    const { budget = {}, spent } = toNode(node);
    const lower = (limit: number | undefined, used: number, allowed: number | undefined) =>
      allowed === undefined ? limit : Math.min(limit ?? Infinity, used + allowed);
    node.budget = budgetJson({
      usd: lower(budget.usd, spent.costUsd, left.usd),
      tokens: lower(budget.tokens, tokensOf(spent), left.tokens),
      isDefault: left.usd === undefined ? budget.isDefault : undefined,
    });
  },
};
