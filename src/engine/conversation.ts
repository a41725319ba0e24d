import { parentIdOf } from '../core/ids.js';
import type { Message } from '../core/messages.js';
import type { StepData } from '../core/steps.js';
import type { Ledger, Round } from '../ledger/protocol.js';
import { estimateTokens } from '../models/tokens.js';
import type { CallPlan } from '../threads/protocol.js';

/** An engine's view of a conversation: the latest summary, and the rounds that it does not cover. */
export class Conversation {
  readonly id: string;
  summary: Message | undefined;
  /** How many of the view's tokens the provider has counted. The rest are estimated. */
  counted = 0;
  rounds: Round[] = [];

  readonly #engineId: string;
  readonly #ledger: Ledger;
  /** The position of the next round. */
  #end = 0;
  #loaded: boolean;
  #shared = false;
  /** Anthropic's signed reasoning is valid only after the very messages that it followed. Other providers' must stay. */
  readonly #signsPrefix: boolean;
  /** The rounds before this position were made before the summary. */
  #summaryEnd = Number.NEGATIVE_INFINITY;
  #callIds = new Set<string>();
  #estimate = 0;
  /** How far the provider's last count was from the estimate: the system prompt, the tools, and plain error. */
  #correction: number | undefined;

  constructor(plan: CallPlan, ledger: Ledger) {
    this.id = plan.conversation;
    this.#engineId = plan.engineId;
    this.#ledger = ledger;
    this.#loaded = plan.lastStep === 0;
    this.#signsPrefix = plan.model.api === 'anthropic';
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

  get stale(): boolean {
    return this.#shared || !this.#loaded;
  }

  /** The task of this engine's newest round in view. */
  get latestTask(): string | undefined {
    return this.rounds.findLast(({ nodeId }) => nodeId === this.#engineId)?.taskId;
  }

  /** Reads what this view lacks. */
  async refresh(): Promise<void> {
    if (!this.#loaded) {
      this.#loaded = true;
      const step = await this.#ledger.call('summary', { nodeId: this.#engineId, conversation: this.id });
      const through = step?.data?.summary?.through ?? Number.NEGATIVE_INFINITY;
      this.#summaryEnd = step?.data?.summary?.end ?? Number.NEGATIVE_INFINITY;
      this.#keep(step?.message, ({ position }) => position < 0 && position > through);
      this.#end = Math.max(0, through + 1);
    }
    const news = await this.#ledger.call('rounds', { conversation: this.id, from: this.#end });
    this.#end += news.length;
    // The engine's own latest round goes last, so that the model answers its own task and not a sibling's.
    const own = news.findLastIndex(({ nodeId }) => nodeId === this.#engineId);
    const mine =
      own >= 0 ? news.splice(own, 1) : this.rounds.at(-1)?.nodeId === this.#engineId ? this.rounds.splice(-1) : [];
    if (own < 0) for (const round of mine) this.#estimate -= sizeOf(round);
    for (const round of [...news, ...mine])
      this.#push(round.nodeId === this.#engineId ? round : this.#attributed(round));
  }

  /** Takes a round that the journal has just appended. */
  add(taskId: string, messages: Message[]): void {
    if (!this.stale) this.#push({ nodeId: this.#engineId, taskId, position: this.#end++, messages });
  }

  /** `prompt` is the current task's, which stays in view when the summary has covered its round. */
  messages(taskId: string, prompt: Message): Message[] {
    const messages: Message[] = [];
    if (this.summary) {
      const isPrompt = ({ role, content }: Message) => role === 'user' && content === prompt.content;
      if (!this.rounds.some((round) => round.taskId === taskId && round.messages.some(isPrompt))) messages.push(prompt);
      messages.push(this.summary);
    }
    for (const round of this.rounds) messages.push(...round.messages);
    return messages;
  }

  /** Puts a summary in place of the rounds up to `through`, and returns what the ledger needs to do the same. */
  summarise(summary: Message, through: number): StepData['summary'] {
    this.#summaryEnd = this.#end;
    this.#keep(summary, ({ position }) => position > through);
    return { conversation: this.id, through, end: this.#end };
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

  #push(round: Round): void {
    const moved = round.nodeId !== this.#engineId || round.position < this.#summaryEnd;
    this.rounds.push(moved && this.#signsPrefix ? { ...round, messages: round.messages.map(unsigned) } : round);
    this.#estimate += sizeOf(round);
    for (const message of round.messages) if (message.role === 'tool') this.#callIds.add(message.callId);
  }

  #keep(summary: Message | undefined, kept: (round: Round) => boolean): void {
    const rounds = this.rounds.filter(kept);
    this.summary = summary;
    this.rounds = [];
    this.#callIds.clear();
    this.counted = 0;
    this.#correction = undefined;
    this.#estimate = summary ? estimateTokens(summary) : 0;
    for (const round of rounds) this.#push(round);
  }

  /** Another engine's round, marked as theirs unless it is the owner's, whose conversation this one simply continues. */
  #attributed(round: Round): Round {
    const name = round.nodeId.slice((parentIdOf(round.nodeId)?.length ?? -1) + 1);
    const labels = { user: `[Said to agent ${name}]`, assistant: `[Agent ${name}]` };
    const messages = round.messages.map((message) => {
      if (round.nodeId === this.id || !message.content || !(message.role in labels)) return message;
      return { ...message, content: `${labels[message.role as keyof typeof labels]}\n${message.content}` };
    });
    return { ...round, messages };
  }
}

export function sizeOf(round: Round): number {
  return round.messages.reduce((sum, message) => sum + estimateTokens(message), 0);
}

function unsigned(message: Message): Message {
  return message.role === 'assistant' && message.providerData ? { ...message, providerData: undefined } : message;
}

function intoRounds(history: readonly Message[]): Message[][] {
  const rounds: Message[][] = [];
  for (const message of history) {
    if (message.role === 'tool') rounds.at(-1)?.push(message);
    else rounds.push([message]);
  }
  return rounds;
}
