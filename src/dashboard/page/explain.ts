// Why a node is not simply working or done, and what would set it going.
import type { ErrorInfo } from '../../core/errors.js';
import { isPause } from '../../core/result.js';
import { isSubmitted } from '../../ledger/jobs.js';
import type { TaskView } from '../../ledger/views.js';
import type { Run, RunNode } from './run.js';

/** Only the program that started a run has its tools and its gate, so the command line cannot continue every run. */
export function howToResume(run: Run, lacksCredit = false): string {
  if (run.agent && lacksCredit) return 'It tries again at its next post.';
  if (run.agent) return `It goes on by itself in any process that serves ${run.agent}.`;
  if (isSubmitted(run) && !lacksCredit) return 'It goes on by itself on any worker that has its agent.';
  if (['rookery run', 'rookery map', 'rookery submit'].includes(Object(run.meta).startedBy))
    return `It goes on with rookery resume ${run.id}`;
  return run.live && run.kind === 'engine'
    ? 'It goes on when its program calls resume().'
    : 'It goes on when its program is run again.';
}

/** The message, and those of its causes that it does not quote. */
export function withCauses(text: string, error: ErrorInfo | undefined): string {
  if (!error) return text;
  return withCauses(text.includes(error.message) ? text : `${text}\nCaused by: ${error.message}`, error.cause);
}

export function reasonOf({ reason, error, degraded }: TaskView): string | undefined {
  const text = reason ?? error?.message;
  return text === undefined ? degraded && `Degraded: ${degraded}` : withCauses(text, error);
}

const WAITS: Partial<Record<NonNullable<RunNode['waitingFor']>, string>> = {
  limiter: 'A rate limit is holding its next request back.',
  backoff: 'Its last request failed, and it is waiting to try again.',
  restart: 'It or a sibling has failed, and its supervisor will restart it after a pause.',
  budget: 'Other requests in flight hold what is left of a budget.',
};

/** `reason` is the ledger's, and `note` the page's. */
export function explain(node: RunNode, run: Run): { reason?: string; note?: string } {
  const { kind, status, waitingFor, overBudget } = node;
  const task = node.tasks.at(-1);
  if (node.cancelling)
    return {
      note: 'It is cancelled, but its process has not yet heard. No new step can begin, and one that is running may still take effect.',
    };
  if (status === 'interrupted') return { note: `No process is running this. ${howToResume(run)}` };
  if (kind === 'engine' && !task && status !== 'idle')
    return { note: 'It has had no task of its own, so this is the status of its run.' };
  if (status === 'running') return { note: waitingFor && WAITS[waitingFor] };
  if (status === 'suspended' && !run.live) return {};
  const reason = task && reasonOf(task);
  if (overBudget === 'ended')
    return { reason, note: 'That was its own budget, so it has reported to its parent and ended.' };
  if (!isPause(status)) return { reason };
  if (overBudget) return { reason, note: howToResume(run) };
  const lacksCredit = status === 'credit_exhausted';
  return { reason, note: `It needs more ${lacksCredit ? 'credit' : 'budget'} first. ${howToResume(run, lacksCredit)}` };
}
