// The pace signals, read after each round that ran code.
import type { BlockRun, CodeTurn, PaceSignal } from '../core/code.js';
import type { PACE_NAMES } from './options.js';
import { STALL } from './stall.js';

export const PACE: Record<(typeof PACE_NAMES)[number], PaceSignal> = {
  stall: { count: repeatedRounds, ...STALL },
  'no-edit': {
    count: ({ rounds }) => rounds.length - 1 - rounds.findLastIndex((round) => round.some(mayHaveEdited)),
    nudge: 12,
    text: 'Many rounds have passed with no change to the workspace. If you know enough, make the change or give your answer.',
  },
  churn: {
    count: ({ rounds }) => rounds.filter((round) => round.some((block) => block.changed?.length)).length,
    nudge: 12,
    stop: 16,
    text: 'You have edited the workspace many times without finishing. Find the cause before you edit again.',
  },
  sprawl: {
    count: ({ changed }) => changed.length,
    nudge: 8,
    text: 'Your changes now span many files. Check that the task needs each of them, and undo those that it does not.',
  },
  rounds: {
    count: ({ modelCalls }) => modelCalls,
    nudge: 24,
    stop: 48,
    status: 'max_rounds',
    text: 'This turn is running long. Finish what matters most, check it, and give your answer.',
  },
};

function mayHaveEdited({ changed }: BlockRun): boolean {
  return changed === undefined || changed.length > 0;
}

function repeatedRounds({ rounds }: CodeTurn): number {
  const seen = new Set<string>();
  let repeats = 0;
  for (const round of rounds) {
    const blocks = round.map(({ language, code }) => `${language}\n${code.trim()}`);
    repeats = blocks.every((block) => seen.has(block)) ? repeats + 1 : 0;
    for (const block of blocks) seen.add(block);
  }
  return repeats;
}
