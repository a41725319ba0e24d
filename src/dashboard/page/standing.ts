// How a run or a node stands, as a word and a colour.
import type { NodeView, RunStatus } from '../../ledger/views.js';
import { words } from './format.js';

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

export function nodeStanding(node: NodeView): Standing {
  const { waitingFor, status, tasks, kind } = node;
  if (waitingFor) {
    const tone = waitingFor === 'model' || waitingFor === 'tool' ? waitingFor : 'warn';
    const what = kind === 'item' && waitingFor === 'tool' ? 'step' : waitingFor;
    return { label: `awaits ${what}`, tone, busy: isWorking(node) };
  }
  if (status === 'completed' && tasks.some((task) => task.degraded)) return { label: 'degraded', tone: 'warn' };
  return kind === 'group' ? { label: 'items', tone: 'quiet' } : statusStanding(status);
}
