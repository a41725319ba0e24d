// What the ledger shows an operator, across runs: waits, timers, conversations and spend.
import type { Usage } from '../core/usage.js';
import type { ConversationSummary } from './inbox.js';
import type { JobEnding } from './jobs.js';
import type { TaskStatus } from './protocol.js';
import type { StoredWait } from './waits.js';

export interface Paging {
  limit: number;
  offset: number;
}

export interface WaitView extends Omit<StoredWait, 'slot'> {
  status: 'pending' | 'approved' | 'denied' | 'answered' | 'expired' | 'withdrawn';
  askedAt: number;
  decidedAt?: number;
}

/** Something that will happen at a time, with no one's help. */
export interface Timer {
  /** A `post` is one that was given a time. */
  kind: 'sleep' | 'schedule' | 'post';
  nodeId: string;
  /** Of the tool that sleeps, of the schedule, or of the post's task. */
  name: string;
  dueAt: number;
  cron?: string;
  timeZone?: string;
  /** The start of it. */
  prompt?: string;
}

/** `paused` is by a budget or by a lack of credit. */
export type ConversationState = 'running' | 'queued' | 'waiting' | 'paused' | 'idle';

export interface ConversationView extends ConversationSummary {
  owner?: string;
  /** When a sleep, a timeout, a schedule or a post next wakes it. */
  dueAt?: number;
  /** The kind of its oldest open wait, with those for a person first. */
  waitsFor?: WaitView['kind'];
  lastStatus?: TaskStatus;
  /** The start of its latest prompt. */
  prompt?: string;
}

/** A post that has no task: it is still queued, or ended before one could be opened. */
export interface UnstartedPost {
  taskId: string;
  prompt: string;
  dueAt: number;
  ending?: Pick<JobEnding, 'status' | 'reason'>;
}

export interface SpendRow {
  /** Days since 1970, in UTC. */
  day: number;
  /** The named agent of the conversation or job, or else the purpose of the engine or item. */
  agent: string;
  model: string;
  calls: number;
  usage: Usage;
}

export interface OverviewOperations {
  /** The waits for a person in every run: open ones oldest first, or ended ones latest first. */
  inbox(query: Paging & { ended?: boolean; search?: string }): WaitView[];
  inboxSize(args: object): number;
  /** The waits with these ids, whatever their status. Unknown ids are left out. */
  waitsById(args: { ids: string[] }): WaitView[];
  /** Of every kind, oldest first. */
  openWaits(args: { runId: string; limit: number }): WaitView[];
  /** The approvals of the tasks that have steps in this range. */
  approvalsAmong(args: { nodeId: string; first: number; last: number }): WaitView[];
  /** Soonest first. */
  timers(query: Paging & { runId?: string; kind?: Timer['kind']; search?: string }): Timer[];
  /** Newest first. `search` looks in the id and the owner. */
  conversationViews(
    query: Paging & { agent?: string; status?: ConversationState; search?: string },
  ): ConversationView[];
  /** The agents that hold conversations, by name. `served` is whether a live process has the agent. */
  agents(args: object): { name: string; conversations: number; served: boolean }[];
  /** The latest hundred, in the order of their turns. */
  unstartedPosts(args: { runId: string }): UnstartedPost[];
  /** What was spent since a time, by the steps of one stretch of the ledger. `next` is the `after` of the next stretch. */
  spend(args: { since: number; after: number }): { rows: SpendRow[]; next?: number };
  /** The models at and below a node, and whether the latest call to each had a price. Unknown if it has had none. */
  modelsUnder(args: { id: string }): { name: string; priced?: boolean }[];
  /** The digest of the system prompt that each step in this range was made under, where that is known. */
  systemDigests(args: { nodeId: string; first: number; last: number }): Record<number, string>;
  systemPrompt(args: { runId: string; digest: string }): string | undefined;
}
