// The work that every benchmark gives an agent, and the right answer to it. A job is a name and a number of rounds.

export const TOOL = {
  name: 'work',
  description: 'Do one round of a job',
  parameters: {
    type: 'object',
    properties: {
      job: { type: 'string' },
      round: { type: 'number' },
      spinMs: { type: 'number' },
      bytes: { type: 'number' },
    },
    required: ['job', 'round', 'spinMs', 'bytes'],
    additionalProperties: false,
  },
};

export interface WorkArgs {
  job: string;
  round: number;
  spinMs: number;
  /** The length of the result. */
  bytes: number;
}

/** The model answers a job whose name starts with this only once it is told to. */
export const HELD = 'held-';

const PIECES_PER_ROUND = 20;
const PIECES_PER_ANSWER = 100;
/** A longer gap between two readings of the clock is time in which the thread had no core. */
const DESCHEDULED_MS = 0.2;

/** Spends CPU time, not clock time, or threads that share a core would seem to work at once. */
function spin(ms: number): void {
  for (let spent = 0, last = performance.now(); spent < ms; ) {
    const now = performance.now();
    spent += Math.min(now - last, DESCHEDULED_MS);
    last = now;
  }
}

export function work({ job, round, spinMs, bytes }: WorkArgs): string {
  spin(spinMs);
  return `${job} round ${round} done`.padEnd(bytes, ` and ${round}`);
}

function pieces(first: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => (index === 0 ? first : ` w${index}`));
}

export const roundPieces = (job: string, round: number) => pieces(`${job}#${round}`, PIECES_PER_ROUND);
export const answerPieces = (job: string) => pieces(job, PIECES_PER_ANSWER);

/** What is wrong with an agent's answer, or with all the text that it streamed on the way, if anything is. */
export function findMistake(job: string, rounds: number, seen: { text: string; streamed?: string }) {
  const answer = answerPieces(job).join('');
  if (seen.text !== answer) return `${job} has the wrong answer: ${JSON.stringify(seen.text.slice(0, 120))}`;
  if (seen.streamed === undefined) return undefined;
  const whole = Array.from({ length: rounds }, (_, round) => roundPieces(job, round).join('')).join('') + answer;
  if (seen.streamed === whole) return undefined;
  return `${job} streamed the wrong text (${seen.streamed.length} characters arrived, and ${whole.length} were sent)`;
}
