import { parentIdOf } from '../core/ids.js';
import { hasAttachments, type Message } from '../core/messages.js';
import type { Step, StepData } from '../core/steps.js';
import type { Ledger, Round } from '../ledger/protocol.js';
import { estimateTokens } from '../models/tokens.js';
import type { CallPlan } from '../threads/protocol.js';
import { agedOut, withheld } from './abridge.js';

/** An engine's view of a conversation: the latest summary, and the rounds that it does not cover. The ledger has them whole. */
export class Conversation {
  readonly id: string;
  summary: Message | undefined;
  /** The position of the last round that the summary covers. */
  through = Number.NEGATIVE_INFINITY;
  /** Another engine's summary has shortened the view since the last request. */
  relieved = false;
  /** The ledger has changed rounds that are in this view, so the next task must read it anew. */
  outdated = false;
  /** How many of the view's tokens the provider has counted. The rest are estimated. */
  counted = 0;
  rounds: Round[] = [];

  readonly #engineId: string;
  readonly #ledger: Ledger;
  /** The position of the next round. */
  #end = 0;
  #loaded: boolean;
  #shared = false;
  /** The rounds before this position followed other messages than they now do. */
  #rewrittenEnd = Number.NEGATIVE_INFINITY;
  #hasNewAttachments = false;
  #callIds = new Set<string>();
  #estimate = 0;
  /** How far the provider's last count was from the estimate: the system prompt, the tools, and plain error. */
  #correction: number | undefined;

  constructor(plan: CallPlan, ledger: Ledger) {
    this.id = plan.conversation;
    this.#engineId = plan.engineId;
    this.#ledger = ledger;
    this.#loaded = plan.lastStep === 0;
    // The caller's history has the positions before 0, so that a summary can cover it like any other rounds.
    const history = intoRounds(plan.history ?? []);
    for (const [index, messages] of history.entries()) {
      this.#push({ nodeId: plan.engineId, taskId: '', position: index - history.length, messages });
    }
  }

