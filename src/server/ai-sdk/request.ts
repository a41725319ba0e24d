// What `useChat` posts. Of its messages only one is read: a new prompt, or a reply that carries answers.
import { z } from 'zod';
import { refuse } from '../../core/check.js';
import type { Wait } from '../../core/waits.js';
import { parse, promptOf } from '../body.js';
import { callIdOf } from '../reply.js';
import type { Answer, Visit } from '../visit.js';
import { taskIdOf, UiStream } from './chunks.js';

export const ChatRequest = z.object({
  id: z.string(),
  messages: z.array(z.unknown()).optional(),
  /** In place of `messages`, from a client that sends only the last. */
  message: z.unknown().optional(),
  trigger: z.enum(['submit-message', 'regenerate-message']).optional(),
  messageId: z.string().nullish(),
});

const UiPart = z.object({
  type: z.string(),
  text: z.string().optional(),
  url: z.string().optional(),
  filename: z.string().optional(),
  toolCallId: z.string().optional(),
  state: z.string().optional(),
  output: z.unknown().optional(),
  errorText: z.string().optional(),
  approval: z.object({ id: z.string(), approved: z.boolean().optional(), reason: z.string().optional() }).optional(),
});

const UiMessage = z.object({ id: z.string(), role: z.enum(['user', 'assistant']), parts: z.array(UiPart) });

function answerIn(parts: z.infer<typeof UiPart>[], wait: Wait): Answer | undefined {
  const part = parts.findLast(({ toolCallId }) => toolCallId === callIdOf(wait));
  if (wait.kind === 'approval') {
    const { id, approved, reason } = part?.approval ?? {};
    return id === wait.id && approved !== undefined ? { approved, reason } : undefined;
  }
  if (part?.state === 'output-error') return { approved: false, reason: part.errorText };
  return part?.state === 'output-available' ? { value: part.output } : undefined;
}

/** Stores what the request brings, and says which reply to send. */
export async function take(visit: Visit, request: z.infer<typeof ChatRequest>) {
  const { messages = [request.message], trigger, messageId } = request;
  const named =
    messageId && trigger !== 'regenerate-message' && messages.findLast((each) => Object(each).id === messageId);
  const { id, role, parts } = parse(UiMessage, named || messages.at(-1), 'message');

  if (role === 'assistant') {
    if (trigger === 'regenerate-message') refuse("To regenerate a reply, the last message must be the user's.");
    await visit.answerOpen((wait) => answerIn(parts, wait));
    const taskId = taskIdOf(id);
    return { taskId, translation: new UiStream(taskId, parts.filter(({ type }) => type === 'step-start').length) };
  }
  const prompt = await promptOf(
    parts.flatMap(({ type, text }) => (type === 'text' ? (text ?? '') : [])),
    parts.flatMap(({ type, url = '', filename }) => (type === 'file' ? { url, name: filename } : [])),
  );
  const earlier = trigger === 'regenerate-message' ? id : messageId;
  await (earlier ? visit.replace(earlier, id, prompt) : visit.post(id, prompt));
  return { taskId: id, translation: new UiStream(id) };
}
