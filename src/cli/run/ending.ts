// What is said once a run has ended: the answer on stdout, and on stderr how it went and how to go on.

import { isPause, type Result, SUSPENDED } from '../../core/result.js';
import { plural } from '../../core/text.js';
import type { Budget, Usage } from '../../core/usage.js';
import type { RunView } from '../../ledger/views.js';
import { isPartial } from '../exit.js';
import type { Hint } from '../ledger.js';
import { cost, markOf, time, tokens } from '../terminal/format.js';
import type { Paint } from '../terminal/paint.js';
import { oneLine, safe } from '../terminal/text.js';
import { followUpWords, nodesFor } from './record.js';

export interface Ended {
  result: Result;
  taskId: string;
  /** How many of the run's degraded tasks belong to its earlier tasks. */
  degradedBefore: number;
  /** Absent if the ledger could not be read. */
  run: RunView | undefined;
  elapsedMs: number;
}

/** The last reply, unless the run was stopped short of one that is worth reading alone. */
export function answerOf(result: Result): string {
  const { status, text } = result;
  if (isPartial(result) || isPause(status) || status === 'cancelled' || status === 'failed' || text === '') return '';
  return safe(text).replace(/\n?$/, '\n');
}

export function endingLines(ended: Ended, id: string, hint: Hint | undefined, paint: Paint) {
  const { result, run, taskId, elapsedMs } = ended;
  const suspended = result.reason === SUSPENDED.reason;
  const why = result.reason && !suspended ? [`rookery: ${oneLine(result.reason)}`] : [];
  // The model was never reached, and the reason says what to do about it.
  if (result.status === 'failed' && result.rounds === 0) return why;

  const status = suspended ? 'suspended' : result.status;
  const { mark, colour } = markOf(status);
  const facts = [
    oneLine(id),
    plural(run ? nodesFor(run, taskId).length : 1, 'engine'),
    `${tokens(result.usage)} tokens`,
  ];
  facts.push(cost(result.usage), time(elapsedMs));
  const tasks = run?.nodes[0]?.tasks.length ?? 1;
  if (run && tasks > 1) facts.push(`${cost(run.usage)} over ${tasks} tasks`);
  const next = hint && wayOn(status, run);
  const followUp = status === 'completed' && run && followUpWords(run);
  return [
    ...(isPartial(result) && result.text ? safe(result.text).split('\n') : []),
    `${paint(colour, `${mark} ${status}`)} ${paint('dim', `· ${facts.join(' · ')}`)}`,
    ...(status === 'completed' ? doubts(ended).map((doubt) => paint('yellow', doubt)) : []),
    ...why,
    ...(hint && followUp ? [`To follow up: ${hint(...followUp)}`] : []),
    ...(next ? [`${next.lead}: ${hint(next.command, id, ...next.flags)}`] : []),
  ];
}

/** A lead can complete with a poor reply, or over children that did not. */
function doubts({ result: { outcome }, run, taskId, degradedBefore }: Ended): string[] {
  const failed = (run ? nodesFor(run, taskId) : []).filter(({ status }) => markOf(status).colour === 'red').length;
  const degraded = (run?.degradedCount ?? 0) - degradedBefore;
  return [
    outcome.reason ? `The answer is degraded: ${oneLine(outcome.reason)}.` : '',
    !outcome.reason && degraded > 0 ? `${plural(degraded, 'task')} had a degraded step.` : '',
    failed > 0 ? `${plural(failed, 'engine')} did not complete.` : '',
  ].filter(Boolean);
}

export function wayOn(status: string, run: Pick<RunView, 'budget' | 'usage'> | undefined) {
  const resume = (lead: string, ...flags: string[]) => ({ lead, command: 'resume', flags });
  if (status === 'budget_exceeded' && run?.budget?.isDefault)
    return resume('To go on, raise the default budget, or lift it with --budget none', '--budget', 'N');
  if (status === 'budget_exceeded') return resume('To go on, raise the budget', ...largerBudget(run));
  if (status === 'max_rounds') return resume('To go on, raise the limit', '--max-rounds', 'N');
  if (['suspended', 'credit_exhausted', 'failed', 'step_timeout'].includes(status)) return resume('To go on');
  return { lead: 'To see the whole run', command: 'show', flags: [] };
}

function largerBudget(run: { budget?: Budget; usage: Usage } | undefined): string[] {
  const { usd, tokens } = run?.budget ?? {};
  if (tokens === undefined) return ['--budget', 'N'];
  return [...(usd === undefined ? [] : ['--budget', 'N']), '--budget-tokens', 'N'];
}
