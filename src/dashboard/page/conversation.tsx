// A node's steps with their messages, a page at a time. It follows the newest unless the reader has moved away.
import { Fragment } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { ToolCall } from '../../core/messages.js';
import type { NodeView, TimelineStep } from '../../ledger/views.js';
import type { Transcript } from '../protocol.js';
import { ask } from './api.js';
import { isRestart } from './bars.js';
import { Steer } from './controls.js';
import { count } from './format.js';
import { usePoll } from './hooks.js';
import { Problem, pretty, Text } from './parts.js';
import { linkTo } from './route.js';
import { isWorking } from './standing.js';
import { type FullStep, StepEntry, WaitingCall } from './step.js';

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

interface Props {
  runId: string;
  node: NodeView;
  steps: TimelineStep[];
  selectedStep: number | undefined;
}

export function Conversation({ runId, node, steps, selectedStep }: Props) {
  /** The index of the page's first step, unless the page is the newest. */
  const [pinned, setPinned] = useState<number>();
  const [sent, setSent] = useState(0);
  const scroller = useRef<HTMLDivElement>(null);
  const aim = useRef<'end' | 'start' | 'step' | undefined>(
    isWorking(node) || steps.length > PAGE_STEPS ? 'end' : undefined,
  );

  const newest = Math.max(0, steps.length - PAGE_STEPS);
  const from = Math.min(pinned ?? newest, newest);
  const wanted = useMemo(() => {
    let lead = from;
    while (lead > 0 && from - lead < MAX_LEAD && steps[lead]?.kind === 'tool') lead--;
    return steps.slice(lead, from + PAGE_STEPS);
  }, [steps, from]);
  const { transcript, error } = useTranscript(node, wanted, sent);
  const shown = transcript?.steps ?? [];
  const { calls, waiting } = pairCalls(shown);

  function turnTo(index: number, where: typeof aim.current): void {
    setPinned(index >= newest ? undefined : Math.max(0, index));
    aim.current = where;
  }

  const selectedIndex = steps.findIndex(({ n }) => n === selectedStep);
  useLayoutEffect(() => {
    if (selectedIndex < 0) return;
    turnTo(selectedIndex >= from && selectedIndex < from + PAGE_STEPS ? from : selectedIndex - 5, 'step');
  }, [selectedStep, selectedIndex < 0]);

  useLayoutEffect(() => {
    const { current } = scroller;
    if (!current || shown[0]?.n !== wanted[0]?.n) return;
    if (aim.current === 'end') current.scrollTop = current.scrollHeight;
    const target = aim.current === 'step' ? current.querySelector<HTMLElement>('[aria-current]') : undefined;
    if (!target && aim.current !== 'start') return;
    current.scrollTop = target ? target.offsetTop - 12 : 0;
    aim.current = undefined;
  }, [transcript, selectedStep]);

  function onScroll({ currentTarget: list }: { currentTarget: HTMLElement }): void {
    if (aim.current === 'step' || aim.current === 'start') return;
    const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 8;
    aim.current = atEnd && from === newest ? 'end' : undefined;
    // The page stays put while it is being read, though newer steps may come.
    if (newest > 0) setPinned(aim.current ? undefined : from);
  }

  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must be able to reach it */}
      <section ref={scroller} class="conversation" tabIndex={0} aria-label="Steps" onScroll={onScroll}>
        {error?.code !== 'offline' && <Problem message={error?.message} />}
        {from > 0 && (
          <nav class="pager">
            <button type="button" class="link" onClick={() => turnTo(0, 'start')}>
              First
            </button>
            <button type="button" class="link" onClick={() => turnTo(from - PAGE_STEPS, 'end')}>
              {count(from)} earlier
            </button>
          </nav>
        )}
        <ol>
          {shown.map((step, index) => (
            <Fragment key={step.n}>
              {isRestart(step, shown[index - 1]) && <li class="divider">Restarted: attempt {step.attempt}</li>}
              <StepEntry
                step={step}
                call={calls.get(step.n)}
                working={isWorking(node)}
                selected={step.n === selectedStep}
                link={linkTo({ run: runId, node: node.id, step: String(step.n) })}
              />
            </Fragment>
          ))}
          {from === newest && (
            <>
              {waiting.map((call) => (
                <WaitingCall key={call.id} call={call} />
              ))}
              {transcript?.mail.map(({ id, text }) => (
                <li key={`mail ${id}`} class="step input waiting">
                  <header>
                    <b>Steering</b>
                    <small>not yet read</small>
                  </header>
                  <Text text={text} />
                </li>
              ))}
              {Object.entries(transcript?.values ?? {}).map(([taskId, value]) => (
                <li key={`value ${taskId}`} class="step output">
                  <header>
                    <b>Output</b>
                  </header>
                  <Text mono text={pretty(value)} />
                </li>
              ))}
            </>
          )}
        </ol>
        {steps.length === 0 && (
          <p class="empty">{node.kind === 'group' ? 'Choose an item to see its steps.' : 'No steps.'}</p>
        )}
        {from < newest && (
          <nav class="pager">
            <button type="button" class="link" onClick={() => turnTo(from + PAGE_STEPS, 'start')}>
              {count(newest - from)} later
            </button>
            <button type="button" class="link" onClick={() => turnTo(newest, 'end')}>
              Newest
            </button>
          </nav>
        )}
      </section>
      {node.kind === 'engine' && node.state !== 'stopped' && (
        <Steer
          node={node}
          onSent={() => {
            turnTo(newest, 'end');
            setSent(sent + 1);
          }}
        />
      )}
    </>
  );
}
