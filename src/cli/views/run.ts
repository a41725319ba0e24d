// One run from the ledger: its tree, what it waits for, its timeline and its cost.

import { groupBy } from '../../core/group.js';
import { isPause, standsForRun } from '../../core/result.js';
import { plural } from '../../core/text.js';
import { sumUsage, type Usage } from '../../core/usage.js';
import { isSubmitted } from '../../ledger/jobs.js';
import type { NodeView, RunView, TaskView, TimelineStep } from '../../ledger/views.js';
import type { Hint } from '../ledger.js';
import { batchIn } from '../rows/record.js';
import { followUpWords, recordIn } from '../run/record.js';
import { cost, count, dateOf, lastName, markOf, pathInRun, time, tokens } from '../terminal/format.js';
import { branches, fit, roomIn, table, widest } from '../terminal/layout.js';
import { paintFor } from '../terminal/paint.js';
import { oneLine } from '../terminal/text.js';
import { changeLines, type RunChanges } from './changes.js';
import { caveatsOf, reasonLines, sizeOf, statusOf } from './runs.js';
import { type OpenWait, waitLines } from './waits.js';

/** Without `--all`: about a screenful of each. */
const MAX_NODES = 50;
const MAX_STEPS = 40;
export const MAX_TASKS = 20;
const MAX_LISTED_WAITS = 50;

/** What the ledger's view of a run leaves out. */
export interface RunDetails {
  changed?: RunChanges;
  waits: OpenWait[];
  /** By task id. */
  prompts: Map<string, string>;
}

const paint = paintFor(process.stdout);
const width = roomIn(process.stdout);

export function runLines(run: RunView, hint: Hint, { all = false }, details: RunDetails): string[] {
  const { changed, waits, prompts } = details;
  const [approvals, others] = [true, false].map((wanted) =>
    waits.filter(({ kind }) => (kind === 'approval') === wanted),
  );
  const section = (title: string, lines: string[]) => (lines.length > 0 ? ['', paint('bold', title), ...lines] : []);
  return [
    ...heading(run),
    ...section('Failed and degraded', reasonLines(run, width)),
    ...section('Tasks', taskLines(run, prompts, all)),
    ...section('Tree', tree(run, waits, all)),
    ...section('Timeline', timeline(run, all)),
    ...section('Cost', costs(run)),
    ...section('Files', changed ? changeLines(changed, run.id, hint, { all, tasks: tasksOf(run).length }) : []),
    ...section('Waiting for approval', listOf(approvals, run.id, hint, all)),
    ...section('Waiting', listOf(others, run.id, hint, all)),
    '',
    ...nextCommands(run, hint),
  ];
}

function heading(run: RunView): string[] {
  const facts = [
    `started ${dateOf(run.createdAt)}`,
    run.model && oneLine(run.model),
    run.batch && sizeOf(run),
    paint('yellow', caveatsOf(run)),
  ];
  const task = recordIn(run)?.task ?? batchIn(run)?.flags.prompt;
  return [
    `${paint('bold', oneLine(run.id))}  ${[statusOf(run.status, paint), ...facts].filter(Boolean).join(' · ')}`,
    ...(task ? [fit(oneLine(task), width * 3)] : []),
  ];
}

/** The lead's tasks, oldest first. One that was rewound is kept under another id, and is no part of the history. */
export function tasksOf({ kind, nodes }: RunView): TaskView[] {
  return kind === 'engine' ? (nodes[0]?.tasks ?? []).filter(({ taskId }) => !taskId.startsWith('rewound-')) : [];
}