  /** From now on only the ledger knows the order of the rounds. */
  share(): void {
    if (this.#shared) return;
    this.#shared = true;
    this.#loaded = false;
  }

  get shared(): boolean {
    return this.#shared;
  }

  get stale(): boolean {
    return this.#shared || !this.#loaded;
  }

  /** The task of this engine's newest round in view. */
  get latestTask(): string | undefined {
    return this.rounds.findLast(({ nodeId }) => nodeId === this.#engineId)?.taskId;
  }

  /** Reads what this view lacks. */
  async refresh(): Promise<void> {
    // A new view skips what the summary covers. One in use reads on, since its own latest round may be among that.
    const [step, news] = await Promise.all([
      this.#ledger.call('summary', { conversation: this.id }),
      this.#ledger.call('rounds', { conversation: this.id, from: this.#loaded ? this.#end : undefined }),
    ]);
    if (!this.#loaded) {
      this.#end = 0;
      this.#rebuild(this.rounds.filter(({ position }) => position < 0));
      this.#adopt(step);
      this.#end = Math.max(0, this.through + 1);
      this.#loaded = true;
    }
    this.#end += news.length;
    // The engine's own latest round goes last, so that the model answers its own task and not a sibling's.
    const own = news.findLastIndex(({ nodeId }) => nodeId === this.#engineId);
    const mine =
      own >= 0 ? news.splice(own, 1) : this.rounds.at(-1)?.nodeId === this.#engineId ? this.rounds.splice(-1) : [];
    if (own < 0) for (const round of mine) this.#estimate -= sizeOf(round);
    for (const round of [...news, ...mine].map(withheld))
      this.#push(round.nodeId === this.#engineId ? round : this.attributed(round));
    if (this.#adopt(step)) this.relieved = true;
  }

  /** Takes a round that the journal has just appended. */
  add(taskId: string, messages: Message[]): void {
    if (!this.stale) this.#push({ nodeId: this.#engineId, taskId, position: this.#end++, messages });
  }

  /** `prompt` is the current task's, which stays in view when the summary has covered its round. `reminder` follows the summary. */
  messages(taskId: string, prompt: Message, reminder?: Message): Message[] {
    // Not `flatMap`, which is several times slower, and this runs over the whole view for each request.
    const messages: Message[] = [];
    for (const round of this.rounds) messages.push(...round.messages);
    if (!this.summary) return messages;
    const earlier = reminder ? [this.summary, reminder] : [this.summary];
    // A sibling's summary may have covered all of the task, and the model answers what comes last.
    if (this.#shared && this.rounds.at(-1)?.nodeId !== this.#engineId) return [...earlier, ...messages, prompt];
    const isPrompt = ({ role, content }: Message) => role === 'user' && content === prompt.content;
    const inView = this.rounds.some((round) => round.taskId === taskId && round.messages.some(isPrompt));
    return inView ? [...earlier, ...messages] : [prompt, ...earlier, ...messages];
  }

  /** This engine's rounds, or one task's, that end in something that the model has not replied to. */
  unanswered(taskId?: string): Round[] {
    const own = this.rounds.filter((round) => round.nodeId === this.#engineId && (!taskId || round.taskId === taskId));
    const replied = own.findLastIndex(({ messages }) => messages[0]?.role === 'assistant');
    return own.slice(Math.max(0, replied)).filter(({ messages }) => messages.at(-1)?.role !== 'assistant');
  }

  /** Puts a summary in place of the rounds up to `through`, and returns what the ledger needs to do the same. */
  summarise(summary: Message, through: number, end = this.#end): StepData['summary'] {
    const newest = this.rounds.at(-1);
    // The round that the model is to answer stays, even if a shared summary reaches past it.
    const stays = this.#shared && newest?.nodeId === this.#engineId ? newest : undefined;
    this.summary = summary;
    this.through = through;
    this.#rewrittenEnd = end;
    this.#correction = undefined;
    this.#rebuild(this.rounds.filter((round) => round.position > through || round === stays));
    return { conversation: this.id, through, end };
  }

  /** Shows other messages in place of those of a round that has had no reply. */
  replace(round: Round, messages: Message[]): void {
    this.#rebuild(this.rounds.map((each) => (each === round ? { ...round, messages } : each)));
  }

  /** Leaves out the oldest images and files if there are too many, but not those of this task's prompt. */
  ageAttachments(taskId: string): void {
    const isPrompt = (round: Round) =>
      round.nodeId === this.#engineId && round.taskId === taskId && round.messages[0]?.role === 'user';
    const rounds = this.#hasNewAttachments && agedOut(this.rounds, isPrompt);
    if (rounds) {
      this.#rewrittenEnd = this.#end;
      this.#rebuild(rounds);
    }
    this.#hasNewAttachments = false;
  }

  /** Whether a call may keep the id that the provider gave it. Sharers cannot see each other's ids in time, so none may. */
  claimCallId(id: string): boolean {
    return !this.#shared && !this.#callIds.has(id) && Boolean(this.#callIds.add(id));
  }

  /** The size of the next request. `overhead` is a guess at what it holds besides, used until the provider has counted. */
  tokens(overhead: number): number {
    return Math.max(0, this.#estimate + (this.#correction ?? overhead));
  }

  /** The provider's count for a request made of the view as it is now. */
  measured(inputTokens: number): void {
    this.counted = inputTokens;
    this.#correction = inputTokens - this.#estimate;
  }

  /** A round marked as its engine's, unless that is the owner, whose conversation the others simply continue. */
  attributed(round: Round): Round {
    const name = round.nodeId.slice((parentIdOf(round.nodeId)?.length ?? -1) + 1);
    const labels = { user: `[Said to agent ${name}]`, assistant: `[Agent ${name}]` };
    const messages = round.messages.map((message) => {
      if (round.nodeId === this.id || !message.content || !(message.role in labels)) return message;
      return { ...message, content: `${labels[message.role as keyof typeof labels]}\n${message.content}` };
    });
    return { ...round, messages };
  }

  /** Takes a stored summary, whoever wrote it, if it covers more than the one in view. */
  #adopt(step: Step | undefined): boolean {
    const span = step?.data?.summary;
    if (!step?.message || !span || span.through <= this.through) return false;
    this.summarise(step.message, span.through, Math.max(span.end ?? 0, this.#end));
    return true;
  }

  #push(round: Round): void {
    const moved = round.nodeId !== this.#engineId || round.position < this.#rewrittenEnd;
    this.rounds.push(
      moved && round.messages.some(signsPrefix) ? { ...round, messages: round.messages.map(unsigned) } : round,
    );
    this.#estimate += sizeOf(round);
    for (const message of round.messages) {
      if (message.role === 'tool') this.#callIds.add(message.callId);
      if (hasAttachments(message)) this.#hasNewAttachments = true;
    }
  }

  #rebuild(rounds: Round[]): void {
    this.rounds = [];
    this.#callIds.clear();
    this.counted = 0;
    this.#estimate = this.summary ? estimateTokens(this.summary) : 0;
    for (const round of rounds) this.#push(round);
  }
}

export function sizeOf(round: Round): number {
  return round.messages.reduce((sum, message) => sum + estimateTokens(message), 0);
}

/** Anthropic's signed reasoning is valid only after the very messages that it followed. Other providers' must stay. */
function signsPrefix(message: Message): boolean {
  return (
    message.role === 'assistant' && /^anthropic:|^ai-sdk:.*(anthropic|claude)/.test(Object(message.providerData).origin)
  );
}

function unsigned(message: Message): Message {
  return signsPrefix(message) ? ({ ...message, providerData: undefined } as Message) : message;
}

function intoRounds(history: readonly Message[]): Message[][] {
  const rounds: Message[][] = [];
  for (const message of history) {
    if (message.role === 'tool') rounds.at(-1)?.push(message);
    else rounds.push([message]);
  }
  return rounds;
}
