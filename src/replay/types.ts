import type { ChildOptions, EngineAgent } from '../core/engine.js';
import type { Result, Status } from '../core/result.js';
import type { Budget, Usage } from '../core/usage.js';
import type { Store } from '../ledger/store.js';

/** One difference between a replay and its recording. */
export interface ReplayDifference {
  kind:
    | 'model'
    | 'system_prompt'
    | 'tools'
    | 'input'
    | 'reply'
    | 'tool_calls'
    | 'approval'
    | 'tool_result'
    | 'status'
    | 'outcome';
  engineId: string;
  taskId: string;
  /** The number of the recorded step, as `rookery show` lists it. If the replay went on for longer, that of the task's last. */
  step: number;
  /** A sentence for people. */
  message: string;
  before?: unknown;
  after?: unknown;
}

export interface ReplayResult extends Omit<Result, 'status'> {
  engineId: string;
  taskId: string;
  /** `unfinished` is a task that was still running or waiting when the recording was read. */
  status: Status | 'unfinished';
}

/** The recorded run, or its replay. */
export interface ReplaySide {
  /** One for each task that the program started, in order. Delegated tasks are not included. */
  results: ReplayResult[];
  /** These three count the whole tree. */
  usage: Usage;
  rounds: number;
  toolCalls: number;
}

export interface Replay {
  runId: string;
  same: boolean;
  /** In the order of the recording. A task's later steps are not compared once it has taken another course. */
  differences: ReplayDifference[];
  before: ReplaySide;
  after: ReplaySide;
}

export interface ReplayOptions<Context = unknown> {
  /** Where the run is. Defaults to `ROOKERY_LEDGER`, or `.rookery/ledger.db`. It is only read. */
  ledger?: string | URL | Store;
  /** The options to try. */
  agent: EngineAgent<never, Context>;
  /**
   * With `'recorded'`, the models' replies come from the recording too, and no request is sent. The default is
   * `'live'`.
   */
  models?: 'live' | 'recorded';
  /** The most that live models may spend. */
  budget?: Budget;
  /** The options of a child that the program spawned. By default it inherits all, and the tools too if it had any. */
  child?(child: { id: string; purpose: string }): ChildOptions<Context> | undefined;
  /** Decides the value of `same`. By default it is true when there are no differences. */
  compare?(before: ReplaySide, after: ReplaySide, differences: ReplayDifference[]): boolean | Promise<boolean>;
}
