// How a run or a node stands, as a word and a colour.
import type { WaitView } from '../../ledger/overview.js';
import type { NodeView, RunStatus, TimelineStep } from '../../ledger/views.js';
import { words } from './format.js';
import type { Run, RunNode } from './run.js';

export type Tone = 'model' | 'tool' | 'good' | 'warn' | 'bad' | 'quiet';

export interface Standing {
  label: string;
  tone: Tone;
  busy?: boolean;
}

export const STATUS_TONES: Record<RunStatus, Tone> = {
  running: 'model',
  completed: 'good',
  failed: 'bad',
  interrupted: 'warn',
  suspended: 'warn',
  budget_exceeded: 'warn',
  credit_exhausted: 'warn',
  cancelled: 'quiet',
  queued: 'quiet',
  idle: 'quiet',
  max_rounds: 'bad',
  max_steps: 'bad',
  context_limit: 'bad',
  wall_clock: 'bad',
  stop_condition: 'bad',
  step_timeout: 'bad',
  stalled: 'bad',
  guardrail_blocked: 'bad',
};

export function statusStanding(status: RunStatus): Standing {
  return { label: words(status), tone: STATUS_TONES[status], busy: status === 'running' };
}

export function isWorking({ state }: NodeView): boolean {
  return state === 'reasoning' || state === 'acting';
}

export const WAITING: Record<WaitView['kind'], Standing> = {
  approval: { label: 'awaits approval', tone: 'warn' },
  answer: { label: 'awaits answer', tone: 'warn' },
  sleep: { label: 'sleeping', tone: 'quiet' },
};

const CANCELLING: Standing = { label: 'cancelling', tone: 'warn', busy: true };

export function runStanding({ id, status, nodes, waits: [wait] }: Run): Standing {
  const root = nodes.get(id);
  if (root?.cancelling) return CANCELLING;
  if (root?.overBudget && status === root.status) return nodeStanding(root);
  return status === 'suspended' && wait ? WAITING[wait.kind] : statusStanding(status);
}

export function nodeStanding(node: RunNode): Standing {
  const { waitingFor, status, tasks, kind, wait, overBudget } = node;
  if (node.cancelling) return CANCELLING;
  if (overBudget) return { label: overBudget === 'ended' ? 'spent its budget' : 'budget raised', tone: 'warn' };
  // An item may call a model while another of its branches waits.
  if (wait && waitingFor !== 'model') return { ...WAITING[wait.kind], busy: isWorking(node) };
  if (waitingFor) {
    const tone = waitingFor === 'model' || waitingFor === 'tool' ? waitingFor : 'warn';
    const what = kind === 'item' && waitingFor === 'tool' ? 'step' : waitingFor;
    return { label: `awaits ${what}`, tone, busy: isWorking(node) };
  }
  if (status === 'completed' && tasks.at(-1)?.degraded) return { label: 'degraded', tone: 'warn' };
  return kind === 'group' ? { label: 'items', tone: 'quiet' } : statusStanding(status);
}

/** With the one that it is waiting for. An item's attempts are those of single steps. */
export function restartsOf({ kind, waitingFor }: NodeView, steps: TimelineStep[]): number {
  if (kind !== 'engine') return 0;
  let restarts = waitingFor === 'restart' ? 1 : 0;
  for (const [index, { taskId, attempt }] of steps.entries()) {
    const before = steps[index - 1];
    if (before?.taskId === taskId) restarts += Math.max(0, attempt - before.attempt);
  }
  return restarts;
}
