import type { Order } from '../../../machines/supervisor.js';
import type { Customer } from '../../core/customer.js';
import type { EngineEvent } from '../../core/events.js';
import type { ToolCall } from '../../core/messages.js';
import type { Ending, Result } from '../../core/result.js';
import type { Step, ToolOutcome } from '../../core/steps.js';
import type { TaskKey } from '../../ledger/protocol.js';
import type { Share } from '../../task/leases.js';
import type { Payer } from '../../task/services.js';
import type { Task } from '../../task/task.js';
import type { Playback, ToolAnswer } from '../../threads/protocol.js';
import type { CallTrace } from '../../tracing/types.js';
import type { CallRequest } from '../call/requests.js';
import type { Settings } from '../options/settings.js';
import type { TreeSecrets } from './secrets.js';

/** Wraps a tool call that has been cleared to run, outside any copy. If it rejects without calling `run`, the model gets the error. */
export type AroundTool = <T>(name: string, run: () => Promise<T>) => Promise<T>;

/** In a replay, the recording replaces everything outside the tree. */
export interface StandIn {
  /** True if real models are called. Otherwise their replies come from the recording too. */
  readonly hasModels: boolean;
  /** `steps` are those that the task has had so far. */
  playbackFor(task: TaskKey, steps: readonly Step[]): Playback | undefined;
  /** Answers a call that has been cleared to run. */
  answer(task: TaskKey, call: StandInCall): Promise<ToolAnswer>;
  /** What `code.verify` returned after the task's latest reply. */
  verify(task: TaskKey, steps: readonly Step[]): ToolOutcome;
  /** What an isolated child's report said of its changes. */
  changesOf(childId: string): object;
  /** The ids of the engines that would have worked in a copy. */
  readonly isolated: Set<string>;
}

export interface StandInCall {
  toolCall: ToolCall;
  step: number;
  args: unknown;
  /** Set only for a built-in tool. */
  perform?(args: unknown, step: number): Promise<ToolAnswer>;
}

/** What the engines under one root share. */
export interface Tree {
  lease: Share;
  secrets: TreeSecrets;
  /** The digests of the system prompts that it has sent to the ledger. */
  prompts: Set<string>;
  /** Present if a named agent runs the tree, which then leaves the process when all of it is waiting. */
  parking?: {
    /** Schedules a check of whether the tree can park. Called when a call may have become blocked. */
    look(): void;
    /** By id, how to bring back each child that was left parked when its parent woke. */
    children: Map<string, () => void>;
  };
  /** The item that the root was spawned in. */
  payer?: Payer;
  aroundTool?: AroundTool;
  standIn?: StandIn;
  /** `apply_changes` needs no approval. */
  appliesFreely?: boolean;
}

/** A call, as its engine, its supervisor and its children see it. */
export interface LiveCall {
  readonly request: CallRequest;
  readonly task: Task;
  readonly customer: Customer;
  /** The task's finished steps, as far as hosts have reported them. */
  readonly log: { readonly steps: Step[] };
  /** The engine's settings when the call was made, or those of the agent that the conversation has been handed to. */
  readonly settings: Settings;
  /** In a tree that parks: nothing of it or of its delegated children can go on until a wait ends. */
  readonly isBlocked: boolean;
  /** In a tree that parks: the number of the model step that is under way. */
  readonly replying: number | undefined;
  readonly trace: CallTrace | undefined;
  /** 1 until the call is restarted. */
  readonly attempt: number;
  readonly result: Promise<Result>;
  /** The children that models have started for the topmost task that this one serves, in this process or an earlier one. */
  readonly delegated: Set<string>;
  /** Resolves once the call has left the engine's queue, however it went. */
  readonly ended: Promise<void>;
  /** The calls before this one have left the queue. */
  proceed(): void;
  /** Ends the call, and what it has running. */
  interrupt(ending: Ending): void;
  /** Fails the attempt in progress, as if the failure were its own. */
  fail(ending: Ending): void;
  /** Holds the call for a restart with its siblings. Resolves once nothing of it is running on a host. */
  halt(order: Promise<Order>): Promise<unknown>;
  drain(): void;
  /** Suspends a call that is blocked. */
  park(): void;
  tell(word: 'drain' | 'mail' | 'share'): void;
  /** Takes an event of this call, or of a child that works for it. */
  hear(event: EngineEvent): void;
  /** Counts a child's spend from now on as this call's. One with a name of its own may have served other calls. */
  adopt(childId: string, named: boolean): Promise<void>;
  /** Counts a wait of this call, or of one of its background children. */
  countWait(change: 1 | -1, inBackground?: boolean): void;
}

/** The step that starts a child. */
export interface Origin {
  call: LiveCall;
  step: number;
  /** How many children the step has already started. */
  ordinal?: number;
  delegation?: Delegation;
}

/** What the ledger keeps of a child that a model started, so that it can be brought back. */
export type Delegation = { agent: string; step: number; task?: string };
