import { runIdOf } from '../../core/ids.js';
import { exceeds, type Overrun, type StoredBudget, type Usage } from '../../core/usage.js';
import type { Hold, Refusal } from '../protocol.js';
import type { Amount, Transaction } from '../transaction.js';
import { amountOf, heldUnder, nanosOf } from './holds.js';
import { evictDead } from './leases.js';

type Limit = Omit<Refusal, 'why'>;

/** The budgets that apply to a node's hold, root first. */
async function limitsOver(tx: Transaction, nodeId: string, hold: Hold): Promise<Limit[]> {
  const limits: Limit[] = [];
  for (const node of await tx.lineage(nodeId)) {
    if (node.budget === null || node.budget === '{}') continue;
    const budget: StoredBudget = JSON.parse(node.budget);
    if (budget.isDefault && hold.usage.unpriced) continue;
    limits.push({ nodeId: node.id, budget, spent: JSON.parse(node.spent) as Usage });
  }
  return limits;
}

function passes({ budget, spent }: Limit, ...more: Amount[]): boolean {
  const total = (unit: keyof Amount) => more.reduce((sum, amount) => sum + amount[unit], amountOf(spent)[unit]);
  return total('tokens') > (budget.tokens ?? Infinity) || total('nanos') > nanosOf(budget.usd ?? Infinity);
}

/** By model. A run keeps them in its root's `spec`, where every thread and process that works on it finds them. */
type Overruns = [model: string, overrun: Overrun][];

async function overrunOf(tx: Transaction, nodeId: string, model: string): Promise<Overrun | undefined> {
  const { overruns }: { overruns?: Overruns } = JSON.parse((await tx.node(runIdOf(nodeId))).spec);
  return new Map(overruns).get(model);
}

export async function recordOverrun(tx: Transaction, nodeId: string, model: string, seen: Overrun): Promise<void> {
  const root = await tx.node(runIdOf(nodeId));
  const known = (await overrunOf(tx, nodeId, model)) ?? seen;
  const spec = JSON.parse(root.spec);
  const overruns = new Map(spec.overruns as Overruns).set(model, {
    inputTokens: Math.max(known.inputTokens, seen.inputTokens),
    outputTokens: Math.max(known.outputTokens, seen.outputTokens),
    priceFactor: Math.max(known.priceFactor, seen.priceFactor),
  });
  root.spec = JSON.stringify({ ...spec, overruns: [...overruns] });
  await tx.query('UPDATE rookery_nodes SET spec = ? WHERE ref = ?', root.spec, root.ref);
}

/** Why the node may not take this hold for a call to `model`, in place of the one that it `replaces`. */
export async function refusalOf(
  tx: Transaction,
  nodeId: string,
  model: string,
  hold: Hold,
  replaces?: Amount,
): Promise<Refusal | undefined> {
  const limits = await limitsOver(tx, nodeId, hold);
  if (!limits[0]) return undefined;
  const overrun = await overrunOf(tx, nodeId, model);
  if (!hold.bounded) return { why: 'unbounded', ...limits[0], ...(overrun && { overrun }) };
  if (overrun && hold.allowance && exceeds(overrun, hold.allowance)) return { why: 'overrun', ...limits[0], overrun };

  const inDollars = hold.usage.unpriced && limits.find(({ budget }) => budget.usd !== undefined);
  if (inDollars) return { why: 'unpriced', ...inDollars };

  const wanted = amountOf(hold.usage);
  const exceeded = limits.find((limit) => passes(limit, wanted));
  if (exceeded) return { why: 'exceeded', ...exceeded };

  const freed = { tokens: -(replaces?.tokens ?? 0), nanos: -(replaces?.nanos ?? 0) };
  for (const limit of limits) {
    if (!passes(limit, wanted, freed, await heldUnder(tx, limit.nodeId))) continue;
    // A dead owner's holds would be waited for until someone took its work over, which may be never.
    if (!tx.swept.has(limit.nodeId)) {
      tx.swept.add(limit.nodeId);
      await evictDead(tx, limit.nodeId);
      return refusalOf(tx, nodeId, model, hold, replaces);
    }
    return { why: 'wait', ...limit };
  }
  return undefined;
}
