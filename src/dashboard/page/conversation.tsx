// A node's steps with their messages, a page at a time. It follows the newest unless the reader has moved away.
import { Fragment } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { ToolCall } from '../../core/messages.js';
import type { WaitView } from '../../ledger/overview.js';
import type { NodeView, TaskView, TimelineStep } from '../../ledger/views.js';
import type { FullStep, Transcript } from '../protocol.js';
import { type Aim, useAim } from './aim.js';
import { ask } from './api.js';
import { isRestart } from './bars.js';
import { SystemPrompt, Tail, TaskEnd, TaskStart } from './entries.js';
import { count } from './format.js';
import { usePoll } from './hooks.js';
import { Problem } from './parts.js';
import { linkTo } from './route.js';
import type { Run, RunNode } from './run.js';
import { isWorking } from './standing.js';
import { Steer } from './steer.js';
import { StepEntry, WaitingCall } from './step.js';

const PAGE_STEPS = 60;

/** How far a page reaches back for the reply that made its first tool calls. */
const MAX_LEAD = 200;

const RETRY_MS = 2_000;

/** A step's message changes only when one of these does. */
const stampOf = (step: TimelineStep | undefined) => `${step?.status} ${step?.endedAt} ${step?.rewound}`;

/** The messages of these steps. Only those from the first that is new or has changed are fetched. */
function useTranscript(node: NodeView, wanted: TimelineStep[], sent: number) {
  const [transcript, setTranscript] = useState<Transcript>();
  const need = useMemo(() => ({ met: false }), [node, wanted, sent]);
  const error = usePoll(
    async () => {
      if (need.met) return;
      const known = new Map(transcript?.steps.map((step) => [step.n, step]));
      const stale = wanted.findIndex((step) => stampOf(step) !== stampOf(known.get(step.n)));
      const kept = wanted.slice(0, stale < 0 ? -1 : stale).map(({ n }) => known.get(n) as FullStep);
      const after = (wanted[kept.length]?.n ?? 1) - 1;
      const fresh = await ask('transcript', { nodeId: node.id, after, limit: wanted.length - kept.length || 1 });
      setTranscript({ ...fresh, steps: [...kept, ...fresh.steps] });
      need.met = true;
    },
    RETRY_MS,
    need,
  );
  return { transcript, error };
}

/** Pairs each tool step with its call. Ids can repeat from one reply to the next, so only the latest reply's count. */
function pairCalls(steps: FullStep[]): { calls: Map<number, ToolCall | undefined>; waiting: ToolCall[] } {
  const calls = new Map<number, ToolCall | undefined>();
  let waiting: ToolCall[] = [];
  for (const { n, kind, message, data } of steps) {
    if (message?.role === 'assistant') waiting = message.toolCalls ?? [];
    if (kind !== 'tool') continue;
    const call = waiting.find(({ id }) => id === data?.callId);
    calls.set(n, call);
    waiting = waiting.filter((other) => other !== call);
  }
  return { calls, waiting };
}

/** What a step that has not ended is doing, if anything. */
function doing(step: FullStep, task: TaskView, node: RunNode, run: Run): 'running' | 'waiting' | undefined {
  if (step.status !== 'begun') return undefined;
  const isOwn = ({ nodeId, callId, name }: WaitView) =>
    nodeId === node.id && (callId ? callId === step.data?.callId : name === step.label);
  if (run.waits.some(isOwn) || (task.status === 'suspended' && node.status === 'suspended')) return 'waiting';
  return task.status === 'running' && isWorking(node) ? 'running' : undefined;
}

interface Props {
  run: Run;
  node: RunNode;
  steps: TimelineStep[];
  selectedStep: number | undefined;
}

function Steps({ run, node, steps, selectedStep, shown }: Props & { shown: FullStep[] }) {
  const { calls } = pairCalls(shown);
  const tasks = new Map(node.tasks.map((task) => [task.taskId, task]));
  const lastOfTask = useMemo(() => new Map(steps.map(({ taskId, n }) => [taskId, n])), [steps]);
  const latest = node.tasks.at(-1);
  const isRoot = node.parentId === null;
  let system: string | undefined;
  return (
    <>
      {shown.map((step, index) => {
        const before = shown[index - 1];
        const task = tasks.get(step.taskId);
        // Digests of one prompt may differ in length.
        const isNewPrompt = step.system !== undefined && step.system.slice(0, 8) !== system?.slice(0, 8);
        system = step.system ?? system;
        return (
          <Fragment key={step.n}>
            {task && before?.taskId !== step.taskId && (tasks.size > 1 || (isRoot && run.agent)) && (
              <TaskStart run={run} task={task} forks={isRoot} />
            )}
            {isRestart(step, before) && <li class="divider">Restarted: attempt {step.attempt}</li>}
            {isNewPrompt && system && <SystemPrompt key={system} runId={run.id} digest={system} />}
            <StepEntry
              step={step}
              call={calls.get(step.n)}
              open={task && doing(step, task, node, run)}
              selected={step.n === selectedStep}
              link={linkTo({ run: run.id, node: node.id, step: String(step.n) })}
            />
            {task && task !== latest && lastOfTask.get(step.taskId) === step.n && (
              <TaskEnd task={task} said={step.data?.error?.message} />
            )}
          </Fragment>
        );
      })}
    </>
  );
}

