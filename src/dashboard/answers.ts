// The page's requests, answered from the ledger by the functions that the command line uses.
import { forkRun } from '../agents/fork.js';
import { isRecord, refuse } from '../core/check.js';
import { messageOf, RookeryError } from '../core/errors.js';
import { sumUsage } from '../core/usage.js';
import type { LedgerHandle } from '../ledger/open.js';
import type { SpendRow } from '../ledger/overview.js';
import type { ApprovalDecision } from '../ledger/waits.js';
import { answerIn } from '../runtime/answers.js';
import { changeAccount, changeBudget } from '../runtime/budgets.js';
import { decisionsOn } from '../runtime/decisions.js';
import { deleteRun } from '../runtime/delete.js';
import { roundedNumberIn } from '../tools/mend.js';
import type { RunStores } from '../workspace/snapshots/stores.js';
import { CHECKS } from './checks.js';
import type { Api } from './protocol.js';
import { transcriptOf } from './transcript.js';

interface Site {
  ledger: LedgerHandle;
  stores: RunStores;
}

type Answers = {
  [K in keyof Api]: (site: Site, args: Parameters<Api[K]>[0]) => Promise<ReturnType<Api[K]> | undefined>;
};

const DAY_MS = 86_400_000;

/** Each change to a run sends all of these again. The inbox has any more. */
const MAX_RUN_WAITS = 1000;

function exactJson(text: string, what: string): unknown {
  const rounded = roundedNumberIn(text);
  if (rounded) refuse(`In ${what}, ${rounded}.`);
  try {
    return JSON.parse(text);
  } catch (error) {
    return refuse(`JSON was expected in ${what}: ${messageOf(error)}`);
  }
}

const ANSWERS: Answers = {
  runs: ({ ledger }, filter) => ledger.call('runs', filter),
  timeline: ({ ledger }, query) => ledger.call('timeline', query),
  transcript: ({ ledger }, query) => transcriptOf(ledger, query),
  systemPrompt: ({ ledger }, args) => ledger.call('systemPrompt', args),
  inbox: ({ ledger }, query) => ledger.call('inbox', query),
  inboxSize: ({ ledger }) => ledger.call('inboxSize', {}),
  waitsById: ({ ledger }, args) => ledger.call('waitsById', args),
  timers: ({ ledger }, query) => ledger.call('timers', query),
  conversationViews: ({ ledger }, query) => ledger.call('conversationViews', query),
  agents: ({ ledger }) => ledger.call('agents', {}),
  accounts: ({ ledger }, query) => ledger.call('accounts', query),

  cancel: ({ ledger }, args) => ledger.call('cancel', args),
  send: ({ ledger }, args) => ledger.call('steer', args).then(() => null),
  setBudget: ({ ledger }, change) => changeBudget(ledger, change),
  setAccount: ({ ledger }, change) => changeAccount(ledger, change),
  fork: ({ ledger }, args) => forkRun(ledger, args).then(({ id }) => id),
  delete: (site, { runId }) => deleteRun(site, runId).then(() => null),

  async run({ ledger }, query) {
    const { runId, since } = query;
    if (since && since === (await ledger.call('version', { runId }))) return null;
    const [view, waits] = await Promise.all([
      ledger.call('inspect', query),
      ledger.call('openWaits', { runId, limit: MAX_RUN_WAITS }),
    ]);
    return { ...view, waits };
  },

  async spend({ ledger }, { days }) {
    const today = Math.floor(Date.now() / DAY_MS);
    const totals = new Map<string, SpendRow>();
    for (let after: number | undefined = 0; after !== undefined; ) {
      const stretch: { rows: SpendRow[]; next?: number } = await ledger.call('spend', {
        since: (today - days + 1) * DAY_MS,
        after,
      });
      for (const row of stretch.rows) {
        const key = JSON.stringify([row.day, row.agent, row.model]);
        const { calls = 0, usage } = totals.get(key) ?? {};
        totals.set(key, { ...row, calls: calls + row.calls, usage: sumUsage([usage, row.usage]) });
      }
      after = stretch.next;
    }
    return { today, rows: [...totals.values()] };
  },

  async decide({ ledger }, { id, approved, reason, args: text }) {
    const args = text === undefined ? undefined : exactJson(text, 'the arguments');
    if (args !== undefined && !isRecord(args)) refuse('The arguments must be a JSON object.');
    if (approved)
      return decisionsOn(ledger)
        .approve(id, { args })
        .then(() => null);
    await decisionsOn(ledger).deny(id, reason);
    const stands = (await ledger.call('findWait', { id }))?.resolution as ApprovalDecision | undefined;
    if (reason === undefined || reason === stands?.reason) return null;
    throw new RookeryError(
      'already_decided',
      `${id} has already been denied, and the model was not given this reason.`,
    );
  },

  async answer({ ledger }, { id, text, json }) {
    const schema = (await ledger.call('findWait', { id }))?.schema;
    const value = json ? exactJson(text, 'the answer') : await answerIn(text, schema);
    // The text has been read as JSON, in which a number may have been rounded.
    if (typeof value === 'object') exactJson(text, 'the answer');
    await decisionsOn(ledger).answer(id, value);
    return null;
  },
};

export function isRequest(name: string): name is keyof Api {
  return Object.hasOwn(ANSWERS, name);
}

export async function answer(site: Site, name: keyof Api, args: unknown): Promise<unknown> {
  CHECKS[name](args, name);
  return (await ANSWERS[name](site, args as never)) ?? null;
}
