// The stall signal as tool mode reads it, on the host thread.
import type { CodeOptions } from '../core/code.js';
import { agentsIn } from '../core/reports.js';
import type { Step, Verdict } from '../core/steps.js';

export interface StallLimits {
  nudge: number | false;
  stop: number | false;
  text: string;
  status: 'stalled' | 'max_rounds' | 'stop_condition';
}

export const STALL: StallLimits = {
  nudge: 3,
  stop: 6,
  text: 'You are repeating steps that you have already taken. Try something different, or stop and say what is in the way.',
  status: 'stalled',
};

/** A round is compared with this many before it, which catches short cycles as well as plain repeats. */
const LOOK_BACK = 4;

/** Undefined when the signal is switched off. */
export function stallLimits(code: CodeOptions | undefined): StallLimits | undefined {
  const changes = code?.pace === false ? false : code?.pace?.stall;
  if (changes === false) return undefined;
  const { nudge = STALL.nudge, stop = STALL.stop, text = STALL.text, status = STALL.status } = changes ?? {};
  return nudge || stop ? { nudge, stop, text, status } : undefined;
}

/** Counts the latest rounds in a row whose calls and results repeat an earlier round's. */
export function checkStall(steps: readonly Step[], { nudge, stop, text, status }: StallLimits): Verdict | undefined {
  const enough = Math.max(nudge || 0, stop || 0) + 1;
  const roundAt = roundsFromEnd(steps);
  const isRepeat = (back: number) => {
    const round = roundAt(back);
    for (let gap = 1; round && gap <= LOOK_BACK; gap++) {
      const earlier = roundAt(back + gap);
      if (earlier?.length === round.length && earlier.every((part, index) => part === round[index])) return true;
    }
    return false;
  };
  let repeats = 0;
  while (repeats < enough && isRepeat(repeats)) repeats++;

  if (stop && repeats >= stop) {
    return { end: { status, reason: `The same calls gave the same results for ${repeats} rounds in a row.` } };
  }
  if (repeats !== nudge || steps.some((step) => step.kind === 'input' && step.label === 'stall')) return undefined;
  return { nudge: 'stall', text };
}

/**
 * Returns a function that gets the calls and results of the round `back` rounds before the last. It reads steps lazily.
 */
function roundsFromEnd(steps: readonly Step[]): (back: number) => string[] | undefined {
  const rounds: string[][] = [];
  let at = steps.length;
  return (back) => {
    let parts: string[] = [];
    while (rounds.length <= back && at > 0) {
      const step = steps[--at] as Step;
      const { kind, message } = step;
      // Waiting for an agent that is still at work repeats nothing, so that round is made unlike any other.
      if (agentsIn(step)?.working.length) parts.push(`step ${step.n}`);
      if (message?.role === 'tool') parts.push(message.content);
      else if (kind === 'model' && message?.role === 'assistant' && message.toolCalls?.length) {
        // Parallel calls finish in any order.
        parts.sort();
        for (const call of message.toolCalls) parts.push(call.name, call.arguments);
        rounds.push(parts);
        parts = [];
      }
    }
    return rounds[back];
  };
}