export function Conversation(props: Props) {
  const { run, node, steps, selectedStep } = props;
  /** The index of the page's first step, unless the page follows the newest. */
  const [pinned, setPinned] = useState<number>();
  const [sent, setSent] = useState(0);
  const scroller = useRef<HTMLDivElement>(null);

  const newest = Math.max(0, steps.length - PAGE_STEPS);
  const from = Math.min(pinned ?? newest, newest);
  const wanted = useMemo(() => {
    let lead = from;
    while (lead > 0 && from - lead < MAX_LEAD && steps[lead]?.kind === 'tool') lead--;
    return steps.slice(lead, from + PAGE_STEPS);
  }, [steps, from]);
  const { transcript, error } = useTranscript(node, wanted, sent);
  const shown = transcript?.steps ?? [];
  const follows = isWorking(node) || steps.length > PAGE_STEPS || (run.agent !== undefined && node.parentId === null);
  const aim = useAim(scroller, follows ? 'end' : undefined, shown[0]?.n === wanted[0]?.n);

  function turnTo(index: number, where: Aim): void {
    // A step stays on its page, though newer steps may come.
    setPinned(index >= newest && where !== 'step' ? undefined : Math.max(0, index));
    aim.current = where;
  }

  const selectedIndex = steps.findIndex(({ n }) => n === selectedStep);
  // The aim is followed after a render, which a step on the same page would not otherwise cause.
  const [, render] = useState(0);
  useLayoutEffect(() => {
    if (selectedIndex < 0) return;
    turnTo(selectedIndex >= from && selectedIndex < from + PAGE_STEPS ? from : selectedIndex - 5, 'step');
    render((count) => count + 1);
  }, [selectedStep, selectedIndex < 0]);

  function onScroll({ currentTarget: list }: { currentTarget: HTMLElement }): void {
    if (aim.current === 'step' || aim.current === 'start') return;
    const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 8;
    aim.current = atEnd && from === newest ? 'end' : undefined;
    // The page stays put while it is being read, though newer steps may come.
    setPinned(aim.current ? undefined : from);
  }

  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must be able to reach it */}
      <section ref={scroller} class="conversation" tabIndex={0} aria-label="Steps" onScroll={onScroll}>
        {error?.code !== 'offline' && <Problem message={error?.message} />}
        {from > 0 && (
          <nav class="pager" aria-label="Earlier steps">
            <button type="button" class="link" onClick={() => turnTo(0, 'start')}>
              First
            </button>
            <button type="button" class="link" onClick={() => turnTo(from - PAGE_STEPS, 'end')}>
              {count(from)} earlier
            </button>
          </nav>
        )}
        <ol>
          <Steps {...props} shown={shown} />
          {from === newest && pairCalls(shown).waiting.map((call) => <WaitingCall key={call.id} call={call} />)}
          {from === newest && transcript && <Tail transcript={transcript} />}
        </ol>
        {steps.length === 0 && !run.loading && !transcript?.posts.length && (
          <p class="empty">{node.kind === 'group' ? 'Choose an item to see its steps.' : 'No steps.'}</p>
        )}
        {from < newest && (
          <nav class="pager" aria-label="Later steps">
            <button type="button" class="link" onClick={() => turnTo(from + PAGE_STEPS, 'start')}>
              {count(newest - from)} later
            </button>
            <button type="button" class="link" onClick={() => turnTo(newest, 'end')}>
              Newest
            </button>
          </nav>
        )}
      </section>
      {node.kind === 'engine' && transcript && (
        <Steer
          nodeId={node.id}
          steerability={transcript.steerability}
          onSent={() => {
            turnTo(newest, 'end');
            setSent(sent + 1);
          }}
        />
      )}
    </>
  );
}
