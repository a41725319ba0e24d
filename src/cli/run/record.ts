// What the ledger keeps of a command line, so that `rookery resume` can make the same call again.

import { resolve } from 'node:path';
import { isRecord, refuse } from '../../core/check.js';
import type { SandboxLevel } from '../../core/code.js';
import { RookeryError } from '../../core/errors.js';
import type { ModelOptions } from '../../core/model.js';
import { headOf } from '../../core/text.js';
import type { Ledger, NodeSpec } from '../../ledger/protocol.js';

/** A run has one task, always under this id, so running it again continues it. */
export const TASK_ID = 'main';

/** The root's row is written again with every step, so it holds only so much of the task. The first step holds it all. */
const MAX_TASK_LENGTH = 2_000;

/** The flags that shape the engines. None holds a key. */
export interface EngineFlags {
  model?: string;
  baseUrl?: string;
  api?: ModelOptions['api'];
  config?: string;
  mcp?: string;
  workspace?: string;
  edits?: 'ask' | 'allow' | 'off';
  shell?: 'ask' | 'allow' | 'off';
  delegate?: boolean;
  snapshots?: boolean;
  isolate?: boolean;
  mode?: 'tools' | 'code';
  sandbox?: SandboxLevel;
  verify?: string;
  maxRounds?: number;
  budget?: number | 'none';
  budgetTokens?: number;
}

export type Server = { origin: string; path: string };

export type RunRecord = {
  startedBy: 'rookery run';
  task: string;
  clipped?: true;
  cwd: string;
  flags: EngineFlags;
  servers?: Record<string, Server>;
};

export interface KnownRun {
  record: RunRecord;
  task?: string;
  completed: boolean;
}

export function recordOf(task: string, given: EngineFlags): RunRecord {
  const flags = { ...given };
  // Commander fills this in, and only what was typed may replace a recorded flag.
  if (flags.delegate) delete flags.delegate;
  for (const name of ['config', 'mcp', 'workspace'] as const) {
    const path = flags[name];
    if (path?.trim() === '') refuse(`--${name} is empty.`);
    if (path !== undefined) flags[name] = resolve(path);
  }
  const start = headOf(task, MAX_TASK_LENGTH);
  return { startedBy: 'rookery run', task: start, ...(start !== task && { clipped: true }), cwd: process.cwd(), flags };
}

export function recordIn({ meta }: Pick<NodeSpec, 'meta'>): RunRecord | undefined {
  return isRecord(meta) && meta.startedBy === 'rookery run' ? (meta as unknown as RunRecord) : undefined;
}

/** Nothing for an unknown run. Refuses one that a program started, whose gate and guardrails only that program has. */
export async function recall(ledger: Ledger, id: string): Promise<KnownRun | undefined> {
  const node = await ledger.call('node', { id });
  if (!node) return undefined;
  if (node.kind === 'group' && isRecord(node.meta) && node.meta.startedBy === 'rookery map')
    refuse(`${id} is a batch: resume it, or choose another --id.`);
  const record = recordIn(node);
  const last = await ledger.call('lastTask', { nodeId: id });
  if (!record || (last && last.taskId !== TASK_ID)) {
    throw new RookeryError(
      'not_resumable',
      `${id} was started by a program, which alone has its tools, gate and guardrails: rerun that program to continue it.`,
    );
  }
  const completed = last?.status === 'completed';
  if (!record.clipped) return { record, completed, task: record.task };
  const { steps } = await ledger.call('steps', { nodeId: id, taskId: TASK_ID });
  return { record, completed, task: steps[0]?.message?.content };
}
