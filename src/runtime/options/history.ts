import * as check from '../../core/check.js';
import type { Message } from '../../core/messages.js';

const text = { role: check.anything, content: check.string, author: check.string };

const file = check.shape({ name: check.name, mediaType: check.name, data: check.string }, [
  'name',
  'mediaType',
  'data',
]);
const attached = { ...text, images: check.listOf(check.name), files: check.listOf(file) };

const toolCall = check.shape({ id: check.name, name: check.string, arguments: check.string }, [
  'id',
  'name',
  'arguments',
]);

const roles: Record<Message['role'], check.Check> = {
  system: check.shape(text, ['content']),
  user: check.shape(attached, ['content']),
  assistant: check.shape(
    { ...text, toolCalls: check.listOf(toolCall), reasoning: check.string, providerData: check.json },
    ['content'],
  ),
  tool: check.shape({ ...attached, callId: check.name, name: check.string, isError: check.boolean }, [
    'content',
    'callId',
    'name',
  ]),
};

export function checkMessage(value: unknown, path: string, allowed = Object.keys(roles)): void {
  check.record(value, path);
  const { role } = value as Message;
  check.oneOf(...allowed)(role, `${path}.role`);
  roles[role](value, path);
}

/** Rejects a history that a provider would reject: each tool call must have exactly one result beside it. */
export function checkHistory(value: unknown, path: string): void {
  check.listOf(checkMessage)(value, path);
  const unanswered = new Set<string>();
  const refuseUnanswered = () => {
    for (const id of unanswered)
      check.refuse(`${path} has no result beside the tool call ${id}. Add a tool message for it right after the call.`);
  };
  for (const [index, message] of (value as Message[]).entries()) {
    if (message.role !== 'tool') refuseUnanswered();
    else if (!unanswered.delete(message.callId))
      check.refuse(`${path}[${index}] is a tool result, but its callId matches no unanswered tool call before it.`);
    if (message.role === 'assistant') for (const call of message.toolCalls ?? []) unanswered.add(call.id);
  }
  refuseUnanswered();
}
