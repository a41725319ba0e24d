import { randomUUID } from 'node:crypto';
import type { Finding } from '../../machines/engine.js';
import { skipBlock } from '../code/sequence.js';
import { deferred } from '../core/async.js';
import type { AssistantMessage, ToolCall, ToolMessage } from '../core/messages.js';
import { CANCELLED, type Ending, SUSPENDED } from '../core/result.js';
import { type Step, type StepData, type ToolOutcome, UNKNOWN_OUTCOME } from '../core/steps.js';
import { parseJson } from '../core/text.js';
import type { ToolAnswer } from '../threads/protocol.js';
import type { Attempt } from './attempt.js';

const CUT: ToolOutcome = {
  failure: 'cut',
  content: 'Not run: the output limit cut this call off before its arguments were complete. Make it again, shorter.',
};

const among = (names: string[] | 'all', { name }: ToolCall) => names === 'all' || names.includes(name);

/** Answers each call of the open reply, and closes the round unless the task is suspended before all are answered. */
export async function act(attempt: Attempt): Promise<Finding> {
  const round = new OpenRound(attempt, attempt.journal.openReply as Step);
  let steps = await round.answerAll();
  // A call that was left open for a pause must be answered after all if a cancel has overtaken the pause.
  if (attempt.ending && !attempt.ending.waitsFor && steps.includes(undefined)) steps = await round.answerAll();
  round.release();

  if (steps.every((step) => step !== undefined)) attempt.closeRound([round.reply, ...steps]);
  return { type: 'acted', ending: round.ending };
}

