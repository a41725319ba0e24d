// One run as the page holds it, kept up to date by asking only for what has changed.

import { useRef, useState } from 'preact/hooks';
import { groupBy } from '../../core/group.js';
import { standsForRun } from '../../core/result.js';
import type { WaitView } from '../../ledger/overview.js';
import type { NodeView, RunView, TimelineStep } from '../../ledger/views.js';
import type { RunAnswer } from '../protocol.js';
import { ask } from './api.js';
import { usePoll } from './hooks.js';

export interface RunNode extends NodeView {
  /** Its first open wait, with those for a person first. */
  wait?: WaitView;
}

export interface Run extends Omit<RunAnswer, 'nodes' | 'steps' | 'next'> {
  /** Parents first. A node or a list of steps that has not changed stays the same object. */
  nodes: ReadonlyMap<string, RunNode>;
  /** By node, in the order of their numbers. */
  steps: ReadonlyMap<string, TimelineStep[]>;
  /** When the latest step began or ended. */
  lastAt: number;
  /** More steps are on their way. */
  loading: boolean;
}

const POLL_MS = 500;

/** Small enough that reading one page does not hold up a key press. */
const PAGE_STEPS = 5_000;

export const NO_STEPS: TimelineStep[] = [];

function withSteps(run: Run, page: Pick<RunView, 'steps' | 'next'>): Run {
  const steps = new Map(run.steps);
  for (const [nodeId, changed] of groupBy(page.steps, (step) => step.nodeId)) {
    const byNumber = new Map([...(steps.get(nodeId) ?? []), ...changed].map((step) => [step.n, step]));
    steps.set(
      nodeId,
      [...byNumber.values()].sort((a, b) => a.n - b.n),
    );
  }
  const lastAt = page.steps.reduce((last, step) => Math.max(last, step.endedAt ?? step.beganAt), run.lastAt);
  return { ...run, steps, lastAt, loading: page.next !== undefined };
}

function withView(earlier: Run | undefined, view: RunAnswer): Run {
  // A run that was pruned and started again under the same id has nothing in common with the old one.
  const known = earlier?.createdAt === view.createdAt ? earlier : undefined;
  const nodes = new Map(known?.nodes);
  const waits = groupBy(view.waits, ({ nodeId }) => nodeId);
  for (const node of view.nodes) {
    nodes.set(node.id, {
      ...node,
      status: standsForRun(node) ? view.status : node.status,
      wait: waits.get(node.id)?.[0],
    });
  }
  const steps = known?.steps ?? new Map();
  return withSteps({ ...view, nodes, steps, lastAt: known?.lastAt ?? view.createdAt, loading: false }, view);
}

export function useRun(runId: string) {
  const [run, setRun] = useState<Run>();
  /** Moves on only once all of a version's pages are in, so that a failure half way loses no step. */
  const version = useRef<string | undefined>(undefined);

  const error = usePoll(async () => {
    const query = { runId, since: version.current, limit: PAGE_STEPS };
    const view = await ask('run', query);
    if (!view) return;
    setRun((earlier) => withView(earlier, view));
    for (let after = view.next; after !== undefined; ) {
      const page = await ask('timeline', { ...query, after });
      setRun((earlier) => earlier && withSteps(earlier, page));
      after = page.next;
    }
    version.current = view.version;
  }, POLL_MS);

  return { run: error?.code === 'not_found' ? undefined : run, error };
}
