// What each of the page's requests may hold.
import { checkBudget } from '../core/budget.js';
import * as check from '../core/check.js';
import { checkName } from '../core/ids.js';
import { checkAccountBudget } from '../runtime/accounts.js';
import type { Api } from './protocol.js';

const { anything, boolean, integer, oneOf, shape, string } = check;

/** A database would choke on a NUL, and no id holds a control character. */
const id = check.is('an id', (value) => typeof value === 'string' && /^[^\p{Cc}]+$/u.test(value));
const key = check.is('1 to 64 letters or digits', (value) => typeof value === 'string' && /^[\w-]{1,64}$/.test(value));

const stepsOfRun = shape({ runId: id, since: string, after: anything, limit: anything }, ['runId']);

function listing(filters: Record<string, check.Check> = {}): check.Check {
  return shape({ limit: integer(1, 1000), offset: integer(0), search: string, ...filters }, ['limit', 'offset']);
}

/** `anything` is left to the ledger, which checks it. */
export const CHECKS: check.Checks<Api> = {
  runs: check.record,
  run: stepsOfRun,
  timeline: stepsOfRun,
  transcript: shape({ nodeId: id, after: anything, limit: anything }, ['nodeId']),
  systemPrompt: shape({ runId: id, digest: key }, ['runId', 'digest']),
  inbox: listing({ ended: boolean }),
  inboxSize: shape({}),
  waitsById: shape({ ids: check.listOf(id) }, ['ids']),
  timers: listing({ runId: id, kind: oneOf('sleep', 'schedule', 'post') }),
  conversationViews: listing({ agent: id, status: oneOf('running', 'queued', 'waiting', 'paused', 'idle') }),
  agents: shape({}),
  accounts: listing(),
  spend: shape({ days: integer(1, 366) }, ['days']),

  decide: shape({ id, approved: boolean, reason: string, args: string }, ['id', 'approved']),
  answer: shape({ id, text: string, json: boolean }, ['id', 'text']),
  send: shape({ nodeId: id, text: check.name, key }, ['nodeId', 'text']),
  cancel: shape({ id }, ['id']),
  setBudget: shape({ id, budget: checkBudget, was: checkBudget }, ['id', 'budget']),
  setAccount: shape({ name: checkName, budget: checkAccountBudget, was: checkAccountBudget }, ['name', 'budget']),
  fork: shape({ runId: id, name: string, before: checkName }, ['runId']),
  delete: shape({ runId: id }, ['runId']),
};
