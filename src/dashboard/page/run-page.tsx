import type { ComponentChildren } from 'preact';
import { useMemo } from 'preact/hooks';
import { nameOf } from '../../core/ids.js';
import { isPause } from '../../core/result.js';
import { plural } from '../../core/text.js';
import { safe } from '../../core/visible.js';
import { isSubmitted } from '../../ledger/jobs.js';
import type { NodeView, RunStatus } from '../../ledger/views.js';
import { now } from './api.js';
import { Approvals } from './approvals.js';
import { Controls } from './controls.js';
import { Conversation } from './conversation.js';
import { count, duration, words } from './format.js';
import { Frame } from './frame.js';
import { useTick } from './hooks.js';
import { Badge, Outcome, Spend, Text, Tokens } from './parts.js';
import { moveTo, type Route } from './route.js';
import { NO_STEPS, type Run, useRun } from './run.js';
import { sizeOf } from './run-list.js';
import { isWorking, nodeStanding, statusStanding } from './standing.js';
import { Tree } from './tree.js';

function isCancellable(status: RunStatus, run: Run): boolean {
  if (!isPause(status) && status !== 'suspended') return ['running', 'interrupted', 'queued'].includes(status);
  // A process gives up its paused engines when it is told to, but not the paused items of a batch that it still runs.
  return run.kind === 'engine' || isSubmitted(run) || !run.live;
}

function Figure({ label, children }: { label: string; children: ComponentChildren }) {
  return (
    <div>
      <dt>{label}</dt>
      <dd>{children}</dd>
    </div>
  );
}

function Summary({ run, root }: { run: Run; root: NodeView }) {
  const working = useMemo(() => [...run.nodes.values()].filter(isWorking).length, [run.nodes]);
  const steps = useMemo(() => [...run.steps.values()].reduce((sum, { length }) => sum + length, 0), [run.steps]);
  return (
    <div class="summary">
      <div class="title">
        <h1>{safe(run.id)}</h1>
        <Badge {...statusStanding(run.status)} />
        <p class="muted" aria-busy={run.loading}>
          {sizeOf(run)} · {plural(steps, 'step')}
          {run.loading && ' so far'}
        </p>
      </div>
      <dl class="figures">
        <Figure label="Cost">
          <Spend usage={run.usage} budget={run.budget} />
        </Figure>
        <Figure label="Tokens">
          <Tokens usage={run.usage} budget={run.budget} />
        </Figure>
        <Figure label="Time">
          <b>{duration((run.status === 'running' ? now() : run.lastAt) - run.createdAt)}</b>
        </Figure>
        <Figure label="Working">
          <b>{count(working)}</b>
        </Figure>
        <Figure label="Worst outcome">
          <Outcome run={run} />
        </Figure>
      </dl>
      <Controls node={root} route={{ run: run.id }} cancellable={isCancellable(run.status, run)} />
    </div>
  );
}

/** Why the node is not simply working or done, if there is a reason. */
function explain({ kind, status, waitingFor, tasks }: NodeView, run: Run): string | undefined {
  const task = tasks.at(-1);
  if (status === 'interrupted' && isSubmitted(run))
    return 'No worker has this now. One will go on with it when it can.';
  if (status === 'interrupted') return 'No process is running this. Rerun its program, or use rookery resume.';
  if (kind === 'engine' && !task && status !== 'idle')
    return 'It has had no task of its own, so this is the status of its run.';
  if (waitingFor === 'limiter') return 'A rate limit is holding its next request back.';
  if (waitingFor === 'backoff') return 'Its last request failed, and it is waiting to try again.';
  if (waitingFor === 'budget' && status === 'running') return 'Other requests in flight hold what is left of a budget.';
  return task?.reason ?? task?.error?.message ?? (task?.degraded && `Degraded: ${words(task.degraded)}`);
}

function Detail({ run, node, step }: { run: Run; node: NodeView; step: number | undefined }) {
  const standing = nodeStanding(node);
  const why = explain(node, run);
  return (
    <section class="card detail" aria-label="Details">
      <header>
        <div class="title">
          <h2 class="cut" title={safe(node.id)}>
            {safe(nameOf(node.id))}
          </h2>

          {node.parentId !== null && (
            <Controls
              node={node}
              route={{ run: run.id, node: node.id }}
              cancellable={isCancellable(node.status, run)}
            />
          )}
        </div>
        <div class="facts">
          <Badge {...standing} />
          <Spend usage={node.spent} budget={node.budget} />
          <Tokens usage={node.spent} budget={node.budget} unit="tokens" />
          {node.model && <span>{safe(node.model)}</span>}
          {node.kind === 'engine' && <span>{node.state}</span>}
        </div>
        {why && (
          <div class={`why ${standing.tone}`}>
            <Text text={why} />
          </div>
        )}
      </header>
      <Conversation runId={run.id} node={node} steps={run.steps.get(node.id) ?? NO_STEPS} selectedStep={step} />
    </section>
  );
}

export function RunPage({ runId, route }: { runId: string; route: Route }) {
  const { run, error } = useRun(runId);
  useTick(!error && run?.status === 'running', 500);
  const root = run?.nodes.get(runId);
  const node = run?.nodes.get(route.node ?? runId) ?? root;
  const step = route.step ? Number(route.step) : undefined;
  const select = (id: string, n?: number) => moveTo({ run: runId, node: id, step: n?.toString() });

  return (
    <Frame title={`${run?.pendingApprovals ? `(${run.pendingApprovals}) ` : ''}${safe(runId)}`} error={error}>
      {run && root && node && (
        <main class="run" key={run.createdAt}>
          <Summary run={run} root={root} />
          <div class="overview">
            <Approvals run={run} selected={node.id} />
            <Tree run={run} selected={node.id} selectedStep={step} onSelect={select} />
          </div>
          <Detail key={node.id} run={run} node={node} step={step} />
        </main>
      )}
    </Frame>
  );
}
