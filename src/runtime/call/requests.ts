// Each run method is a way to fill in one request.
import { hash } from 'node:crypto';
import * as check from '../../core/check.js';
import type { TaskOptions, TurnOptions } from '../../core/engine.js';
import { messageOf } from '../../core/errors.js';
import { randomId } from '../../core/ids.js';
import type { Message, UserMessage } from '../../core/messages.js';
import { ASK_FOR_JSON, outputInstructions } from '../../output/structured.js';
import { wholeJson } from '../../tools/outcome.js';
import { jsonSchemaOf } from '../../tools/schema.js';

export interface CallRequest extends Omit<TaskOptions, 'taskId' | 'taskContext'>, Pick<TurnOptions, 'sink'> {
  taskId: string;
  prompt: UserMessage;
  history?: readonly Message[];
  /** Rookery started this task, not the user, so it is not run again if it has already ended. */
  automatic?: boolean;
  singleTurn?: boolean;
  toolsEnabled?: boolean;
  streaming?: boolean;
  streamed?: boolean;
  /** Receives the text as it streams. Text that it has received cannot be retracted. */
  onChunk?: (text: string) => unknown;
}

type RequestOptions = Partial<Omit<CallRequest, 'prompt'>> & Pick<TaskOptions, 'taskContext'>;

const ASK_FOR_PHRASE = 'When the task is done, write a line that is exactly: ';

export function requestFor(prompt: string | UserMessage, { taskContext, ...options }: RequestOptions): CallRequest {
  const message: UserMessage = typeof prompt === 'string' ? { role: 'user', content: prompt } : prompt;
  const completionPhrases = options.completionPhrases?.map((phrase) => phrase.trim());
  const parts = [message.content];
  if (taskContext !== undefined) parts.push(`Context:\n${contextText(taskContext)}`);
  if (options.output) parts.push(outputInstructions(jsonSchemaOf(options.output)));
  if (completionPhrases?.length && !completionPhrases.some((phrase) => message.content.includes(phrase))) {
    parts.push(ASK_FOR_PHRASE + completionPhrases[0]);
  }
  return {
    ...options,
    completionPhrases,
    images: options.images?.slice(),
    files: options.files?.slice(),
    taskId: options.taskId ?? randomId('task'),
    prompt: { ...message, content: parts.join('\n\n') },
  };
}

/** A stored prompt without the instructions that `requestFor` put after it. */
export function withoutInstructions(content: string): string {
  const parts = content.split('\n\n');
  for (const start of [ASK_FOR_PHRASE, ASK_FOR_JSON])
    if (parts.length > 1 && parts.at(-1)?.startsWith(start)) parts.pop();
  return parts.join('\n\n');
}

function contextText(context: unknown): string {
  try {
    return typeof context === 'string' ? context : JSON.stringify(JSON.parse(wholeJson(context)), null, 2);
  } catch (error) {
    return check.refuse(`options.taskContext cannot be written as JSON: ${messageOf(error)}`);
  }
}

/** A short digest of some plain data. */
export function digest(value: unknown, length = 16): string {
  return hash('sha256', JSON.stringify(value)).slice(0, length);
}
