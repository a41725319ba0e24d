// One step of an engine's conversation, or of an item.
import { useMemo } from 'preact/hooks';
import { isRecord } from '../../core/check.js';
import type { ToolCall } from '../../core/messages.js';
import { tokensOf } from '../../core/usage.js';
import type { FullStep, ItemCall } from '../protocol.js';
import { now } from './api.js';
import { kindOf } from './bars.js';
import { withCauses } from './explain.js';
import { cost, duration, roughly, words } from './format.js';
import { parseExact, pretty } from './json.js';
import { Reason } from './parts.js';
import { Arguments, Name, Text } from './text.js';
import { Verdict } from './verdict.js';

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium' });

const INPUTS: Record<string, string> = { prompt: 'Prompt', steer: 'Steering' };
const BEFORE_LABEL: Partial<Record<FullStep['kind'], string>> = {
  input: 'Nudge: ',
  handoff: 'Handed to ',
  summary: 'Summary by ',
};

/** A longer reason is no word for a flag, and is shown below it. */
const FLAG_LENGTH = 24;

const argumentsOf = (call: ToolCall) => parseExact(call.arguments.trim() || '{}');

function Title({ step: { kind, label } }: { step: FullStep }) {
  if (kind === 'input' && Object.hasOwn(INPUTS, label)) return <>{INPUTS[label]}</>;
  return (
    <>
      {BEFORE_LABEL[kind]}
      <Name text={label} />
    </>
  );
}

function factsOf({ kind, status, usage, beganAt, endedAt }: FullStep, open: string | undefined): string {
  if (kind === 'input') return clock.format(beganAt);
  if (status === 'begun') return open ? `${open} for ${duration(now() - beganAt)}` : 'unfinished';
  const spent = usage && tokensOf(usage) > 0 ? [`${roughly(tokensOf(usage))} tokens`, cost(usage)] : [];
  return [...spent, duration((endedAt ?? beganAt) - beganAt)].join(' · ');
}

function Reasoning({ text }: { text: string | undefined }) {
  if (!text) return null;
  return (
    <details>
      <summary>Reasoning</summary>
      <Text text={text} />
    </details>
  );
}

function Turns({ asked, reply }: ItemCall) {
  return (
    <>
      {asked.map(({ role, text }, index) => (
        <div key={index} class="turn">
          <small>{role === 'tool' ? 'Tool result' : 'Prompt'}</small>
          <Text text={text} mono={role === 'tool'} />
        </div>
      ))}
      {reply && (
        <div class="turn">
          <small>Reply</small>
          <Reasoning text={reply.reasoning} />
          {reply.text && <Text text={reply.text} />}
          {reply.toolCalls?.map((call, index) => (
            <div key={index}>
              Calls{' '}
              <b>
                <Name text={call.name} />
              </b>
              <Arguments args={argumentsOf(call)} />
            </div>
          ))}
        </div>
      )}
    </>
  );
}

function Body({ step: { kind, message, data, attached, itemCall } }: { step: FullStep }) {
  const note = attached && (
    <p class="muted">
      With <Name text={attached} />
    </p>
  );
  if (message?.role === 'tool') {
    const value = data?.json ? parseExact(message.content) : message.content;
    return (
      <>
        {message.isError ? (
          <Reason text={message.content} />
        ) : (
          <Text mono text={value === message.content ? message.content : pretty(value)} />
        )}
        {note}
      </>
    );
  }
  // An item's step has a value where an engine's has a message.
  const value = !message && kind !== 'tool' && isRecord(data?.notes) ? data.notes.value : undefined;
  return (
    <>
      {itemCall && <Turns {...itemCall} />}
      {message?.role === 'assistant' && <Reasoning text={message.reasoning} />}
      {message?.content && <Text text={message.content} />}
      {note}
      {value !== undefined && <Text mono text={typeof value === 'string' ? value : pretty(value)} />}
      {data?.error && <Reason text={withCauses(data.error.message, data.error)} />}
    </>
  );
}

interface Props {
  step: FullStep;
  /** For a tool step, the call that it answers. */
  call: ToolCall | undefined;
  /** What a step that has not ended is doing, if anything. */
  open: 'running' | 'waiting' | undefined;
  selected: boolean;
  link: string;
}

export function StepEntry({ step, call, open, selected, link }: Props) {
  const { kind, status, failure, degraded, rewound, approval } = step;
  const failed = status === 'failed' || status === 'lost';
  const isWord = degraded !== undefined && degraded.length <= FLAG_LENGTH;
  // A running step's header changes with the clock, which is no reason to parse every message again.
  const body = useMemo(
    () => (
      <>
        {call && <Arguments args={argumentsOf(call)} />}
        {approval && <Verdict {...approval} />}
        <Body step={step} />
      </>
    ),
    [step, call],
  );
  return (
    <li class={`step ${kind === 'input' ? kind : kindOf(step)}`} aria-current={selected || undefined}>
      <header>
        <a href={link}>
          <Title step={step} />
        </a>
        {failed && (
          <span class="flag bad">
            <Name text={words(failure ?? status)} />
          </span>
        )}
        {degraded && <span class="flag">{isWord ? <Name text={words(degraded)} /> : 'degraded'}</span>}
        {rewound && <span class="flag muted">set aside</span>}
        <small>{factsOf(step, open)}</small>
      </header>
      {degraded && !isWord && <Reason text={degraded} />}
      {body}
    </li>
  );
}

/** A call that the model has made, and that has no step yet. */
export function WaitingCall({ call }: { call: ToolCall }) {
  return (
    <li class="step waiting">
      <header>
        <b>
          <Name text={call.name} />
        </b>
        <small>not started</small>
      </header>
      <Arguments args={argumentsOf(call)} />
    </li>
  );
}
