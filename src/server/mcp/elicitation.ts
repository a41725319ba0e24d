// A wait as a form for the MCP client's user, and the filled form as its answer.
import { type InputRequest, inputRequired, inputResponse } from '@modelcontextprotocol/server';
import { refuse } from '../../core/check.js';
import { clip } from '../../core/text.js';
import type { Wait } from '../../core/waits.js';
import type { Answer } from '../visit.js';

const SHOWN_LENGTH = 10_000;

/** A form holds only plain fields, so any other answer is typed as JSON. */
function fieldOf({ schema }: Wait) {
  const { type = 'string', enum: choices } = schema ?? {};
  if (type === 'string')
    return Array.isArray(choices) ? ({ type, enum: choices as string[] } as const) : ({ type } as const);
  if (type === 'boolean') return { type } as const;
  return type === 'number' || type === 'integer' ? ({ type } as const) : undefined;
}

export function questionOf({ kind, name, args, data }: Wait): string {
  const shown = (value: unknown) => clip(JSON.stringify(value), SHOWN_LENGTH);
  if (kind === 'approval') return `Allow ${name} to run with ${shown(args)}?`;
  const { question } = Object(data);
  return typeof question === 'string' ? question : `${name} needs an answer: ${shown(data ?? args)}`;
}

export function formFor(wait: Wait): InputRequest {
  const answer =
    wait.kind === 'approval'
      ? { type: 'boolean' as const, title: 'Allow' }
      : (fieldOf(wait) ?? { type: 'string' as const, description: `JSON that fits ${JSON.stringify(wait.schema)}` });
  const requestedSchema = { type: 'object' as const, properties: { answer }, required: ['answer'] };
  return inputRequired.elicit({ message: questionOf(wait), requestedSchema });
}

export function answerIn(responses: Record<string, unknown> | undefined, wait: Wait): Answer | undefined {
  const response = inputResponse(responses, wait.id);
  if (response.kind !== 'elicit') return undefined;
  const answer = response.content?.answer;
  if (response.action !== 'accept') return { approved: false };
  if (wait.kind === 'approval') return { approved: answer === true };
  try {
    return { value: fieldOf(wait) ? answer : JSON.parse(String(answer)) };
  } catch {
    return refuse('The answer is not JSON.');
  }
}
