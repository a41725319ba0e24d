// One caller's operations on one conversation, for any protocol. The ledger rejects a caller who is not the owner.
import { conversationAt } from '../agents/conversation.js';
import { sourceOf } from '../agents/office.js';
import type { Source } from '../agents/reading.js';
import type { Conversation } from '../agents/types.js';
import { refuse } from '../core/check.js';
import { checkName } from '../core/ids.js';
import type { Wait } from '../core/waits.js';
import type { PostEntry } from '../ledger/inbox.js';
import { withoutInstructions } from '../runtime/call/requests.js';
import type { Prompt } from './body.js';
import { followReply, readReplies } from './follow.js';
import type { Caller } from './options.js';
import { notFound } from './problems.js';
import type { Part } from './reply.js';
import type { Site } from './site.js';

/** An approval takes a decision, and any other wait a value. Either may be denied. */
export type Answer = { value: unknown } | { approved: boolean; reason?: string };

/** How many posts a page of history has. Clients ask for older ones with `before`. */
const PAGE = 200;

export class Visit {
  readonly conversation: Conversation;
  readonly #source: Source;
  readonly #owned: { runId: string; owner: string };
  #hasPosted = false;

  constructor(
    readonly site: Site,
    readonly caller: Caller,
    agent: string,
    id: string,
  ) {
    if (!site.agents.includes(agent)) throw notFound();
    const { owner } = caller;
    this.conversation = conversationAt(site.office, agent, id, { owner, ownersLimit: site.limits.posts });
    this.#source = sourceOf(site.office, agent, id, owner);
    this.#owned = { runId: this.conversation.id, owner };
  }

  /** Idempotent: posting the same id and prompt again adds nothing. */
  async post(taskId: string, { text, images, files }: Prompt): Promise<void> {
    checkName(taskId, "The message's id");
    const { context, accounts } = this.caller;
    await this.conversation.post(text, { taskId, images, files, context, accounts });
    this.#hasPosted = true;
  }

  /** Posts in place of an earlier post and all that came after it. */
  async replace(earlier: string, taskId: string, prompt: Prompt): Promise<void> {
    checkName(taskId, "The message's id");
    if (await this.find(earlier)) {
      const { owner } = this.caller;
      // Check the limit first, so that nothing is cancelled or rewound for a post that is then refused. An open post in
      // this conversation is about to be cancelled, so it does not count.
      const ownersLimit = this.site.limits.posts + ((await this.#isBusy()) ? 1 : 0);
      await this.#source.ledger.call('checkRoom', { owner, ownersLimit });
      await this.cancel();
      await this.conversation.rewind({ before: earlier });
    }
    await this.post(taskId, prompt);
  }

  /** Cancels one post, or by default all that are due. Posts that the program has scheduled for later are kept. */
  async cancel(taskId?: string): Promise<void> {
    await this.#source.ledger.call('cancelPosts', { ...this.#owned, taskId });
    this.#source.watch.ring(this.conversation.id);
  }

  #isBusy(): Promise<boolean> {
    return this.#source.ledger.call('needsProcess', this.#owned);
  }

  /** Finds a post by its task id, or by default the one that is running or is next to run. */
  find(taskId?: string): Promise<Omit<PostEntry, 'prompt'> | undefined> {
    if (taskId !== undefined) checkName(taskId, "The message's id");
    return this.#source.ledger.call('findEntry', { ...this.#owned, taskId });
  }

  /**
   * Answers each of the owner's open waits for which `answerTo` has an answer. Answers to any other wait are ignored.
   */
  async answerOpen(answerTo: (wait: Wait) => Answer | undefined): Promise<void> {
    const open = (await this.conversation.waits()).filter(this.site.isForOwner);
    const answers = open.map((wait) => ({ wait, answer: answerTo(wait) }));
    await Promise.all(answers.map(({ wait, answer }) => answer && this.answer(wait, answer)));
  }

  /** For a wait that is known to be the caller's. */
  async answer({ id, kind }: Wait, answer: Answer): Promise<void> {
    const { runtime } = this.site;
    if (kind === 'approval') {
      if ('value' in answer) refuse('An approval takes { "approved": true } or { "approved": false }.');
      await (answer.approved ? runtime.approve(id) : runtime.deny(id, answer.reason));
    } else if ('value' in answer) await runtime.answer(id, answer.value);
    else
      await this.#source.ledger.call('decide', {
        id,
        declines: true,
        approved: false,
        reason: answer.reason || 'the user declined',
      });
    this.#source.watch.ring(this.conversation.id);
  }

  /** Rejects at once if there is no such post. */
  async reply(taskId: string, signal: AbortSignal): Promise<AsyncGenerator<Part[]>> {
    const entry = await this.find(taskId);
    if (!entry) throw notFound();
    return followReply(this.#source, entry, { isForOwner: this.site.isForOwner, signal, supersedes: this.#hasPosted });
  }

  async history(before?: string): Promise<(PostEntry & { parts: Part[] })[]> {
    if (before !== undefined) checkName(before, 'before');
    const entries = await this.#source.ledger.call('history', { ...this.#owned, before, limit: PAGE });
    const replies = await readReplies(this.#source, entries, this.site.isForOwner);
    return entries.map((entry) => ({
      ...entry,
      prompt: { ...entry.prompt, content: withoutInstructions(entry.prompt.content) },
      parts: replies.get(entry.taskId) ?? [],
    }));
  }

  async firstPrompt(): Promise<string> {
    const [first] = await this.#source.ledger.call('history', { ...this.#owned, first: true, limit: 1 });
    return withoutInstructions(first?.prompt.content ?? '');
  }

  async mustExist(): Promise<void> {
    if (!(await this.#source.ledger.call('isThere', this.#owned))) throw notFound();
  }
}
