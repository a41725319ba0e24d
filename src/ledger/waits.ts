// What the ledger knows of waits. An approval is a wait whose answer is a decision.
import type { Json } from '../core/messages.js';
import type { Wait, WaitTerms } from '../core/waits.js';

export interface WaitSpec extends WaitTerms {
  id: string;
  /** The same each time the task comes to this wait, whereas the id is random. */
  slot: string;
  nodeId: string;
  taskId: string;
  callId?: string;
  name: string;
  args: Json;
  /** Whether an approval's `args` are the very ones that will run, or only show them. */
  exact?: boolean;
}

export interface ApprovalDecision {
  approved: boolean;
  reason?: string;
  /** What the call is to run with, in place of the model's arguments. */
  args?: Json;
  /** The person at `rookery run`'s prompt allowed this tool for the rest of the run. */
  always?: true;
}

/** How a wait ended. One that was withdrawn counts as denied. */
export type Resolution = ApprovalDecision | { value: Json } | { expired: true };

export interface StoredWait extends WaitSpec {
  resolution?: Resolution;
}

interface WaitQuery {
  /** A run, an engine or an item, with all below it. Left out, the whole ledger. */
  id?: string;
  limit?: number;
  offset?: number;
}

export interface WaitOperations {
  /**
   * Opens the wait unless its slot has one, and returns its current state, which is expired if its time has passed. An
   * answer that came before a wait with a schema had opened is returned as `unchecked`, with nothing written, until
   * `fits` judges it.
   */
  openWait(wait: WaitSpec & { fits?: boolean }): StoredWait & { unchecked?: { value: Json } };
  /** Also finds an answer whose wait never opened. */
  findWait(args: { slot: string } | { id: string }): StoredWait | undefined;
  /** Those that are open, oldest first. */
  waits(query: WaitQuery): Wait[];
  /**
   * Returns undefined unless the node is parked. `dueAt` is the earliest time at which a wait at or below it ends by
   * itself.
   */
  parked(args: { id: string }): { dueAt?: number } | undefined;
  /** Withdraws the waits of a task and the children started for it, or the one in `slot`, and ends those calls for good. */
  withdraw(args: { nodeId: string; taskId: string; reason: string; slot?: string }): Wait[];
  /**
   * The first decision wins, and is returned with `fresh` telling whether it was this one. Throws `not_found` for an
   * unknown id. With `declines`, it is a tool's wait for an answer that is denied.
   */
  decide(args: { id: string; declines?: true } & ApprovalDecision): ApprovalDecision & { fresh: boolean };
  /**
   * The first answer wins, and is returned. If the wait has a schema and the answer is not `checked`, it returns the
   * schema and stays open.
   */
  answer(args: { id: string; value: Json; checked?: boolean }): { value: Json } | Required<Pick<WaitTerms, 'schema'>>;
}

export function publicWait({ id, kind, nodeId, callId, name, args, data, schema, dueAt }: WaitSpec): Wait {
  const optional = {
    ...(callId && { callId }),
    ...(data !== undefined && { data }),
    ...(schema && kind === 'answer' && { schema }),
    ...(dueAt && { dueAt }),
  };
  return { id, kind, engineId: nodeId, name, args, ...optional };
}
