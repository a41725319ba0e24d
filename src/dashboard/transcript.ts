// A node's steps, made ready to be read.
import { createParser } from 'eventsource-parser';
import { isRecord } from '../core/check.js';
import { hasAttachments } from '../core/messages.js';
import { parseJson } from '../core/text.js';
import type { Entry } from '../items/journal.js';
import { type Reading, readResponse, readStream } from '../items/reading.js';
import type { Ledger } from '../ledger/protocol.js';
import type { AllOperations, StepView, TranscriptQuery } from '../ledger/views.js';
import { namesOf } from '../models/attachments/parts.js';
import type { FullStep, Transcript } from './protocol.js';

/** Images, files and a provider's opaque data are most of a step's bytes, and the page shows none of them. */
function lighten(step: StepView): FullStep {
  const { message } = step;
  if (message?.role === 'assistant') return { ...step, message: { ...message, providerData: undefined } };
  if (!hasAttachments(message)) return step;
  return { ...step, message: { ...message, images: undefined, files: undefined }, attached: namesOf([message]) };
}

/** A recording does not say which API it is of, but a stream's events do. */
function readRecording({ headers, body }: { headers: Record<string, string>; body: string }): Reading {
  if (!headers['content-type']?.includes('text/event-stream')) return readResponse(parseJson(body) ?? body);
  const events: unknown[] = [];
  createParser({ onEvent: ({ data }) => events.push(parseJson(data)) }).feed(`${body}\n\n`);
  const has = (start: string) => events.some((event) => isRecord(event) && String(event.type).startsWith(start));
  return readStream(has('response.') ? 'responses' : has('message_') ? 'anthropic' : 'chat', events);
}

/** Replaces the step's stored value with the model reply in it. A value with no reply, such as embeddings, is kept. */
function withItemCall(step: StepView): FullStep {
  const { asked = [], system, request, value, ...notes } = (step.data?.notes ?? {}) as Entry['data']['notes'];
  const reading = value === undefined ? undefined : request ? readRecording(value as never) : readResponse(value);
  const reply = reading && !reading.other ? reading : undefined;
  const body = request && isRecord(value) ? String(value.body) : undefined;
  const rest = reply ? undefined : body === undefined ? value : (parseJson(body) ?? body);
  return {
    ...step,
    data: { ...step.data, notes: { ...notes, value: rest } as never },
    system,
    itemCall: { asked, reply: reply && { text: reply.text, reasoning: reply.reasoning, toolCalls: reply.toolCalls } },
  };
}

export async function transcriptOf(ledger: Ledger<AllOperations>, query: TranscriptQuery): Promise<Transcript> {
  const { nodeId } = query;
  const [{ steps, values }, mail, node] = await Promise.all([
    ledger.call('transcript', query),
    ledger.call('mail', { nodeId }),
    ledger.call('node', { id: nodeId }),
  ]);
  if (node?.kind !== 'engine')
    return { steps: steps.map((step) => (step.kind === 'model' ? withItemCall(step) : step)), values, mail, posts: [] };

  const range = { nodeId, first: steps[0]?.n ?? 0, last: steps.at(-1)?.n ?? 0 };
  const [digests, approvals, steerability, posts] = await Promise.all([
    ledger.call('systemDigests', range),
    ledger.call('approvalsAmong', range),
    ledger.call('steerability', { nodeId }),
    node.agent ? ledger.call('unstartedPosts', { runId: nodeId }) : [],
  ]);
  const byCall = new Map(
    approvals.map(({ taskId, callId, status, resolution, decidedAt }) => [
      `${taskId}\n${callId}`,
      { status, resolution, decidedAt },
    ]),
  );
  const full = steps.map((step) => ({
    ...lighten(step),
    system: digests[step.n],
    approval: step.data?.callId ? byCall.get(`${step.taskId}\n${step.data.callId}`) : undefined,
  }));
  return { steps: full, values, mail, steerability, posts };
}
