// A reply as the AI SDK's UI message stream.
import { headOf } from '../../core/text.js';
import type { Ask, Call, End, Part } from '../reply.js';
import type { Translation } from '../stream.js';
import type { AgentProgress } from './progress.js';

export type Chunk = { type: string; [field: string]: unknown };

const PREVIEW_LENGTH = 500;
const REPLY_SUFFIX = '-reply';
const REPLACED = 'This reply has been replaced. Reload the conversation.';

const FINISH_REASONS: Record<string, string> = {
  length: 'length',
  max_tokens: 'length',
  max_output_tokens: 'length',
  content_filter: 'content-filter',
  refusal: 'content-filter',
};

export const replyIdOf = (taskId: string) => taskId + REPLY_SUFFIX;

export const taskIdOf = (replyId: string) =>
  replyId.endsWith(REPLY_SUFFIX) ? replyId.slice(0, -REPLY_SUFFIX.length) : replyId;

/** With `providerExecuted`, the client neither runs the call nor sends the reply back once it has a result. */
function inputOf({ id, name, args }: Call, providerExecuted: boolean): Chunk {
  return { type: 'tool-input-available', toolCallId: id, toolName: name, input: args, providerExecuted };
}

export class UiStream implements Translation {
  readonly headers = { 'x-vercel-ai-ui-message-stream': 'v1' };
  readonly trailer = 'data: [DONE]\n\n';
  readonly #shownCalls = new Set<string>();
  readonly #agents = new Map<string, AgentProgress>();
  #open: 'text' | 'reasoning' | undefined;
  #steps = 0;
  /** What this step has shown besides text. `reset-step` clears the whole step, so these are then sent again. */
  #besidesText: Chunk[] = [];

  /**
   * A client that answers a wait adds what it is sent to the message that it has, which has `knownSteps` steps. The last
   * of those is cleared and sent afresh, so it does not matter how much of it had arrived.
   */
  constructor(
    private readonly taskId: string,
    private readonly knownSteps = 0,
  ) {}

  start(): Chunk[] {
    return [{ type: 'start', messageId: replyIdOf(this.taskId) }];
  }

  *translate(part: Part): Generator<Chunk> {
    for (const chunk of this.#chunksOf(part)) {
      if (this.#steps >= this.knownSteps || chunk.type === 'error') yield chunk;
      // The client's message is not this reply. After a `finish` it would send its answers again, without end.
      else if (chunk.type === 'finish') yield { type: 'error', errorText: REPLACED };
    }
  }

  *#chunksOf(part: Part): Generator<Chunk> {
    if (part.type === 'step') {
      yield* this.#finishStep();
      this.#besidesText = [];
      return yield { type: ++this.#steps === this.knownSteps ? 'reset-step' : 'start-step' };
    }
    if (part.type === 'reset') {
      this.#open = undefined;
      return yield* [{ type: 'reset-step' }, ...this.#besidesText];
    }
    if (part.type === 'end') return yield* this.#end(part);
    if ((part.type === 'text' || part.type === 'reasoning') && !part.agent) {
      if (this.#open !== part.type) yield* [...this.#closeText(), { type: `${part.type}-start`, id: part.type }];
      this.#open = part.type;
      return yield { type: `${part.type}-delta`, id: part.type, delta: part.text };
    }
    if (part.type === 'call' && !part.call.agent) yield* this.#closeText();
    for (const chunk of this.#activity(part)) {
      this.#besidesText.push(chunk);
      yield chunk;
    }
  }

  *#activity(part: Part): Generator<Chunk> {
    if (part.type === 'agent') {
      const { id, ...agent } = part.agent;
      yield this.#progress(id, agent);
    } else if (part.type === 'text' && part.agent) {
      yield this.#progress(part.agent, { text: headOf(part.text, PREVIEW_LENGTH) });
    } else if (part.type === 'call') {
      const { agent, name } = part.call;
      if (agent) yield this.#progress(agent, { tool: name, toolCalls: (this.#agents.get(agent)?.toolCalls ?? 0) + 1 });
      else yield* this.#show(part.call);
    } else if (part.type === 'answered') {
      yield* part.decision ? this.#ask(part) : this.#show(part.call);
      if (part.decision) yield { type: 'tool-approval-response', approvalId: part.wait.id, ...part.decision };
    } else if (part.type === 'result' && this.#shownCalls.delete(part.call.id)) {
      const { call, output = null, error, isDenied } = part;
      const known = { toolCallId: call.id, providerExecuted: true };
      if (isDenied) yield { type: 'tool-output-denied', toolCallId: call.id };
      else if (error) yield { type: 'tool-output-error', ...known, errorText: error };
      else yield { type: 'tool-output-available', ...known, output };
    }
  }

  /** A sub-agent's call is shown only if its owner has been asked about it. */
  *#show(call: Call): Generator<Chunk> {
    if (!this.#shownCalls.has(call.id)) yield inputOf(call, true);
    this.#shownCalls.add(call.id);
  }

  *#ask({ wait, call }: Ask): Generator<Chunk> {
    const { id: waitId, kind, data, dueAt } = wait;
    if (kind !== 'approval') return yield { ...inputOf(call, false), toolMetadata: { waitId, data, dueAt } };
    yield* this.#show(call);
    yield { type: 'tool-approval-request', toolCallId: call.id, approvalId: waitId };
  }

  #progress(id: string, change: Partial<AgentProgress>): Chunk {
    const data = { name: id, status: 'running' as const, toolCalls: 0, ...this.#agents.get(id), ...change };
    this.#agents.set(id, data);
    return { type: 'data-agent', id, data };
  }

  *#closeText(): Generator<Chunk> {
    if (this.#open) yield { type: `${this.#open}-end`, id: this.#open };
    this.#open = undefined;
  }

  *#finishStep(): Generator<Chunk> {
    yield* this.#closeText();
    if (this.#steps > 0) yield { type: 'finish-step' };
  }

  *#end(end: End): Generator<Chunk> {
    const { status } = end;
    // Only now, so that a replay never has the client answer a wait that has ended.
    if (status === 'waiting') for (const ask of end.asks) yield* this.#ask(ask);
    yield* this.#finishStep();
    if (status === 'failed') {
      yield { type: 'message-metadata', messageMetadata: { status, error: end.problem } };
      yield { type: 'error', errorText: end.problem.message };
    } else if (status === 'completed') {
      const finishReason = FINISH_REASONS[end.stopReason ?? ''] ?? 'stop';
      yield { type: 'finish', finishReason, messageMetadata: { status, output: end.output } };
    } else
      yield {
        type: 'finish',
        finishReason: status === 'waiting' ? 'tool-calls' : 'other',
        messageMetadata: { status },
      };
  }
}
