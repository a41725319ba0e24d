import type { Finding, Tally } from '../../machines/engine.js';
import { abortable } from '../core/async.js';
import { hasAttachments, type Message } from '../core/messages.js';
import { clip } from '../core/text.js';
import type { Round } from '../ledger/protocol.js';
import { type AttachmentEncoders, attachedParts } from '../models/attachments/parts.js';
import { maxOutputTokensOf } from '../models/providers/models.js';
import { flawOf } from '../models/providers/stop-reasons.js';
import { CHARACTERS_PER_TOKEN, estimateTokens } from '../models/tokens.js';
import { fairShare } from './abridge.js';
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

/** Less than this share of the window is not worth a summary. */
export const SCRAP = 0.1;

function instructions(tokens: number): Message {
  const content =
    'Summarise this part of a conversation for the assistant who must carry on without it. Keep what was asked, what was ' +
    'decided, what was done and found, exact names, paths and figures, and what is still to do. ' +
    `Reply with the summary alone, in at most ${Math.floor(tokens / 2)} words.`;
  return { role: 'system', content };
}

export function isCrowded({ target: { model }, conversation, window }: Attempt, tokens: number): boolean {
  if (window === undefined || conversation.rounds.length < 2) return false;
  const replyRoom = Math.min(model.maxOutputTokens ?? 0, window / 2);
  // When the newest round or the fixed part is what crowds the window, summarising a scrap each round would buy nothing.
  return (
    tokens > Math.min(window * CROWDED, window - replyRoom) && total(conversation.rounds.slice(0, -1)) > window * SCRAP
  );
}

/** Shortens the view with a summary. Engines that share a conversation take turns, so that one summary serves them all. */
export async function compact(attempt: Attempt, tally: Tally): Promise<Finding> {
  const { conversation } = attempt;
  if (conversation.shared && !conversation.relieved) {
    if (!attempt.summarising) await abortable(attempt.request('awaitSummaryTurn', conversation.id), attempt.signal);
    attempt.summarising = true;
    await conversation.refresh();
  }
  const finding: Finding = conversation.relieved ? { type: 'summarised' } : await summarise(attempt, tally);
  conversation.relieved = false;
  // The lock is kept for a retry, or each waiting engine would repeat the request that has just failed.
  if (attempt.summarising && finding.type === 'summarised') {
    await attempt.journal.settled();
    attempt.endSummaryTurn();
  }
  return finding;
}

/** Replaces the oldest rounds, and the summary before them, with a new summary. The ledger keeps the originals. */
async function summarise(attempt: Attempt, tally: Tally): Promise<Finding> {
  const { plan, conversation, strategy } = attempt;
  const tokensBefore = conversation.tokens(strategy.overhead);
  const window = Math.min(attempt.window ?? tokensBefore, tokensBefore) / 2 ** Math.max(0, tally.overflows - 1);
  const older = olderRounds(conversation.rounds, conversation.through, window);
  const through = older.at(-1)?.position;
  if (through === undefined) return { type: 'nothing_to_summarise' };

  // The others will read this summary too, so this engine's words need its name as much as theirs do.
  const named = (round: Round) =>
    conversation.shared && round.nodeId === plan.engineId ? conversation.attributed(round) : round;
  const originals = older.flatMap((round) => named(round).messages).map(transcribe);
  const excerpts = (tokens: number) => fit(originals, Math.ceil(tokens * CHARACTERS_PER_TOKEN));
  const earlier = conversation.summary ? `${conversation.summary.content}\n\n` : '';
  const room = Math.max(64, Math.min(Math.floor(tokensBefore * WRITTEN), MAX_SUMMARY_TOKENS));
  const messages: Message[] = [instructions(room), { role: 'user', content: earlier + excerpts(window * READ) }];
  const tokens = messages.reduce((sum, message) => sum + estimateTokens(message), 0);
  const request = { messages, tools: [], maxOutputTokens: outputLimit(attempt, tally, room, tokens) };
  const answer = await modelStep(attempt, tally, 'summary', request, tokens);
  if ('type' in answer) return answer;

  const { reply } = answer;
  const stopReason = reply.stopReason ?? undefined;
  const flaw = reply.refused ? 'refusal' : (flawOf(stopReason, false) ?? (reply.text.trim() ? undefined : 'empty'));
  if (flaw && !tally.lastSummary) {
    answer.finish({ status: 'failed', data: { failure: flaw, stopReason } });
    return { type: 'summary_incomplete' };
  }

  // A model that gives no whole summary must not cost the conversation its past, so excerpts are used instead.
  const content = flaw
    ? `[Excerpts from the earlier conversation, which could not be summarised]\n${clip(earlier, room * CHARACTERS_PER_TOKEN)}${excerpts(room)}`
    : `[Summary of the earlier conversation]\n${reply.text}`;
  const message: Message = { role: 'user', content };
  const data = { stopReason, summary: conversation.summarise(message, through) };
  answer.finish({ message, data, degraded: flaw && 'summary_incomplete' });
  const tokensAfter = conversation.tokens(strategy.overhead);
  attempt.emit({ type: 'context_compacted', messages: originals.length, tokensBefore, tokensAfter });
  return { type: 'summarised' };
}

/** Reasoning counts against the limit, so each further try gets four times the room, as far as the model has it. */
function outputLimit({ target: { model }, window }: Attempt, tally: Tally, room: number, input: number): number {
  if (tally.incomplete === 0) return Math.min(room, model.maxOutputTokens ?? room);
  const free = window === undefined ? Number.POSITIVE_INFINITY : Math.max(room, Math.floor(window * 0.95) - input);
  const wanted = Math.max(room, 1_024) * 4 ** tally.incomplete;
  return Math.min(wanted, free, model.maxOutputTokens ?? maxOutputTokensOf(model.name) ?? 4 * MAX_SUMMARY_TOKENS);
}

/** The texts in about `room` characters. The longest lose their middles first, so that some of every text is kept. */
function fit(texts: string[], room: number): string {
  const share = Math.max(100, fairShare(texts, room));
  return clip(texts.map((text) => clip(text, share)).join('\n\n'), Math.ceil(room * 1.1));
}

/** The oldest rounds after `covered`, as many as one request can read, short of the newest. Whole rounds keep each call with its result. */
function olderRounds(view: Round[], covered: number, window: number): Round[] {
  const rounds = view.filter(({ position }) => position > covered).sort((a, b) => a.position - b.position);
  const older: Round[] = [];
  let read = 0;
  let left = total(rounds);
  for (const round of rounds) {
    const enough = older.length > 0 && (left <= window * KEPT || read + sizeOf(round) > window * READ);
    if (enough || (round === view.at(-1) && round === rounds.at(-1))) break;
    older.push(round);
    read += sizeOf(round);
    left -= sizeOf(round);
  }
  return older;
}

function total(rounds: Round[]): number {
  return rounds.reduce((sum, round) => sum + sizeOf(round), 0);
}

const IN_WORDS: AttachmentEncoders<string> = {
  text: (text) => text,
  image: () => '[An image]',
  pdf: ({ name }) => `[The file ${name}]`,
};

function transcribe(message: Message): string {
  const attached = hasAttachments(message) ? attachedParts(message, IN_WORDS) : [];
  const content = [message.content, ...attached].join('\n');
  if (message.role === 'tool') return `Result of ${message.name}: ${content}`;
  const calls = message.role === 'assistant' ? (message.toolCalls ?? []) : [];
  return [`${message.role}: ${content}`, ...calls.map((call) => `Called ${call.name}(${call.arguments})`)].join('\n');
}
