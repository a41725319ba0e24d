// One step of an engine's conversation, or of an item.

import { useMemo } from 'preact/hooks';
import { isRecord } from '../../core/check.js';
import type { ToolCall } from '../../core/messages.js';
import { argumentsOf } from '../../core/steps.js';
import { parseJson } from '../../core/text.js';
import { tokensOf } from '../../core/usage.js';
import { safe } from '../../core/visible.js';
import type { Transcript } from '../protocol.js';
import { now } from './api.js';
import { kindOf } from './bars.js';
import { cost, duration, roughly, words } from './format.js';
import { Arguments, pretty, Text } from './parts.js';

export type FullStep = Transcript['steps'][number];

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium' });

const INPUTS: Record<string, string> = { prompt: 'Prompt', steer: 'Steering' };

function titleOf({ kind, label }: FullStep): string {
  if (kind === 'input') return Object.hasOwn(INPUTS, label) ? (INPUTS[label] as string) : `Nudge: ${label}`;
  if (kind === 'handoff') return `Handed to ${label}`;
  return kind === 'summary' ? `Summary by ${label}` : label;
}

function factsOf({ kind, status, usage, beganAt, endedAt }: FullStep, working: boolean): string {
  if (kind === 'input') return clock.format(beganAt);
  if (status === 'begun') return working ? `running for ${duration(now() - beganAt)}` : 'unfinished';
  const spent = usage && tokensOf(usage) > 0 ? [`${roughly(tokensOf(usage))} tokens`, cost(usage)] : [];
  return [...spent, duration((endedAt ?? beganAt) - beganAt)].join(' · ');
}

function Body({ step: { kind, message, data, attached } }: { step: FullStep }) {
  const note = attached && <p class="muted">With {attached}</p>;
  if (message?.role === 'tool')
    return (
      <>
        <Text mono text={data?.json ? pretty(parseJson(message.content) ?? message.content) : message.content} />
        {note}
      </>
    );
  // An item's step has a value where an engine's has a message.
  const value = !message && kind !== 'tool' && isRecord(data?.notes) ? data.notes.value : undefined;
  return (
    <>
      {message?.role === 'assistant' && message.reasoning && (
        <details>
          <summary>Reasoning</summary>
          <Text text={message.reasoning} />
        </details>
      )}
      {message?.content && <Text text={message.content} />}
      {note}
      {value !== undefined && <Text mono text={typeof value === 'string' ? value : pretty(value)} />}
      {data?.error && <Text text={data.error.message} />}
    </>
  );
}

interface Props {
  step: FullStep;
  /** For a tool step, the call that it answers. */
  call: ToolCall | undefined;
  working: boolean;
  selected: boolean;
  link: string;
}

export function StepEntry({ step, call, working, selected, link }: Props) {
  const { kind, status, failure, degraded, rewound } = step;
  const failed = status === 'failed' || status === 'lost';
  // A running step's header changes with the clock, which is no reason to parse every message again.
  const body = useMemo(
    () => (
      <>
        {call && <Arguments args={argumentsOf(call)} />}
        <Body step={step} />
      </>
    ),
    [step, call],
  );
  return (
    <li class={`step ${kind === 'input' ? kind : kindOf(step)}`} aria-current={selected || undefined}>
      <header>
        <a class="cut" href={link}>
          {safe(titleOf(step))}
        </a>
        {failed && <span class="flag bad">{safe(words(failure ?? status))}</span>}
        {degraded && <span class="flag">{safe(words(degraded))}</span>}
        {rewound && <span class="flag muted">set aside</span>}
        <small>{factsOf(step, working)}</small>
      </header>
      {body}
    </li>
  );
}

/** A call that the model has made, and that has no step yet. */
export function WaitingCall({ call }: { call: ToolCall }) {
  return (
    <li class="step waiting">
      <header>
        <b class="cut">{safe(call.name)}</b>
        <small>not started</small>
      </header>
      <Arguments args={argumentsOf(call)} />
    </li>
  );
}
