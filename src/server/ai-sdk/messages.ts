// The history as `UIMessage[]`: each reply is the message that a client builds from its stream.

import type { PostEntry } from '../../ledger/inbox.js';
import { dataURLOf, splitDataURL } from '../../models/attachments/parts.js';
import type { Part } from '../reply.js';
import { type Chunk, replyIdOf, UiStream } from './chunks.js';

type UiPart = Chunk;

export interface UiMessage {
  id: string;
  role: 'user' | 'assistant';
  parts: UiPart[];
  metadata?: unknown;
}

/** What each chunk changes in its call's part. */
const TOOL_CHANGES: Record<string, (chunk: Chunk) => object> = {
  'tool-input-available': ({ type: _, toolName: __, ...input }) => ({
    state: 'input-available',
    // An approved call may go on to ask a question, and the client's validation allows no approval in this state.
    approval: undefined,
    ...input,
  }),
  'tool-approval-request': ({ approvalId }) => ({ state: 'approval-requested', approval: { id: approvalId } }),
  'tool-approval-response': ({ approvalId, approved, reason }) => ({
    state: 'approval-responded',
    approval: { id: approvalId, approved, reason },
  }),
  'tool-output-denied': () => ({ state: 'output-denied' }),
  'tool-output-error': ({ errorText }) => ({ state: 'output-error', errorText, providerExecuted: true }),
  'tool-output-available': ({ output }) => ({ state: 'output-available', output, providerExecuted: true }),
};

function add(message: UiMessage, chunk: Chunk): void {
  const { parts } = message;
  const { type, id, toolCallId, approvalId } = chunk;
  const last = (matches: (part: UiPart) => boolean) => parts.findLast(matches);
  const [kind = '', action] = type.split('-');
  if (chunk.messageMetadata) message.metadata = chunk.messageMetadata;
  else if (type === 'start-step') parts.push({ type: 'step-start' });
  else if (type === 'reset-step') parts.length = parts.findLastIndex((part) => part.type === 'step-start') + 1;
  else if (kind === 'text' || kind === 'reasoning') {
    if (action === 'start') parts.push({ type: kind, ...(kind === 'reasoning' && { id }), text: '', state: 'done' });
    if (action === 'delta') (last((part) => part.type === kind) as UiPart).text += chunk.delta as string;
  } else if (kind === 'data') {
    const known = last((part) => part.type === type && part.id === id);
    if (known) known.data = chunk.data;
    else parts.push({ ...chunk });
  } else if (kind === 'tool') {
    const known = last((part) =>
      toolCallId ? part.toolCallId === toolCallId : Object(part.approval).id === approvalId,
    );
    const part = known ?? { type: `tool-${chunk.toolName}` };
    if (!known) parts.push(part);
    Object.assign(part, TOOL_CHANGES[type]?.(chunk));
  }
}

function promptOf({ taskId, prompt: { content, images = [], files = [] } }: PostEntry): UiMessage {
  const parts = [
    ...images.map((url) => ({ type: 'file', mediaType: splitDataURL(url)?.mediaType ?? 'image/*', url })),
    ...files.map((file) => ({ type: 'file', mediaType: file.mediaType, filename: file.name, url: dataURLOf(file) })),
  ];
  return { id: taskId, role: 'user', parts: [...parts, ...(content ? [{ type: 'text', text: content }] : [])] };
}

export function messagesOf(history: (PostEntry & { parts: Part[] })[]): UiMessage[] {
  return history.flatMap((entry) => {
    const reply: UiMessage = { id: replyIdOf(entry.taskId), role: 'assistant', parts: [] };
    const stream = new UiStream(entry.taskId);
    for (const part of entry.parts) for (const chunk of stream.translate(part)) add(reply, chunk);
    // The client's own validation refuses a message with no parts.
    if (reply.parts.length === 0 && Object(reply.metadata).status !== 'unfinished')
      reply.parts.push({ type: 'step-start' });
    return reply.parts.length > 0 ? [promptOf(entry), reply] : [promptOf(entry)];
  });
}
