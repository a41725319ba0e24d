// What the rest of Rookery may ask of the ledger. Everything here is plain data, since it crosses ports.
import type { ErrorInfo } from '../core/errors.js';
import type { Json, Message } from '../core/messages.js';
import type { Ending, Status } from '../core/result.js';
import type { Step, Transfer } from '../core/steps.js';
import type { Budget, Overrun, StoredBudget, Usage } from '../core/usage.js';
import type { WaitOperations } from './waits.js';

/** An engine, an item, or the group that holds a run's items. A run is the node whose id has no slash, and all below it. */
export interface NodeSpec {
  id: string;
  kind: 'engine' | 'item' | 'group';
  purpose: string;
  model?: string;
  /** The log that an engine writes to: its own id, or an ancestor's if it shares. */
  conversation?: string;
  /** The parent's task for which this node was started. */
  originTask?: string;
  /** Kept for whoever made the node: a delegation's agent and task, or the command line's flags. */
  meta?: Json;
  budget?: StoredBudget;
  /** The named agent, if this is the root of a conversation. */
  agent?: string;
}

export type WaitingFor = 'model' | 'limiter' | 'budget' | 'backoff' | 'restart' | 'tool' | 'approval';

/** What a node with a running task is doing, as its machine reports it. */
export interface Activity {
  state: 'reasoning' | 'acting';
  waitingFor?: WaitingFor;
}

export interface NodeRow extends NodeSpec {
  /** By this node and all below it. */
  spent: Usage;
  /** When this node was restarted alone, under its own id, and when it restarted its children together, under `*`. */
  restarts: Record<string, number[]>;
}

/** `suspended` is a task that a close or a drain left to be continued. */
export type TaskStatus = Status | 'max_steps' | 'running' | 'suspended';

export interface TaskKey {
  nodeId: string;
  taskId: string;
}

export interface TaskState {
  status: TaskStatus;
  activeMs: number;
  reason?: string;
  error?: ErrorInfo;
  degraded?: string;
  /** An item's output. An engine's result is rebuilt from its steps, and only its usage is here, if it had children. */
  value?: Json;
}

export interface TaskUpdate extends Partial<TaskState> {
  /** Cancels the unfinished children that the task delegated to: some may never have been taken up, or failed to record their end. */
  withChildren?: boolean;
  /** The task need not be taken up again until a wait at or below its node has ended. */
  parked?: boolean;
  /** With the status `budget_exceeded`, whose budget it was. */
  budgetOf?: string;
}

export interface TaskSpec extends TaskKey {
  name?: string;
  /** A digest of what was asked, to notice a changed prompt under a known id. */
  fingerprint: string;
  meta?: Json;
}

export type TaskRow = TaskSpec & TaskState;

/** What a model call may cost, set aside against the node and its ancestors until the step ends. */
export interface Hold {
  usage: Usage;
  /** `usage` is a true upper bound, not an estimate. */
  bounded: boolean;
  /** What to charge if the call is lost, in place of `usage`. */
  ifLost?: Usage;
  /** The overrun that `usage` allows for. */
  allowance?: Overrun;
}

/** Why a step was not begun. `nodeId` owns the budget in question, or is `budgetOfAccount`. */
export interface Refusal {
  /**
   * - `unbounded`: a budget applies, so ask again with a bounded hold.
   * - `overrun`: the model has overrun in this run by more than the hold allows for, so ask again with `overrun`.
   * - `unpriced`: a dollar budget applies, and the hold has no price.
   * - `exceeded`: spend and this hold alone pass a budget. Of several, the one nearest the root is named.
   * - `wait`: only other calls' holds are in the way.
   */
  why: 'unbounded' | 'overrun' | 'unpriced' | 'exceeded' | 'wait';
  nodeId: string;
  budget: Budget;
  spent: Usage;
  /** When an account's next period begins. */
  renewsAt?: number;
  overrun?: Overrun;
}

/** Messages that entered a conversation together. Positions count from 0 with no gaps. */
export interface Round extends TaskKey {
  position: number;
  messages: Message[];
  /** The server refused the request that first held it. */
  refused?: true;
}

/** A notification for a lease's owner about a node under the lease, perhaps from another process. */
export type Signal =
  | { kind: 'mail'; nodeId: string }
  | { kind: 'cancel'; nodeId: string }
  /** The wait in `slot` has ended. `wakes` is the count of the job around it, if one is running. */
  | { kind: 'wait_ended'; nodeId: string; slot: string; wakes?: number }
  /** For the lease by which a process serves an agent: this process has made work due for that agent. */
  | { kind: 'due'; nodeId: string; job?: string };