class OpenRound {
  readonly calls: ToolCall[];
  /** An ending that one of the calls brought about. */
  ending: Ending | undefined;
  /** Once the task is suspended, the running tools are not waited for: a later attempt finds them again by step. */
  readonly #abandoned = deferred<ToolAnswer>();
  /** The calls that are being answered, and whether each is with the main thread. Kept only if the tree may park. */
  readonly #inHand: Map<string, boolean> | undefined;
  readonly #abandon = () => {
    if (this.attempt.ending?.waitsFor) this.#abandoned.resolve({ ending: this.attempt.ending });
  };

  constructor(
    private readonly attempt: Attempt,
    readonly reply: Step,
  ) {
    this.calls = (reply.message as AssistantMessage).toolCalls ?? [];
    this.#inHand = attempt.plan.parks ? new Map() : undefined;
    attempt.signal.addEventListener('abort', this.#abandon);
  }

  release(): void {
    this.attempt.signal.removeEventListener('abort', this.#abandon);
  }

  /** Each call's finished step, in call order, or nothing for one that is left open. */
  async answerAll(): Promise<(Step | undefined)[]> {
    const { attempt } = this;
    const { steps } = attempt.journal;
    const earlier = new Map(steps.slice(steps.lastIndexOf(this.reply) + 1).map((step) => [step.data?.callId, step]));
    const answers: Promise<Step | undefined>[] = [];
    for (const toolCall of this.calls) {
      const alone = !among(attempt.plan.concurrent, toolCall);
      if (alone && answers.length > 0) await Promise.all(answers);
      this.#inHand?.set(toolCall.id, false);
      const answer = this.#answer(toolCall, earlier.get(toolCall.id)).catch((error) => attempt.fail(error));
      if (this.#inHand)
        void answer.then(() => {
          this.#inHand?.delete(toolCall.id);
          return this.#tellIfAwaiting();
        });
      answers.push(answer);
      if (alone) await answer;
    }
    return Promise.all(answers);
  }

  #fromMain<T>({ id }: ToolCall, request: Promise<T>): Promise<T | ToolAnswer> {
    const answer = Promise.race([request, this.#abandoned.promise]);
    if (!this.#inHand) return answer;
    this.#inHand.set(id, true);
    void this.#tellIfAwaiting();
    return answer.finally(() => this.#inHand?.set(id, false));
  }

  /**
   * Tells the main thread if every unanswered call is waiting on it. Waits a tick first, so that parallel calls have
   * started.
   */
  async #tellIfAwaiting(): Promise<void> {
    await this.attempt.host.reported();
    const inHand = [...(this.#inHand ?? [])];
    if (inHand.length > 0 && inHand.every(([, isWithMain]) => isWithMain))
      this.attempt.notify(
        'awaiting',
        inHand.map(([id]) => id),
      );
  }

  /** `earlier` is the step that has already been made for this call, if there is one. */
  async #answer(toolCall: ToolCall, earlier: Step | undefined): Promise<Step | undefined> {
    const { attempt } = this;
    const { id: callId, name } = toolCall;
    if (earlier && earlier.status !== 'begun') return earlier;

    const isGated = !earlier && among(attempt.plan.gated, toolCall);
    // No one is asked about a reply that a crash could still lose.
    if (isGated) await attempt.journal.settled();
    const data: StepData = { callId, secret: randomUUID() };
    let answer = this.#stopped(earlier);
    if (!answer && this.#isCut(toolCall)) answer = { outcome: CUT };
    if (!answer && !earlier) answer = this.#skipped(toolCall);
    if (!answer && isGated) {
      attempt.waitFor('approval');
      const cleared = await this.#fromMain(toolCall, attempt.request('clear', this.reply.n, toolCall));
      if ('allowed' in cleared) data.allowed = cleared.allowed;
      answer = 'allowed' in cleared ? this.#stopped() : cleared;
      attempt.waitFor('tool');
    }
    if (answer && !answer.outcome) return this.#leaveOpen(answer.ending);

    const step = earlier ?? attempt.journal.newStep('tool', name, data);
    if (!answer && !earlier && !(await attempt.journal.begin(step))) {
      attempt.interrupt(CANCELLED);
      answer = notRun(CANCELLED);
    }
    if (!answer && attempt.ending && !earlier) answer = notRun(attempt.ending);
    answer ??= await this.#fromMain(
      toolCall,
      attempt.request('runTool', { n: step.n, beganAt: step.beganAt, data: step.data }, toolCall),
    );
    if (!answer.outcome && attempt.ending && !attempt.ending.waitsFor) answer = { outcome: UNKNOWN_OUTCOME };
    if (!answer.outcome) return this.#leaveOpen(answer.ending);

    this.ending ??= answer.ending;
    const { content, images, files, ...facts } = answer.outcome;
    const message: ToolMessage = { role: 'tool', callId, name, content };
    if (images) message.images = images;
    if (files) message.files = files;
    if (facts.failure) message.isError = true;
    return attempt.journal.finish(step, {
      status: facts.failure ? 'failed' : 'done',
      message,
      data: { callId, ...facts },
    });
  }

  #leaveOpen(ending: Ending): undefined {
    this.ending ??= ending;
    return undefined;
  }

  /** The answer for a call that comes up after the round has been told to end. */
  #stopped(earlier?: Step): ToolAnswer | undefined {
    const ending = this.attempt.ending ?? this.ending ?? (this.attempt.draining ? SUSPENDED : undefined);
    // Only the main thread knows the outcome of a call that has begun, so such a call is not answered here.
    return ending && (ending.waitsFor || !earlier) ? notRun(ending) : undefined;
  }

  /** Read from the steps, so that a resumed round skips the same blocks. */
  #skipped(toolCall: ToolCall): ToolAnswer | undefined {
    const { plan, journal } = this.attempt;
    if (plan.mode !== 'code') return undefined;
    const answered = journal.steps.slice(journal.steps.lastIndexOf(this.reply) + 1);
    const afterFailure = answered.some(({ kind, status }) => kind === 'tool' && status === 'failed');
    const outcome = skipBlock(this.reply.message?.content ?? '', this.calls.indexOf(toolCall), afterFailure);
    return outcome && { outcome };
  }

  /** Only the last call can have been cut, and empty arguments then mean "not yet", not "none". */
  #isCut(toolCall: ToolCall): boolean {
    return (
      this.reply.data?.failure === 'length' &&
      toolCall === this.calls.at(-1) &&
      parseJson(toolCall.arguments) === undefined
    );
  }
}

function notRun(ending: Ending): ToolAnswer {
  if (ending.waitsFor) return { ending };
  return { outcome: { failure: 'cancelled', content: `Not run: the call had already ended (${ending.status}).` } };
}
