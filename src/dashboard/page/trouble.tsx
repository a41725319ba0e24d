// The tasks behind a run's "failed" or "degraded", each with the step to read and its whole reason.
import { groupBy } from '../../core/group.js';
import { ROWS } from '../../ledger/members.js';
import { NOT_FAILURES } from '../../ledger/rows.js';
import type { TaskView, TimelineStep } from '../../ledger/views.js';
import { reasonOf } from './explain.js';
import { words } from './format.js';
import { Reason, Turns } from './parts.js';
import { moveTo, type Route } from './route.js';
import type { Run } from './run.js';
import { Name, Path } from './text.js';

export interface Trouble {
  nodeId: string;
  taskId?: string;
  step?: number;
  status: string;
  reason: string;
  at: number;
}

type Finding = Pick<Trouble, 'step' | 'status' | 'reason'> | undefined;

function failureIn(task: TaskView, steps: TimelineStep[]): Finding {
  if (NOT_FAILURES.includes(task.status)) return undefined;
  // A task that reached a limit has no step to blame but its last.
  const failed = task.status === 'failed' ? steps.findLast(({ status }) => status !== 'done') : undefined;
  const recovered =
    failed && steps.some(({ n, kind, status }) => n > failed.n && kind === 'model' && status === 'done');
  const step = (recovered ? undefined : failed) ?? steps.at(-1);
  return { step: step?.n, status: words(task.status), reason: reasonOf(task) ?? words(task.status) };
}

function flawIn(task: TaskView, steps: TimelineStep[]): Finding {
  const flawed = steps.filter(({ degraded, rewound }) => degraded && !rewound);
  const step = flawed.find(({ degraded }) => degraded === task.degraded) ?? flawed[0];
  const reason = step?.degraded ?? task.degraded;
  return reason === undefined ? undefined : { step: (step ?? steps.at(-1))?.n, status: 'degraded', reason };
}

/** Oldest first, so that a cause comes before the failures that it led to. */
export function troublesOf(run: Run, outcome: string): Trouble[] {
  const isRows = run.purpose === ROWS;
  const found: Trouble[] = [];
  for (const { id: nodeId, tasks } of run.nodes.values()) {
    const byTask = groupBy(run.steps.get(nodeId) ?? [], ({ taskId }) => taskId);
    // A row is judged by its latest try alone.
    for (const task of isRows ? tasks.slice(-1) : tasks) {
      const finding = (outcome === 'degraded' ? flawIn : failureIn)(task, byTask.get(task.taskId) ?? []);
      if (finding)
        found.push({ ...finding, nodeId, taskId: tasks.length > 1 ? task.taskId : undefined, at: task.updatedAt });
    }
  }
  const nodes = new Set(found.map(({ nodeId }) => nodeId));
  // A job may end before it has a task.
  for (const { outcome: kind, example: nodeId, reason } of run.batch?.reasons ?? [])
    if (kind === outcome && !nodes.has(nodeId)) found.push({ nodeId, status: kind, reason, at: run.updatedAt });
  // A row's steps are its engine's.
  const parents = new Set(isRows ? found.map(({ nodeId }) => run.nodes.get(nodeId)?.parentId) : []);
  return found.filter(({ nodeId }) => !parents.has(nodeId)).sort((a, b) => a.at - b.at);
}

export function indexIn(troubles: Trouble[], { nth }: Route): number {
  return Math.min(troubles.length, nth === 'last' ? Infinity : Math.max(1, Math.floor(Number(nth)) || 1)) - 1;
}

export function TroubleCard({ route, troubles, place }: { route: Route; troubles: Trouble[]; place: Route }) {
  const index = indexIn(troubles, route);
  const trouble = troubles[index];
  return (
    <section class={`notice ${route.trouble === 'degraded' ? 'warning' : 'failure'}`} aria-label="Trouble">
      <header>
        {trouble ? (
          <h2 class="grow">
            <b>
              <Path id={trouble.nodeId} />
            </b>
            {trouble.taskId && (
              <>
                , task <Name text={trouble.taskId} />
              </>
            )}
            : {trouble.status}
          </h2>
        ) : (
          <h2 class="grow">No task of this run {route.trouble === 'degraded' ? 'is degraded' : 'has failed'}.</h2>
        )}
        <Turns
          what="trouble"
          index={index}
          size={troubles.length}
          onTurn={(to) => moveTo({ ...route, nth: String(to + 1) })}
        />
        <button type="button" class="link" onClick={() => moveTo(place)}>
          Close
        </button>
      </header>
      {trouble && <Reason key={index} text={trouble.reason} whole />}
    </section>
  );
}
