// A reply's later blocks are written before the earlier ones have run, so they are skipped after a block that failed or
// a result that the model made up.
import type { ToolOutcome } from '../core/steps.js';
import { isRunnable, parseReply } from './parse/reply.js';

/** The start of a result, as the model is shown one or as it imagines it. */
const RESULT = /^[ *#]{0,8}(?:Result \d+\**:|Exit code:? \d|Observation\**:|<tool_(?:response|result)>).*/gim;
const MAX_RESULTS_READ = 8;

/** The answer for the reply's block at `index`, if it is not to run. */
export function skipBlock(reply: string, index: number, afterFailure: boolean): ToolOutcome | undefined {
  if (afterFailure) return skipped('an earlier block of this reply did not succeed');
  if (index > 0 && index >= blocksBeforeResult(reply)) return skipped('it follows a result that you made up');
  return undefined;
}

function skipped(why: string): ToolOutcome {
  const content = `Not run: ${why}. Read the real results, and send this block again if it still applies.`;
  return { failure: 'skipped', content, notes: { changes: [] } };
}

function blocksBeforeResult(reply: string): number {
  const blocks = parseReply(reply, false).filter(isRunnable);
  for (const { 0: line, index } of [...reply.matchAll(RESULT)].slice(0, MAX_RESULTS_READ)) {
    if (blocks.some(({ code }) => code.includes(line))) continue;
    const before = parseReply(reply.slice(0, index), false).filter(isRunnable).length;
    if (before > 0) return before;
  }
  return Infinity;
}
