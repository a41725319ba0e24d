// What the ledger keeps of a `rookery map` command, so that the batch can go on and its results can be written.
import { isRecord } from '../../core/check.js';
import type { NodeSpec } from '../../ledger/protocol.js';
import type { EngineFlags, RunRecord } from '../run/record.js';

/** The flags that hold until they are given anew. Paths are absolute. */
export interface BatchFlags
  extends Pick<EngineFlags, 'model' | 'baseUrl' | 'api' | 'config' | 'maxRounds' | 'budget' | 'budgetTokens'> {
  input?: string;
  prompt?: string;
  /** The schema itself, since its file may change. */
  schema?: Record<string, unknown>;
  key?: string;
  out?: string;
  concurrency?: number;
}

export interface BatchRecord extends Pick<RunRecord, 'cwd' | 'servers'> {
  startedBy: 'rookery map';
  flags: BatchFlags & { input: string };
  total: number;
  /** The input's columns, and those of the schema. */
  columns: string[];
  fields: string[];
}

export function batchIn(run: Pick<NodeSpec, 'meta'> | undefined): BatchRecord | undefined {
  return isRecord(run?.meta) && run.meta.startedBy === 'rookery map' ? (run.meta as unknown as BatchRecord) : undefined;
}
