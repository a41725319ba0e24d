// What the ledger keeps of a command line, so that `rookery resume` can make the same call again.

import { resolve } from 'node:path';
import { isRecord, refuse } from '../../core/check.js';
import type { SandboxLevel } from '../../core/code.js';
import { RookeryError } from '../../core/errors.js';
import type { ModelOptions } from '../../core/model.js';
import { headOf } from '../../core/text.js';
import type { Ledger, NodeSpec, TaskStatus } from '../../ledger/protocol.js';
import type { NodeView, RunView } from '../../ledger/views.js';

/** A run's first task is always under this id, so running it again continues it. */
export const FIRST_TASK = 'main';

/** The tasks after it are `turn-2`, `turn-3` and so on. */
const LATER_TASK = /^turn-(\d+)$/;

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
  /** `rookery chat` began it. */
  chat?: true;
  /** The first task. */
  task: string;
  clipped?: true;
  cwd: string;
  flags: EngineFlags;
  servers?: Record<string, Server>;
};

export interface KnownRun {
  record: RunRecord;
  /** The latest task, if it has had one. */
  last?: { taskId: string; status: TaskStatus };
  /** That task's prompt, unless the run ended before it was recorded. */
  task?: string;
}

export function taskAfter(taskId: string | undefined): string {
  return taskId === undefined ? FIRST_TASK : `turn-${Number(LATER_TASK.exec(taskId)?.[1] ?? 1) + 1}`;
}

export function withTask({ clipped: _, ...record }: RunRecord, task: string): RunRecord {
  const start = headOf(task, MAX_TASK_LENGTH);
  return { ...record, task: start, ...(start !== task && { clipped: true }) };
}

export function recordOf(task: string, given: EngineFlags): RunRecord {
  const flags = { ...given };
  // Commander fills these in, and only what was typed may replace a recorded flag.
  if (flags.delegate) delete flags.delegate;
  if (flags.snapshots) delete flags.snapshots;
  for (const name of ['config', 'mcp', 'workspace'] as const) {
    const path = flags[name];
    if (path?.trim() === '') refuse(`--${name} is empty.`);
    if (path !== undefined) flags[name] = resolve(path);
  }
  return withTask({ startedBy: 'rookery run', task, cwd: process.cwd(), flags }, task);
}

export function recordIn({ meta }: Pick<NodeSpec, 'meta'>): RunRecord | undefined {
  return isRecord(meta) && meta.startedBy === 'rookery run' ? (meta as unknown as RunRecord) : undefined;
}

/**
 * Returns undefined for an unknown run. Refuses one that a program started, whose gate and guardrails only that program
 * has.
 */
export async function recall(ledger: Ledger, id: string): Promise<KnownRun | undefined> {
  const node = await ledger.call('node', { id });
  if (!node) return undefined;
  if (node.kind === 'group' && isRecord(node.meta) && node.meta.startedBy === 'rookery map')
    refuse(`${id} is a batch: resume it, or choose another --id.`);
  if (node.agent) refuse(`${id} is a conversation of the agent ${node.agent}: talk to it with \`rookery chat\`.`);
  const record = recordIn(node);
  const last = await ledger.call('lastTask', { nodeId: id });
  if (!record || (last && last.taskId !== FIRST_TASK && !LATER_TASK.test(last.taskId))) {
    throw new RookeryError(
      'not_resumable',
      `${id} was started by a program, which alone has its tools, gate and guardrails: rerun that program to continue it.`,
    );
  }
  return { record, last, task: await promptOf(ledger, id, record, last?.taskId ?? FIRST_TASK) };
}

export async function promptOf(ledger: Ledger, id: string, record: RunRecord, taskId: string) {
  if (taskId === FIRST_TASK && !record.clipped) return record.task || undefined;
  const { steps } = await ledger.call('steps', { nodeId: id, taskId });
  return steps.find(({ kind, label }) => kind === 'input' && label === 'prompt')?.message?.content;
}

/** The lead, and the engines that were started for one of its tasks. */
export function nodesFor({ nodes }: RunView, taskId: string): NodeView[] {
  const kept = new Set<string | null>();
  return nodes.filter(({ id, parentId, originTask = taskId }) => {
    const isKept = parentId === null || (kept.has(parentId) && (parentId.includes('/') || originTask === taskId));
    if (isKept) kept.add(id);
    return isKept;
  });
}

/** The command that gives a run its next task. Returns undefined for a run that only its own program can continue. */
export function followUpWords(run: Pick<NodeSpec, 'id' | 'meta' | 'agent'>): string[] | undefined {
  const record = recordIn(run);
  if (run.agent || record?.chat) return ['chat', run.id];
  return record && ['run', '--continue', run.id, 'FOLLOW-UP'];
}