function taskLines(run: RunView, prompts: Map<string, string>, all: boolean): string[] {
  const every = tasksOf(run);
  const tasks = all ? every : every.slice(-MAX_TASKS);
  const rows = tasks.map(({ taskId, status, openedAt }) => {
    const isLeft = !run.live && !run.agent && (status === 'running' || status === 'suspended');
    return [oneLine(taskId), statusOf(isLeft ? 'interrupted' : status, paint), paint('dim', dateOf(openedAt))];
  });
  const room = Math.max(20, width - widest(table(rows)) - 2);
  const lines = table(
    tasks.map(({ taskId }, index) => [...(rows[index] ?? []), fit(oneLine(prompts.get(taskId) ?? ''), room)]),
  );
  const earlier = every.length - tasks.length;
  return [...(earlier > 0 ? [paint('dim', `… ${plural(earlier, 'earlier task')} (--all shows them)`)] : []), ...lines];
}

const WAITING = { approval: 'waiting for approval', answer: 'waiting for an answer', sleep: 'sleeping' };

function noteOn(
  { waitingFor, tasks, cancelling }: NodeView,
  steps: TimelineStep[] = [],
  [wait]: OpenWait[] = [],
): string {
  const task = tasks.at(-1);
  const restarts = steps.reduce((most, { attempt }) => Math.max(most, attempt - 1), 0);
  const notes = [
    cancelling && 'its process has not yet heard',
    wait ? WAITING[wait.kind] : waitingFor && `waiting for ${waitingFor}`,
    restarts > 0 && plural(restarts, 'restart'),
    task?.degraded && `degraded: ${task.degraded}`,
    task?.status !== 'suspended' && task?.reason,
  ];
  return oneLine(notes.filter(Boolean).join('; '));
}

function tree({ nodes, steps, status: runStatus }: RunView, waits: OpenWait[], all: boolean): string[] {
  const waitsOf = groupBy(waits, (wait) => wait.engineId);
  const children = groupBy(nodes, (node) => node.parentId);
  const stepsOf = groupBy(steps, (step) => step.nodeId);
  const walk = nodes[0] ? [...branches(nodes[0], (node) => children.get(node.id) ?? [])] : [];
  // Of a large tree, what did not complete matters most.
  const open = walk.filter(([node]) => node.status !== 'completed' || node.parentId === null);
  const kept = new Set(all ? walk : [...new Set([...open, ...walk])].slice(0, MAX_NODES));
  const rows = walk
    .filter((entry) => kept.has(entry))
    .map(([node, lead]) => {
      const status = standsForRun(node) ? runStatus : node.status;
      const { mark, colour } = markOf(status);
      const name = `${paint('dim', lead)}${paint(colour, mark)} ${lastName(node.id)}`;
      const note = standsForRun(node)
        ? paint('dim', 'no task of its own')
        : paint('yellow', noteOn(node, stepsOf.get(node.id), waitsOf.get(node.id)));
      return [name, paint(colour, status), `${tokens(node.spent)} tok`, cost(node.spent), note];
    });
  const rest = walk.length - kept.size;
  return [...table(rows, [2, 3]), ...(rest > 0 ? [paint('dim', `… ${rest} more (--all shows them)`)] : [])];
}

function endOf(step: TimelineStep, live: boolean): string {
  if (step.rewound) return paint('dim', 'rewound');
  if (step.status === 'begun') return live ? paint('cyan', 'running') : paint('yellow', 'open');
  const failure = step.failure ?? (step.status === 'done' ? undefined : step.status);
  if (failure) return paint('red', `✗ ${fit(oneLine(failure), 20)}`);
  return step.degraded ? paint('yellow', `! ${fit(oneLine(step.degraded), 20)}`) : paint('green', '✓');
}

