import { runIdOf } from '../../core/ids.js';
import { budgetOfAccount, exceeds, type Overrun, type StoredBudget, type Usage } from '../../core/usage.js';
import { demandLocks } from '../locks.js';
import type { Hold, Refusal } from '../protocol.js';
import { toJson } from '../rows.js';
import { anyHolds } from '../search.js';
import type { Amount, Handlers, Transaction } from '../transaction.js';
import type { AccountOperations } from '../views.js';
import { type AccountColumns, accountOf, heldByAccount, periodStart, toAccount } from './accounts.js';
import { amountOf, heldUnder, nanosOf } from './holds.js';
import { evict, evictDead, leasesWhere } from './leases.js';
import { isSameBudget, noteRaise } from './pauses.js';
import { wakePausedBy } from './wake.js';

type Limit = Omit<Refusal, 'why'> & { account?: string };

/** A model call that wants to begin, perhaps in place of an earlier try whose hold it `replaces`. */
interface Request {
  nodeId: string;
  model: string;
  hold: Hold;
  accounts?: string[];
  replaces?: Amount;
}

/** The budgets that apply to a node's hold: those of its accounts, and then its tree's, root first. */
async function limitsOver(tx: Transaction, { nodeId, hold, accounts }: Request): Promise<Limit[]> {
  const limits: Limit[] = [];
  if (accounts) demandLocks(tx, 'accounts', accounts);
  for (const account of accounts ?? []) {
    const { budget, spent } = await accountOf(tx, account);
    if (!budget || (budget.usd ?? budget.tokens) === undefined) continue;
    if ((budget as StoredBudget).isDefault && hold.usage.unpriced) continue;
    const renewsAt = budget.per && periodStart(budget.per, tx.now, 1);
    limits.push({ nodeId: budgetOfAccount(account), account, budget, spent, renewsAt });
  }
  for (const node of await tx.lineage(nodeId)) {
    if (node.budget === null || node.budget === '{}') continue;
    const budget: StoredBudget = JSON.parse(node.budget);
    if (budget.isDefault && hold.usage.unpriced) {
      // A handoff may have added a limit on tokens, which needs no price.
      if (budget.tokens === undefined) continue;
      budget.usd = undefined;
    }
    limits.push({ nodeId: node.id, budget, spent: JSON.parse(node.spent) as Usage });
  }
  return limits;
}

/** Ends the dead leases under which something is held against the account. */
async function evictDeadHolders(tx: Transaction, account: string): Promise<void> {
  const condition = `o.id <> ? AND EXISTS (SELECT 1 FROM rookery_account_holds h
    WHERE h.account = ? AND h.node_id >= l.node_id AND h.node_id < l.node_id || '0')`;
  for (const lease of await leasesWhere(tx, condition, tx.owner.id, account)) {
    if (lease.live) continue;
    tx.demandTurn();
    demandLocks(tx, 'runs', [runIdOf(lease.key)]);
    await evict(tx, lease);
  }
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

/** Why the node may not take this hold. */
export async function refusalOf(tx: Transaction, request: Request): Promise<Refusal | undefined> {
  const { nodeId, model, hold, replaces } = request;
  const limits = await limitsOver(tx, request);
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
    const { account } = limit;
    if (!passes(limit, wanted, freed, await (account ? heldByAccount(tx, account) : heldUnder(tx, limit.nodeId))))
      continue;
    // A dead owner's holds would be waited for until someone took its work over, which may be never.
    if (!tx.swept.has(limit.nodeId)) {
      tx.swept.add(limit.nodeId);
      await (account ? evictDeadHolders(tx, account) : evictDead(tx, limit.nodeId));
      return refusalOf(tx, request);
    }
    return { why: 'wait', ...limit };
  }
  return undefined;
}

export const accounts: Handlers<AccountOperations> = {
  async setAccount(tx, { name, budget: { usd, tokens, per, isDefault }, was }) {
    demandLocks(tx, 'accounts', [name]);
    const { budget: old = {} } = await accountOf(tx, name);
    if (was && !(isSameBudget(was, old) && was.per === old.per))
      return { usd: old.usd, tokens: old.tokens, per: old.per };
    const sql =
      "INSERT INTO rookery_accounts VALUES (?, ?, '{}') ON CONFLICT (name) DO UPDATE SET budget = excluded.budget";
    await tx.query(sql, name, toJson({ usd, tokens, per, isDefault }));
    tx.accounts.delete(name);
    await noteRaise(tx, budgetOfAccount(name), old, { usd, tokens });
    await wakePausedBy(tx, budgetOfAccount(name));
    return undefined;
  },

  account: (tx, { name }) => accountOf(tx, name),

  async accounts(tx, { limit, offset, search }) {
    const [found, ...patterns] = anyHolds(tx.dialect, ['name'], search);
    const sql = `SELECT * FROM rookery_accounts WHERE ${found} ORDER BY name LIMIT ? OFFSET ?`;
    const rows = await tx.query<AccountColumns & { name: string }>(sql, ...patterns, limit, offset);
    return rows.map((row) => ({ name: row.name, ...toAccount(row, tx.now) }));
  },
};
