import type { Message } from '../../core/messages.js';
import { failure } from '../../core/result.js';
import { argumentsOf, isReply, type Step } from '../../core/steps.js';
import { eventsOf } from '../../task/audience.js';
import { Sink } from '../../task/backlog.js';
import type { Report } from '../../threads/protocol.js';
import type { CallContext } from './context.js';
import { isTaskMessage, lastReply, resultOfTool } from './transcript.js';

export const UNSAID = failure({
  name: 'RookeryError',
  code: 'stream_cut',
  message: 'The reply was cut after some of it had been delivered, and delivered text cannot be taken back.',
});

/** Turns what hosts report of a call into its events, each once, however many hosts the call passes through. */
export class Narrator {
  /** The reader has part of a reply that is not yet whole. */
  midReply = false;
  /** The reader has had some text. */
  delivered = false;
  replying: number | undefined;
  /** When each running tool call started. */
  #tools: Map<string, number> | undefined;

  #chunks: Sink<string> | undefined;
  #messages: Sink<Message> | undefined;

  constructor(private readonly call: CallContext & { tools: { forget(step: number, callId: string): void } }) {}

  /** Resolves when `onChunk` and `onMessage` have caught up. Returns `undefined` if they already have. */
  idle(): Promise<unknown> | undefined {
    const behind = [this.#chunks?.idle(), this.#messages?.idle()];
    return behind.some(Boolean) ? Promise.all(behind) : undefined;
  }

  /** Emits events for steps that were committed to the ledger, but whose host died before reporting them. */
  catchUp(steps: Step[]): void {
    for (const step of steps) if (step.status !== 'begun' && !this.call.log.has(step)) this.#finished(step);
  }

  hear(report: Report): void {
    if (typeof report === 'string') this.#text(report);
    else if (report.type === 'step') this.#finished(report.step);
    else if (report.type === 'replying') this.replying = report.n;
    else if (report.type === 'state') this.call.node.enter(report.state);
    else if (report.type === 'text_reset') this.#reset();
    else if (report.type !== 'task_progressed' || this.call.request.enableEvents !== false) this.call.emit(report);
  }

  read(text: string): void {
    const { onChunk } = this.call.request;
    if (!onChunk || this.call.task.ending === UNSAID) return;
    // Replies are separated by a blank line, like paragraphs.
    const gap = this.delivered && !this.midReply ? '\n\n' : '';
    this.midReply = true;
    this.delivered = true;
    this.#chunks ??= new Sink(onChunk, this.call.node.services.logger, 'onChunk');
    this.#chunks.push(gap + text);
  }

  #text(text: string): void {
    // Reports already arrive in the caller's async context.
    this.call.node.emit({ type: 'text_delta', text }, this.call);
    this.read(text);
  }

  /** Event listeners can discard text that they have shown. `stream` and `onChunk` cannot, so their call ends. */
  #reset(): void {
    if (this.midReply) this.call.interrupt(UNSAID);
    this.call.emit({ type: 'text_reset' });
  }

  toolStarted(callId: string, name: string, args: unknown): void {
    this.#tools ??= new Map();
    if (this.#tools.has(callId)) return;
    this.#tools.set(callId, performance.now());
    this.call.emit({ type: 'tool_start', callId, name, args });
    this.call.emit({ type: 'thinking_step', callId, label: name });
  }

  #finished(step: Step): void {
    const { kind, label, message, data } = step;
    this.call.log.add(step);
    if (step.n === this.replying) this.replying = undefined;
    if (isReply(step) || data?.failure === 'guardrail') this.midReply = false;
    if (kind === 'tool') this.#toolEnded(step);
    this.call.trace?.record(step);
    if (kind === 'input' && !['notice', 'prompt', 'steer'].includes(label))
      this.call.emit({ type: 'nudge', name: label });
    for (const event of eventsOf(step)) this.call.emit(event);
    const { onMessage } = this.call.request;
    if (!onMessage || !message || !isTaskMessage(step)) return;
    this.#messages ??= new Sink(onMessage, this.call.node.services.logger, 'onMessage');
    this.#messages.push(message);
  }

  #toolEnded(step: Step): void {
    const callId = step.data?.callId as string;
    const reason = step.data?.failure;
    const startedAt = this.#tools?.get(callId);
    if (startedAt === undefined) this.toolStarted(callId, step.label, this.#argumentsOf(callId));
    const durationMs = startedAt === undefined ? 0 : Math.round(performance.now() - startedAt);
    this.#tools?.delete(callId);
    this.call.tools.forget(step.n, callId);
    this.call.emit({ type: 'tool_end', callId, name: step.label, ...resultOfTool(step) });
    this.call.emit({ type: 'thinking_done', callId, ok: !reason, durationMs, ...(reason && { reason }) });
  }

  #argumentsOf(callId: string): unknown {
    const call = lastReply(this.call.log.steps)?.toolCalls?.find(({ id }) => id === callId);
    return call && argumentsOf(call);
  }
}
