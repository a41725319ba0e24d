import type { Finding, Tally } from '../../machines/engine.js';
import type { Message } from '../core/messages.js';
import { clip } from '../core/text.js';
import type { Round } from '../ledger/protocol.js';
import { estimateTokens } from '../models/tokens.js';
import type { Attempt } from './attempt.js';
import { sizeOf } from './conversation.js';
import { modelStep } from './model-step.js';

/** The share of the window at which to summarise. The rest is room for the reply and for error in the estimate. */
const CROWDED = 0.8;
/** The shares of the window that stay word for word, that one summary request may read, and that a summary may take. */
const KEPT = 0.25;
const READ = 0.6;
const WRITTEN = 0.15;
const MAX_SUMMARY_TOKENS = 4_096;

const INSTRUCTIONS: Message = {
  role: 'system',
  content:
    'Summarise this part of a conversation for the assistant who must carry on without it. Keep what was asked, what was ' +
    'decided, what was done and found, exact names, paths and figures, and what is still to do. Reply with the summary alone.',
};

export function isCrowded({ plan: { model }, conversation, window }: Attempt, tokens: number): boolean {
  if (window === undefined || conversation.rounds.length < 2) return false;
  const replyRoom = Math.min(model.maxOutputTokens ?? 0, window / 2);
  // When the newest round or the fixed part is what crowds the window, summarising a scrap each round would buy nothing.
  return (
    tokens > Math.min(window * CROWDED, window - replyRoom) && total(conversation.rounds.slice(0, -1)) > window * 0.1
  );
}

/** Replaces the oldest rounds, and the summary before them, with a new summary. The ledger keeps the originals. */
export async function compact(attempt: Attempt, tally: Tally): Promise<Finding> {
  const { plan, conversation, strategy } = attempt;
  const tokensBefore = conversation.tokens(strategy.overhead);
  const window = Math.min(attempt.window ?? tokensBefore, tokensBefore) / 2 ** Math.max(0, tally.overflows - 1);
  const older = olderRounds(conversation.rounds, window);
  const through = older.at(-1)?.position;
  if (through === undefined) return { type: 'nothing_to_summarise' };

  const originals = older.flatMap((round) => round.messages);
  const transcript = [
    conversation.summary?.content,
    clip(originals.map(transcribe).join('\n\n'), Math.ceil(window * READ * 4)),
  ];
  const source: Message = { role: 'user', content: transcript.filter(Boolean).join('\n\n') };
  const room = Math.max(64, Math.min(Math.floor(tokensBefore * WRITTEN), MAX_SUMMARY_TOKENS));
  const request = {
    messages: [INSTRUCTIONS, source],
    tools: [],
    maxOutputTokens: Math.min(room, plan.model.maxOutputTokens ?? room),
  };
  const answer = await modelStep(
    attempt,
    tally,
    'summary',
    request,
    estimateTokens(INSTRUCTIONS) + estimateTokens(source),
  );
  if ('type' in answer) return answer;

  // A model that gives no summary must not cost the conversation its past, so the ends of the transcript stand in.
  const blank = answer.reply.refused || answer.reply.text.trim() === '';
  const text = blank ? clip(source.content, room * 4) : answer.reply.text;
  const message: Message = { role: 'user', content: `[Summary of the earlier conversation]\n${text}` };
  const data = { stopReason: answer.reply.stopReason ?? undefined, summary: conversation.summarise(message, through) };
  answer.finish({ message, data, degraded: blank ? 'empty' : undefined });
  const tokensAfter = conversation.tokens(strategy.overhead);
  attempt.emit({ type: 'context_compacted', messages: originals.length, tokensBefore, tokensAfter });
  return { type: 'summarised' };
}

/** The oldest rounds, as many as one request can read, short of the newest. Whole rounds keep each call with its result. */
function olderRounds(view: Round[], window: number): Round[] {
  const newest = view.at(-1);
  const rounds = view.toSorted((a, b) => a.position - b.position);
  const older: Round[] = [];
  let read = 0;
  let left = total(rounds);
  for (const round of rounds) {
    const enough = older.length > 0 && (left <= window * KEPT || read + sizeOf(round) > window * READ);
    if (enough || (round === newest && (round === rounds.at(-1) || older.length > 0))) break;
    older.push(round);
    read += sizeOf(round);
    left -= sizeOf(round);
  }
  return older;
}

function total(rounds: Round[]): number {
  return rounds.reduce((sum, round) => sum + sizeOf(round), 0);
}

function transcribe(message: Message): string {
  if (message.role === 'tool') return `Result of ${message.name}: ${message.content}`;
  const calls = message.role === 'assistant' ? (message.toolCalls ?? []) : [];
  return [`${message.role}: ${message.content}`, ...calls.map((call) => `Called ${call.name}(${call.arguments})`)].join(
    '\n',
  );
}