/** The operations that engines and items run on. Each is atomic. */
export interface Operations extends WaitOperations {
  /**
   * Makes the node, or takes up the known one: no longer stopped or waiting, with the model, meta and origin given.
   * Throws `run_conflict` if that is of another kind. Its budget is replaced only if `budget` differs from the one last given here, so a top-up survives a rerun.
   */
  attach(node: NodeSpec): NodeRow & { ref: number };
  node(args: { id: string }): NodeRow | undefined;
  /** The nodes under `id` that have an `originTask`: its children for the given task, or with no task its whole subtree. */
  started(args: { id: string; originTask?: string }): NodeRow[];
  updateNode(args: { id: string; activity?: Activity; stopped?: true; restarts?: NodeRow['restarts'] }): undefined;
  /** If the limits are no longer those in `was`, it changes nothing and returns them. */
  setBudget(args: { id: string; budget: Budget; was?: Budget }): Budget | undefined;
  /** Lowers the node's budget, so that no more than this is left of it. */
  lowerBudget(args: { id: string; left: Budget }): undefined;

  /**
   * Makes the task, `running`, and returns nothing; or returns the known one as it was. A known task with the same
   * fingerprint that is not `completed` becomes `running` again, with no reason or error; but an `automatic` opening,
   * which no one asked for by name, leaves any ended task as it is. A new task below a cancelled node is made `cancelled`.
   */
  openTask(task: TaskSpec & { automatic?: boolean }): TaskRow | undefined;
  /** Stores a system prompt, unless the node's run has it. */
  keepPrompt(args: { nodeId: string; digest: string; text: string }): undefined;
  /** The node's most recently opened task. */
  lastTask(args: { nodeId: string }): TaskRow | undefined;
  /**
   * Only `openTask` undoes a cancellation. An update to the status of a cancelled task is ignored, and returns the
   * cancellation.
   */
  updateTask(args: TaskKey & TaskUpdate): Ending<'cancelled'> | undefined;

  /** Marks the unfinished tasks of a node and all below it as cancelled, for an owner that will not be continuing them. */
  giveUp(args: { id: string; reason: string }): undefined;

  /** A task's steps in order, and apart from them the usage of those that were rewound. `last` is the node's highest `n`, or 0. */
  steps(task: TaskKey): { steps: Step[]; rewound: Usage; last: number };
  /** Records a step as begun, or as begun again, unless the task is cancelled or a budget or an account refuses its hold. */
  begin(args: TaskKey & { step: Step; hold?: Hold; accounts?: string[] }): Refusal | 'cancelled' | undefined;
  /** What a node's tool calls noted about `subject`, in any task, up to the reply that step `before` answers. */
  notes(args: { nodeId: string; subject: string; before: number }): { note: Json; result: string }[];
  /**
   * Records a step as ended, whether or not it was begun: stores its message, frees its hold, and adds its usage to the
   * node and every ancestor. `mail` is the id of the steering message that it uses up. With `conversation`, the step enters
   * that as a round of its own.
   */
  finish(args: TaskKey & { step: Step; mail?: number; conversation?: string }): undefined;
  /** Marks the node's steps that have a hold, or only step `n`, as `lost`, and charges each its hold as an estimate. */
  abandon(args: { nodeId: string; n?: number }): undefined;
  /** Sets a task's steps aside and takes its rounds out of the conversation, for a fresh start. What was spent stays spent. */
  rewind(task: TaskKey): undefined;

  /** Adds the messages of these finished steps, in this order, to a conversation as one round. */
  append(args: TaskKey & { conversation: string; steps: number[] }): undefined;
  /** The numbers of the task's steps that are in some round. */
  appended(task: TaskKey): number[];
  /** With no `from`, those after the latest summary. */
  rounds(args: { conversation: string; from?: number }): Round[];
  /** Marks the rounds at these positions as `refused`. */
  withhold(args: { nodeId: string; conversation: string; positions: number[] }): undefined;
  /** Takes that mark off a task's rounds. */
  readmit(task: TaskKey): undefined;
  /** The latest summary of this conversation that was not rewound, whichever engine made it. */
  summary(args: { conversation: string }): Step | undefined;
  /** The engine's latest handoff in this conversation that was not rewound. */
  handoff(args: { nodeId: string; conversation: string }): Transfer | undefined;

  /** Leaves a steering message. Throws `mailbox_full` when 1,000 are waiting. */
  send(args: { nodeId: string; text: string }): undefined;
  /** A message is `overdue` if it was sent during another task than the node's latest. */
  mail(args: { nodeId: string }): { id: number; text: string; overdue?: true }[];
}

/** Proof of owning a node and all below it. */
export interface Fence {
  key: string;
  token: string;
  /** Once a call that names a writer has failed, so do the later calls that name it. */
  writer?: string;
}

/**
 * A thread's client for the ledger. Calls made in one turn of the event loop travel and commit together, and a thread's
 * calls take effect in the order it made them. A promise resolves once its call is durable. A call with a fence whose
 * lease is no longer held does nothing and rejects with `ownership_lost`.
 */
export interface Ledger<Ops = Operations> {
  call<K extends keyof Ops>(
    operation: K,
    args: Ops[K] extends (args: infer A) => unknown ? A : never,
    fence?: Fence,
  ): Promise<Ops[K] extends (args: never) => infer R ? R : never>;
}

export interface LeaseListener {
  signal(signal: Signal): void;
  /** Another process has taken the lease. */
  lost(): void;
}

export interface Lease {
  fence: Fence;
  release(): Promise<void>;
}
