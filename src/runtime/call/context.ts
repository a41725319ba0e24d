import type { AsyncResource } from 'node:async_hooks';
import type { EventBody } from '../../core/events.js';
import type { TaskRow } from '../../ledger/protocol.js';
import type { HookLimits } from '../../task/hooks.js';
import type { EngineNode, Spawned } from '../tree/node.js';
import type { LiveCall } from '../tree/types.js';
import type { StepLog } from './step-log.js';

/** What all the parts of a call share. A part that needs another part says so in an interface of its own. */
export interface CallContext extends LiveCall {
  readonly node: EngineNode;
  readonly spawned: Spawned;
  /** The caller's async context, in which all of the user's code for this call runs. */
  readonly caller: AsyncResource;
  readonly hookLimits: HookLimits;
  readonly log: StepLog;
  emit(body: EventBody): void;
  /** Takes the context and accounts of a continued task, unless the caller has given its own. */
  recall(task: TaskRow): void;
  /** Takes the settings and tools of the agent that the ledger says has the conversation. */
  followHandoffs(): Promise<void>;
}

/** The log that the call's rounds go to. A slash cannot follow a slash in an id, so a turn's log is no engine's. */
export function conversationOf({ node, request }: Pick<CallContext, 'node' | 'request'>): string {
  return request.history ? `${node.id}//${request.taskId}` : node.conversation;
}
