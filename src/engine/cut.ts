import type { Finding } from '../../machines/engine.js';
import type { Round } from '../ledger/protocol.js';
import { CHARACTERS_PER_TOKEN } from '../models/tokens.js';
import { cutResult, fairShare } from './abridge.js';
import type { Attempt } from './attempt.js';
import { SCRAP } from './compact.js';
import { sizeOf } from './conversation.js';

/** A result is not cut below this many characters, since less would tell the model nothing. */
const MIN_RESULT = 200;

/** The share of the window that a round's results get, once they must be cut. */
const SHARE = 0.5;

function resultsIn({ messages }: Round): string[] {
  return messages.filter(({ role }) => role === 'tool').map(({ content }) => content);
}

/** The round whose results the model has yet to read, if halving them is possible. */
function bulkyRound({ conversation }: Attempt): Round | undefined {
  return conversation.unanswered().find((round) => resultsIn(round).some(({ length }) => length > 2 * MIN_RESULT));
}

/** Whether the newest tool results can be cut, and there is so little else that a summary would not help. */
export function isCuttable(attempt: Attempt, tokens: number): boolean {
  const round = bulkyRound(attempt);
  if (!round) return false;
  const others = attempt.conversation.rounds.slice(0, -1).filter((other) => other !== round);
  return others.reduce((sum, other) => sum + sizeOf(other), 0) <= Math.max(tokens, attempt.window ?? 0) * SCRAP;
}

/** Cuts the newest tool results to half their length or less, the longest first. The ledger keeps them whole. */
export async function cut(attempt: Attempt): Promise<Finding> {
  const { conversation, strategy, window = Number.POSITIVE_INFINITY } = attempt;
  const round = bulkyRound(attempt) as Round;
  const results = resultsIn(round);
  const half = results.reduce((sum, { length }) => sum + length, 0) / 2;
  const length = fairShare(results, Math.min(half, window * SHARE * CHARACTERS_PER_TOKEN));
  // The note on what is left out counts too, or results just over the length would never shrink.
  const shorter = round.messages.map((message) => cutResult(message, Math.max(MIN_RESULT, length - 50)));
  const tokensBefore = conversation.tokens(strategy.overhead);
  conversation.replace(round, shorter);
  const messages = shorter.filter((message, index) => message !== round.messages[index]).length;
  const tokensAfter = conversation.tokens(strategy.overhead);
  attempt.emit({ type: 'context_compacted', messages, tokensBefore, tokensAfter });
  return { type: 'cut' };
}
