// One engine's steps, with all that was said in them.
import { argumentsOf } from '../../core/steps.js';
import { clip } from '../../core/text.js';
import type { StepView } from '../../ledger/views.js';
import { argumentLines, cost, time, tokens } from '../terminal/format.js';
import { paintFor } from '../terminal/paint.js';
import { oneLine, safe } from '../terminal/text.js';

/** Without `--all`: enough of a tool's result to see what it was. */
const MAX_RESULT_LENGTH = 600;

const paint = paintFor(process.stdout);

function headingOf(step: StepView): string {
  const { kind, label, status, beganAt, endedAt, usage, failure, degraded, rewound, queuedMs = 0, firstTokenMs } = step;
  const who = { input: 'user', model: 'assistant', summary: 'summary', tool: 'tool', handoff: 'handoff', code: 'step' }[
    kind
  ];
  const facts = [
    label !== 'prompt' && label,
    kind !== 'input' && endedAt !== undefined && time(endedAt - beganAt),
    queuedMs >= 1 && `queued ${time(queuedMs)}`,
    firstTokenMs !== undefined && `first token ${time(firstTokenMs)}`,
    usage && `${tokens(usage)} tokens · ${cost(usage)}`,
    rewound && 'rewound',
  ];
  const trouble = failure ?? (status === 'done' ? degraded && `degraded: ${degraded}` : status);
  const parts = [paint('bold', who), paint('dim', oneLine(facts.filter(Boolean).join(' · ')))];
  return [...parts, paint('red', oneLine(trouble ?? ''))].filter(Boolean).join('  ');
}

function bodyOf({ message, data }: StepView, all: boolean): string[] {
  const text = message?.content ?? data?.error?.message ?? '';
  const shown = message?.role === 'tool' && !all ? clip(text, MAX_RESULT_LENGTH) : text;
  const calls = message?.role === 'assistant' ? (message.toolCalls ?? []) : [];
  return [
    ...(shown.trim() ? safe(shown).trimEnd().split('\n') : []),
    ...calls.flatMap((call) => [paint('cyan', `→ ${oneLine(call.name)}`), ...argumentLines(argumentsOf(call))]),
  ];
}

/** What was said is indented, so that none of it can pass for a heading. */
export function conversationLines(steps: StepView[], { all = false }): string[] {
  if (steps.length === 0) return ['Nothing has been said yet.'];
  return steps.flatMap((step) => ['', headingOf(step), ...bodyOf(step, all).map((line) => `  ${line}`)]).slice(1);
}
