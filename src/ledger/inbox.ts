// What the ledger knows of a conversation beyond its engines: its posts, its schedules, and the order of its events.
import type { Customer } from '../core/customer.js';
import type { Message, UserMessage } from '../core/messages.js';
import type { Status } from '../core/result.js';
import type { Step } from '../core/steps.js';
import type { Usage } from '../core/usage.js';
import type { Wait } from '../core/waits.js';
import type { JobEnding } from './jobs.js';
import type { StoredWait } from './waits.js';

export type WhenBusy = 'queue' | 'steer' | 'interrupt' | 'refuse';

export interface PostRequest extends Customer {
  prompt: UserMessage;
}

/** With an owner, an operation throws `not_found` for a run that is not that owner's conversation. */
export interface Owned {
  runId: string;
  owner?: string;
}

export interface Address extends Owned {
  agent: string;
}

export interface NewPost extends Address {
  taskId: string;
  request: PostRequest;
  /** A digest of the prompt. */
  fingerprint: string;
  at?: number;
  whenBusy?: WhenBusy;
  /** Refuses the post if its owner has this many that are queued or running, in all conversations together. */
  ownersLimit?: number;
}

/** A post that has a task of its own, as a history shows it. */
export interface PostEntry {
  taskId: string;
  prompt: UserMessage;
  hasEnded: boolean;
  /** The `ref` after which its marks begin, or will. */
  mark: number;
}

export interface ScheduleSpec {
  cron: string;
  timeZone: string;
  request: PostRequest;
}

/** What a task has done so far. */
export interface PostWork {
  steps: Step[];
  usage: Usage;
  /** For a task that has no steps. */
  prompt?: Message;
}

/** A post's current state. With neither an ending nor waits, its work is left out. */
interface PostStanding extends Partial<PostWork> {
  taskId: string;
  /** Its own, or the pause of the task that it is queued behind. */
  ending?: JobEnding;
  waits: Wait[];
  /** The conversation's. */
  status: ConversationSummary['status'];
  /** The task that it is queued behind, if that has begun to wait. */
  behind?: { taskId: string; waits: Wait[] };
}

/**
 * One thing that happened in a conversation. Steps change in place and end in any order, so each beginning and ending
 * leaves a mark that points to it, in the same transaction. `ref` gives their order.
 */
export type Mark = { ref: number; at: number } & (
  | { kind: 'task'; taskId: string }
  | { kind: 'child'; nodeId: string; name: string }
  | { kind: 'child_ended'; nodeId: string; status: Status }
  | { kind: 'result'; taskId: string; ending: JobEnding; work: PostWork }
  /** A tool step begins with the `reply` that asked for it, and the root's model step with its task's `progress`. */
  | {
      kind: 'begin' | 'end';
      nodeId: string;
      step: Step;
      reply?: Message;
      progress?: { round: number; maxRounds: number };
    }
  | { kind: 'wait' | 'waited'; wait: StoredWait }
);

export interface ConversationSummary {
  /** The run id. */
  id: string;
  agent: string;
  /** `idle` has nothing to do until a post comes or falls due. */
  status: 'idle' | 'queued' | 'running' | 'waiting' | 'budget_exceeded' | 'credit_exhausted';
  createdAt: number;
  updatedAt: number;
  usage: Usage;
}

export interface ConversationFilter {
  agent?: string;
  owner?: string;
  /** 100 by default, and at most 10,000. */
  limit?: number;
  offset?: number;
}

export interface InboxOperations {
  /** Makes the conversation if it is new. Returns whether the post is. */
  post(post: NewPost): boolean;
  /** By default of the latest post. Throws `not_found` if there is none. */
  standing(args: Owned & { taskId?: string }): PostStanding;
  /** Whether the run exists. */
  isThere(args: Owned): boolean;
  /** Throws `too_many_posts` as `post` would. */
  checkRoom(args: { owner: string; ownersLimit: number }): void;
  /** Cancels one post, or by default all that are due, and leaves the others. */
  cancelPosts(args: Owned & { taskId?: string }): void;
  /** The posts that are due, in the order of their turns: the first few, or the last few before a task or of all. */
  history(args: Owned & { limit: number; before?: string; first?: boolean }): PostEntry[];
  /** By default of the post whose turn it is. Returns undefined if there is none. */
  findEntry(args: Owned & { taskId?: string }): Omit<PostEntry, 'prompt'> | undefined;
  /** Whether it has work that a process should be doing now. */
  needsProcess(args: { runId: string }): boolean;
  /** Returns its next time. */
  schedule(args: Address & ScheduleSpec & { name: string }): number;
  /** Whether there was one. */
  unschedule(args: { runId: string; name: string }): boolean;
  /** Takes a task and all after it out of the history. False, with nothing done, while a process still has the run. */
  rewindTo(args: { runId: string; before: string }): boolean;

  /** The `ref` after which the marks of the task in progress begin. */
  markBeforeTask(args: { runId: string }): number;
  /** The next marks, up to a limit. */
  marksAfter(args: Owned & { after: number }): { marks: Mark[]; mayHaveMore: boolean };
  /** For each of these runs that exists, a token that changes whenever it does. */
  revisions(args: { ids: string[] }): { id: string; revision: string }[];
  /** Newest first. */
  conversations(filter: ConversationFilter): ConversationSummary[];
}