function timeline({ steps: every, live, createdAt, updatedAt }: RunView, all: boolean): string[] {
  const sorted = every.filter(({ kind, label }) => kind !== 'input' || label !== 'prompt');
  sorted.sort((a, b) => a.beganAt - b.beganAt);
  const steps = all ? sorted : sorted.slice(-MAX_STEPS);
  const endAt = (step: TimelineStep) => step.endedAt ?? (live ? Date.now() : updatedAt);
  const lines = table(
    steps.map((step) => [
      paint('dim', `+${time(step.beganAt - createdAt)}`),
      fit(pathInRun(step.nodeId), 28),
      fit(oneLine(['summary', 'input', 'handoff'].includes(step.kind) ? `${step.kind} ${step.label}` : step.label), 24),
      time(endAt(step) - step.beganAt),
      endOf(step, live),
    ]),
    [0, 3],
  );

  const used = widest(lines) + 2;
  const room = Math.min(width - used, 48);
  const from = steps[0]?.beganAt ?? 0;
  const span = steps.reduce((most, step) => Math.max(most, endAt(step) - from), 1);
  const columnOf = (at: number) => Math.min(room - 1, Math.floor(((at - from) / span) * room));
  const barred = steps.map((step, index) => {
    const line = lines[index] ?? '';
    if (room < 8) return line;
    const start = columnOf(step.beganAt);
    const bar = '━'.repeat(Math.max(0, columnOf(endAt(step)) - start) + 1);
    return line + ' '.repeat(used - widest([line]) + start) + paint(step.kind === 'model' ? 'cyan' : 'dim', bar);
  });
  const earlier = sorted.length - steps.length;
  return [...(earlier > 0 ? [paint('dim', `… ${plural(earlier, 'earlier step')} (--all shows them)`)] : []), ...barred];
}

function costs({ steps, usage, budget }: RunView): string[] {
  const row = (name: string, calls: number, spent: Usage) => [
    name,
    plural(calls, 'call'),
    `${count(spent.inputTokens)} in`,
    usage.cachedInputTokens > 0 ? `${count(spent.cachedInputTokens)} cached` : '',
    `${count(spent.outputTokens)} out`,
    cost(spent),
  ];
  const metered = steps.filter((step) => step.usage);
  const models = [...groupBy(metered, (step) => step.label)].map(([model, calls]) =>
    row(fit(oneLine(model ?? ''), 40), calls.length, sumUsage(calls.map((call) => call.usage))),
  );
  const limits = [
    budget?.usd !== undefined && `$${budget.usd}${budget.isDefault ? ' for priced models, by default' : ''}`,
    budget?.tokens !== undefined && `${count(budget.tokens)} tokens`,
  ];
  return [
    ...table(models.length === 1 ? models : [...models, row('total', metered.length, usage)], [1, 2, 3, 4, 5]),
    ...(limits.some(Boolean) ? [`budget: ${limits.filter(Boolean).join(' and ')}`] : []),
  ];
}

function listOf(waits: OpenWait[] = [], runId: string, hint: Hint, all: boolean): string[] {
  const shown = all ? waits : waits.slice(0, MAX_LISTED_WAITS);
  const rest = waits.length - shown.length;
  const lines = shown.flatMap((wait) => waitLines(wait, hint, paint));
  return rest > 0 ? [...lines, paint('dim', `… ${rest} more: ${hint('waits', runId)}`)] : lines;
}

function nextCommands(run: RunView, hint: Hint): string[] {
  const resumable =
    (recordIn(run) || batchIn(run) || isSubmitted(run)) &&
    !run.live &&
    (run.status === 'interrupted' || isPause(run.status));
  const followUp = run.agent || !run.live ? followUpWords(run) : undefined;
  const worked = run.nodes.filter(({ parentId, tasks }) => parentId !== null && tasks.length > 0);
  const child = (worked.find(({ kind }) => kind === 'engine') ?? worked[0])?.id;
  return [
    ...(run.batch ? [paint('dim', `To read the results: ${hint('results', run.id)}`)] : []),
    paint('dim', `To read a conversation: ${child ? hint('show', child) : hint('show', run.id, '--conversation')}`),
    ...(followUp && !resumable ? [paint('dim', `To follow up: ${hint(...followUp)}`)] : []),
    ...(resumable ? [`To go on: ${hint('resume', run.id)}`] : []),
  ];
}
