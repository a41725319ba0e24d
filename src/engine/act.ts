import type { Next } from '../../machines/engine.js';
import { deferred } from '../core/async.js';
import type { AssistantMessage, ToolCall, ToolMessage } from '../core/messages.js';
import { type Ending, SUSPENDED } from '../core/result.js';
import { argumentsOf, type Step, type ToolOutcome, UNKNOWN_OUTCOME } from '../core/steps.js';
import { parseJson } from '../core/text.js';
import type { ToolAnswer } from '../threads/protocol.js';
import type { Call } from './call.js';

const CUT: ToolOutcome = {
  failure: 'cut',
  content: 'Not run: the output limit cut this call off before its arguments were complete. Make it again, shorter.',
};

const among = (names: string[] | 'all', { name }: ToolCall) => names === 'all' || names.includes(name);

/** Answers each call of the open reply, and closes the round unless an open ending leaves some for later. */
export async function act(call: Call): Promise<Next> {
  const round = new OpenRound(call, call.journal.openReply as Step);
  let steps = await round.answerAll();
  // A call that was left open for a pause must be answered after all if a cancel has overtaken the pause.
  if (call.ending && !call.ending.open && steps.includes(undefined)) steps = await round.answerAll();
  round.release();

  if (steps.every((step) => step !== undefined)) {
    call.closeRound([round.reply, ...steps]);
    call.unreviewed = true;
  }
  const ending = call.ending ?? round.ending;
  return ending ? { type: 'end', ending } : { type: 'prepare' };
}

class OpenRound {
  readonly calls: ToolCall[];
  /** An ending that one of the calls brought about. */
  ending: Ending | undefined;
  /** After an open ending the running tools are not waited for: a later attempt finds them again by step. */
  readonly #abandoned = deferred<ToolAnswer>();
  readonly #abandon = () => {
    if (this.call.ending?.open) this.#abandoned.resolve({ ending: this.call.ending });
  };

  constructor(
    private readonly call: Call,
    readonly reply: Step,
  ) {
    this.calls = (reply.message as AssistantMessage).toolCalls ?? [];
    call.signal.addEventListener('abort', this.#abandon);
  }

  release(): void {
    this.call.signal.removeEventListener('abort', this.#abandon);
  }

  /** Each call's finished step, in call order, or nothing for one that is left open. */
  async answerAll(): Promise<(Step | undefined)[]> {
    const { call } = this;
    const { steps } = call.journal;
    const earlier = new Map(steps.slice(steps.lastIndexOf(this.reply) + 1).map((step) => [step.data?.callId, step]));
    const answers: Promise<Step | undefined>[] = [];
    for (const toolCall of this.calls) {
      const alone = !among(call.plan.concurrent, toolCall);
      if (alone && answers.length > 0) await Promise.all(answers);
      const answer = this.#answer(toolCall, earlier.get(toolCall.id)).catch((error) => call.fail(error));
      answers.push(answer);
      if (alone) await answer;
    }
    return Promise.all(answers);
  }

  /** `earlier` is the step that has already been made for this call, if there is one. */
  async #answer(toolCall: ToolCall, earlier: Step | undefined): Promise<Step | undefined> {
    const { call } = this;
    const { id: callId, name } = toolCall;
    if (earlier && earlier.status !== 'begun') return earlier;

    let answer = this.#stopped(earlier);
    if (!answer && this.#isCut(toolCall)) answer = { outcome: CUT };
    if (!answer && !earlier && among(call.plan.gated, toolCall)) {
      call.waitFor('approval');
      answer =
        (await Promise.race([call.request('clear', this.reply.n, toolCall), this.#abandoned.promise])) ??
        this.#stopped();
      call.waitFor('tool');
    }
    if (answer && !answer.outcome) return this.#leaveOpen(answer.ending);

    const step = earlier ?? call.journal.newStep('tool', name, { callId });
    if (!answer && !earlier) await call.journal.begin(step);
    call.emit({ type: 'tool_start', callId, name, args: argumentsOf(toolCall) });
    if (!answer && call.ending && !earlier) answer = notRun(call.ending);
    answer ??= await Promise.race([
      call.request('runTool', { n: step.n, beganAt: step.beganAt }, toolCall),
      this.#abandoned.promise,
    ]);
    if (!answer.outcome && call.ending && !call.ending.open) answer = { outcome: UNKNOWN_OUTCOME };
    if (!answer.outcome) return this.#leaveOpen(answer.ending);

    this.ending ??= answer.ending;
    const { content, ...facts } = answer.outcome;
    const message: ToolMessage = { role: 'tool', callId, name, content };
    if (facts.failure) message.isError = true;
    return call.journal.finish(step, {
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
    const ending = this.call.ending ?? this.ending ?? (this.call.draining ? SUSPENDED : undefined);
    // What became of a call that was begun, only the main thread knows.
    return ending && (ending.open || !earlier) ? notRun(ending) : undefined;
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
  if (ending.open) return { ending };
  return { outcome: { failure: 'cancelled', content: `Not run: the call had already ended (${ending.status}).` } };
}
