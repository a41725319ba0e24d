import type { ComponentChildren } from 'preact';
import { useMemo } from 'preact/hooks';
import { nameOf } from '../../core/ids.js';
import { plural } from '../../core/text.js';
import { safe } from '../../core/visible.js';
import { now } from './api.js';
import { Controls } from './controls.js';
import { Conversation } from './conversation.js';
import { explain } from './explain.js';
import { count, duration } from './format.js';
import { Frame } from './frame.js';
import { useTick } from './hooks.js';
import { Badge, Copy, Outcome, Reason, Spend, Tokens } from './parts.js';
import { linkTo, moveTo, type Route } from './route.js';
import { NO_STEPS, type Run, type RunNode, useRun } from './run.js';
import { sizeOf } from './run-list.js';
import { RunWaits } from './run-waits.js';
import { isWorking, nodeStanding, restartsOf, runStanding } from './standing.js';
import { Name } from './text.js';
import { Tree } from './tree.js';
import { indexIn, TroubleCard, troublesOf } from './trouble.js';
import { RunTimers } from './upcoming.js';

/** A longer name, such as a URL, gets a line of its own and a button to copy it. */
const SHORT_NAME = 28;

function Figure({ label, children }: { label: string; children: ComponentChildren }) {
  return (
    <div>
      <dt>{label}</dt>
      <dd>{children}</dd>
    </div>
  );
}

function Summary({ run, root, place }: { run: Run; root: RunNode; place: Route }) {
  const working = useMemo(() => [...run.nodes.values()].filter(isWorking).length, [run.nodes]);
  const steps = useMemo(() => [...run.steps.values()].reduce((sum, { length }) => sum + length, 0), [run.steps]);
  return (
    <div class="summary">
      <div class="title">
        <h1>
          <Name text={run.id} />
        </h1>
        <Badge {...runStanding(run)} />
        <p class="muted" aria-busy={run.loading}>
          {run.agent && (
            <>
              <a class="inline" href={linkTo({ view: 'conversations', agent: run.agent })}>
                {run.agent}
              </a>
              {' · '}
            </>
          )}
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
        {run.agent ? (
          <Figure label="Tasks">
            <b>{count(root.tasks.length)}</b>
          </Figure>
        ) : (
          <Figure label="Time">
            <b>{duration((run.status === 'running' ? now() : run.lastAt) - run.createdAt)}</b>
          </Figure>
        )}
        <Figure label="Working">
          <b>{count(working)}</b>
        </Figure>
        <Figure label="Worst outcome">
          <Outcome run={run} />
        </Figure>
      </dl>
      <Controls run={run} node={root} place={place} />
    </div>
  );
}

interface DetailProps {
  run: Run;
  node: RunNode;
  step: number | undefined;
  place: Route;
  /** What the card of trouble already says. */
  said: string | undefined;
}

function Detail({ run, node, step, place, said }: DetailProps) {
  const standing = nodeStanding(node);
  const { reason: given, note } = explain(node, run);
  const reason = given === said || given === `Degraded: ${said}` ? undefined : given;
  const steps = run.steps.get(node.id) ?? NO_STEPS;
  const restarts = restartsOf(node, steps);
  // An item's id stands for a key that is too long to be one.
  const name = (node.kind === 'item' && node.tasks.at(-1)?.name) || nameOf(node.id);
  return (
    <section class="card detail" aria-label="Details">
      <header>
        <div class="title">
          <h2 title={safe(node.id)}>
            <Name text={name} />
          </h2>
          {name.length > SHORT_NAME && <Copy link label="Copy name" text={name} />}
          {node.parentId !== null && <Controls run={run} node={node} place={place} />}
        </div>
        <div class="facts">
          <Badge {...standing} />
          <Spend usage={node.spent} budget={node.budget} />
          <Tokens usage={node.spent} budget={node.budget} unit="tokens" />
          {node.model && <Name text={node.model} />}
          {node.kind === 'engine' && isWorking(node) && <span>{node.state}</span>}
          {restarts > 0 && <span>{plural(restarts, 'restart')}</span>}
        </div>
        {(reason || note) && (
          <div class={`why ${standing.tone}`}>
            {reason && <Reason text={reason} />}
            {note && <p>{safe(note)}</p>}
          </div>
        )}
      </header>
      <Conversation run={run} node={node} steps={steps} selectedStep={step} />
    </section>
  );
}

export function RunPage({ runId, route }: { runId: string; route: Route }) {
  const { run, error } = useRun(runId);
  useTick(!error && (run?.status === 'running' || Boolean(run?.waits.length)), 500);
  const troubles = useMemo(
    () => (run && route.trouble && !run.loading ? troublesOf(run, route.trouble) : undefined),
    [run, route.trouble],
  );
  const trouble = troubles?.[indexIn(troubles, route)];
  const root = run?.nodes.get(runId);
  const wanted = trouble?.nodeId ?? route.node ?? runId;
  const node = run?.nodes.get(wanted) ?? root;
  // A step's number means nothing in another node.
  const step = node?.id !== wanted ? undefined : trouble ? trouble.step : route.step ? Number(route.step) : undefined;
  const select = (id: string, n?: number) => moveTo({ run: runId, node: id, step: n?.toString() });
  const place = { run: runId, node: node === root && !step ? undefined : node?.id, step: step?.toString() };
  const asking = run?.waits.filter(({ kind }) => kind !== 'sleep').length;

  return (
    <Frame
      title={`${asking ? `(${asking}) ` : ''}${safe(runId)}`}
      section={run?.agent ? 'conversations' : 'runs'}
      error={error}
    >
      {run && root && node && (
        <main class={run.agent ? 'run chat' : 'run'} key={run.createdAt}>
          <Summary run={run} root={root} place={place} />
          <div class="overview">
            <RunWaits run={run} selected={node.id} />
            {troubles && <TroubleCard route={route} troubles={troubles} place={place} />}
            <RunTimers run={run} />
            <Tree run={run} selected={node.id} selectedStep={step} onSelect={select} />
          </div>
          <Detail
            key={node.id}
            run={run}
            node={node}
            step={step}
            place={place}
            said={innerWidth < 1040 ? undefined : trouble?.reason}
          />
        </main>
      )}
    </Frame>
  );
}
