import type { ChildOptions } from '../core/engine.js';
import type { Logger } from '../core/logger.js';
import type { LedgerHandle } from '../ledger/open.js';
import type { Decision, Lease } from '../ledger/protocol.js';
import type { Limiter } from '../task/limiter.js';
import type { ToolPool } from '../tools/pool.js';
import type { TraceCall } from '../tracing/types.js';
import type { Call } from './call/call.js';
import type { Attempt } from './call/remote-attempt.js';
import type { Hosts } from './hosts/hosts.js';
import type { EngineNode } from './tree/node.js';

/** What all the engines of one runtime share. */
export interface Services {
  ledger: LedgerHandle;
  hosts: Hosts;
  toolPool: ToolPool;
  logger: Logger;
  limits: { maxDepth: number; maxDelegations: number };
  limiterFor(provider: string): Limiter;
  /** Calls start children and children run calls, so one of the two goes through here to keep imports one-way. */
  spawnChild(parent: EngineNode, options: ChildOptions, origin?: Origin): Promise<EngineNode>;
  /** Present when tracing is on. */
  traceCall?: TraceCall;
  /** The engines that have not stopped, by id. */
  nodes: Map<string, EngineNode>;
  /** The attempts that are on a host, by ticket. */
  attempts: Map<number, Attempt>;
  /** Who is waiting for which approval. */
  approvals: Map<string, (decision: Decision) => void>;
  /** The highest `seq` of any stopped engine. One that is spawned again goes on from here, so its `seq` still rises. */
  retiredSeq: number;
  closing: boolean;
}

/** What the engines under one root share. */
export interface Tree {
  lease: Lease;
  /** The children that models have started, in this process or an earlier one. */
  delegated: Set<string>;
  /** A call that needs approval ends open instead of waiting, so as to hold no worker. */
  parksOnApproval: boolean;
}

/** The step that starts a child. */
export interface Origin {
  call: Call;
  step: number;
  /** How many children the step has already started. */
  ordinal?: number;
  delegation?: Delegation;
}

/** What the ledger keeps of a child that a model started, so that it can be brought back. */
export type Delegation = { agent: string; step: number; task?: string };
