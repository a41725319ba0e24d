// Every operation: what carries it out, and what it may write to.
import type { Awaitable } from '../../core/async.js';
import { runIdOf } from '../../core/ids.js';
import { servingKey } from '../jobs.js';
import { ALL, type Handlers, type Transaction } from '../transaction.js';
import type { AllOperations } from '../views.js';
import type { Invocation } from '../wire.js';
import { accounts } from './budgets.js';
import { conversationViews } from './conversation-views.js';
import { delivery } from './delivery.js';
import { entries } from './entries.js';
import { events } from './events.js';
import { history } from './history.js';
import { inbox } from './inbox.js';
import { approvalsOf, inspect, version } from './inspect.js';
import { jobs } from './jobs.js';
import { type Ownership, ownership } from './leases.js';
import { members } from './members.js';
import { nodes } from './nodes.js';
import { owners } from './owners.js';
import { prompts } from './prompts.js';
import { prune } from './prune.js';
import { recording } from './recording.js';
import { rounds } from './rounds.js';
import { rootOf, runs, summarise } from './runs.js';
import { spend } from './spend.js';
import { standing } from './standing.js';
import { steerable } from './steerable.js';
import { steering } from './steering.js';
import { steps } from './steps.js';
import { tasks } from './tasks.js';
import { timeline, transcript } from './timeline.js';
import { waitViews } from './wait-views.js';
import { nodeOfWait, waits } from './waits.js';

export type Served = AllOperations & Ownership;

export const HANDLERS: Handlers<Served> = {
  ...nodes,
  ...tasks,
  ...steps,
  ...rounds,
  ...waits,
  ...accounts,
  ...delivery,
  ...inbox,
  ...standing,
  ...owners,
  ...entries,
  ...history,
  ...steering,
  ...ownership,
  ...jobs,
  ...events,
  ...prompts,
  ...steerable,
  ...waitViews,
  ...conversationViews,
  ...spend,
  runs,
  run: async (tx, { runId }) => {
    await tx.flush();
    return summarise(tx, await rootOf(tx, runId));
  },
  inspect,
  members,
  approvals: approvalsOf,
  timeline,
  transcript,
  recording,
  version,
  prune,
};

/** A node of each run that a call writes to, or nothing if it writes to no run. */
type Scope<Args> = (args: Args, tx: Transaction) => Awaitable<string | string[] | typeof ALL | undefined>;

const byId = ({ id }: { id: string }) => id;
const byNode = ({ nodeId }: { nodeId: string }) => nodeId;
const byKey = ({ key }: { key: string }) => key;
const byRun = ({ runId }: { runId: string }) => runId;
// A wait that is not there yet may be by the time the call runs.
const byWait: Scope<{ id: string }> = async ({ id }, tx) => (await nodeOfWait(tx, id)) ?? ALL;
const noRun = () => undefined;

const WRITES: { [K in keyof Served]: Scope<Parameters<Served[K]>[0]> | false } = {
  attach: byId,
  node: false,
  started: false,
  updateNode: byId,
  setBudget: byId,
  lowerBudget: byId,
  openTask: byNode,
  keepPrompt: byNode,
  lastTask: false,
  updateTask: byNode,
  steps: false,
  notes: false,
  begin: byNode,
  finish: byNode,
  abandon: byNode,
  rewind: byNode,
  append: byNode,
  withhold: byNode,
  readmit: byNode,
  appended: false,
  rounds: false,
  summary: false,
  handoff: false,
  send: byNode,
  steer: byNode,
  steerability: false,
  mail: false,
  parked: false,
  openWait: byNode,
  findWait: false,
  waits: false,
  withdraw: byNode,
  decide: byWait,
  answer: byWait,
  setAccount: () => ALL,
  account: false,
  accounts: false,
  post: byRun,
  cancelPosts: byRun,
  schedule: byRun,
  unschedule: byRun,
  rewindTo: byRun,
  // The source is only read, but must not change meanwhile.
  fork: ({ runId, as }) => [runId, as],
  standing: false,
  isThere: false,
  checkRoom: false,
  history: false,
  findEntry: false,
  needsProcess: false,
  markBeforeTask: false,
  marksAfter: false,
  revisions: false,
  conversations: false,
  enrol: ({ agent }) => servingKey(agent),
  isServed: false,
  nextDueAt: false,
  orphans: false,
  cancel: byId,
  giveUp: byId,
  prune: (options) => ('runId' in options && options.runId) || ALL,
  runs: false,
  run: false,
  inspect: false,
  members: false,
  approvals: false,
  timeline: false,
  transcript: false,
  recording: false,
  version: false,
  inbox: false,
  inboxSize: false,
  waitsById: false,
  openWaits: false,
  approvalsAmong: false,
  timers: false,
  conversationViews: false,
  agents: false,
  unstartedPosts: false,
  spend: false,
  modelsUnder: false,
  systemDigests: false,
  systemPrompt: false,
  claim: byKey,
  release: byKey,
  renew: noRun,
  hasNotices: false,
  takeNotices: noRun,
  retire: noRun,
  submit: byRun,
  resumeJobs: byRun,
  jobsOf: false,
  dueJobs: false,
  markQueued: ({ jobs }) => jobs.map(({ id }) => runIdOf(id)),
  jobFor: false,
  takeJob: byId,
  partWithJob: byId,
  jobResults: false,
  addEvents: byRun,
  eventsAfter: false,
  expireEvents: noRun,
};

const scopes = WRITES as Record<string, Scope<unknown> | false>;

export function isWrite([operation]: Invocation): boolean {
  return Boolean(scopes[operation]);
}

export function scopeOf(tx: Transaction, [operation, args]: Invocation): ReturnType<Scope<unknown>> {
  const scope = scopes[operation];
  return scope ? scope(args ?? {}, tx) : undefined;
}
