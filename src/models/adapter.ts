// Gathers what a user's adapter yields into a reply.
import * as check from '../core/check.js';
import { messageOf } from '../core/errors.js';
import type { AdapterPart, Reply, ReplyListener } from '../core/model.js';
import { Draft } from './draft.js';
import { ModelError } from './errors.js';
import { readUsage } from './usage.js';

const type = check.anything;
const tokens = check.integer(0);
const args = check.is('JSON text or an object', (value) => typeof value === 'string' || check.isRecord(value));

const CHECKS: Record<AdapterPart['type'], check.Check> = {
  text: check.shape({ type, text: check.string }, ['text']),
  reasoning: check.shape({ type, text: check.string }, ['text']),
  'tool-call': check.shape({ type, id: check.string, name: check.string, arguments: args }, ['name']),
  usage: check.shape({ type, inputTokens: tokens, outputTokens: tokens, cachedInputTokens: tokens }, [
    'inputTokens',
    'outputTokens',
  ]),
  finish: check.shape({ type, reason: check.string }),
};
const checkType = check.oneOf(...Object.keys(CHECKS));

function checkPart(part: AdapterPart): void {
  try {
    check.record(part, 'part');
    checkType(part.type, 'part.type');
    CHECKS[part.type](part, 'part');
  } catch (error) {
    throw new ModelError('adapter_error', `The adapter yielded a part that is not valid: ${messageOf(error)}`);
  }
}

/** Rejects with whatever the adapter throws. Parts that end without a `finish` are a whole reply. */
export async function collectReply(parts: AsyncIterable<AdapterPart>, listener: ReplyListener): Promise<Reply> {
  const draft = new Draft(listener);
  for await (const part of parts) {
    checkPart(part);
    if (part.type === 'text') draft.text(part.text);
    else if (part.type === 'reasoning') draft.reasoning(part.text);
    else if (part.type === 'tool-call') draft.call(part.id, part.name, part.arguments);
    else if (part.type === 'finish') draft.finish(part.reason);
    else draft.meter(readUsage(part));
  }
  return draft.end();
}
