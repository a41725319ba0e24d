// Extracts a request's new messages, for people to read. Its earlier messages are in the steps that first sent or
// received them.
import { isRecord } from '../core/check.js';
import type { AskedTurn } from '../core/steps.js';
import { clip, redact } from '../core/text.js';
import { environmentSecrets } from '../models/config.js';
import { digest } from './digest.js';

/** This is only for reading, so a step holds only so much of it. */
const MAX_TEXT_LENGTH = 20_000;
const MAX_TURNS = 20;

export interface Asked {
  system?: { digest: string; text: string };
  /** The messages after the model's last. */
  turns: AskedTurn[];
}

type Fields = Record<string, unknown>;

/** Any part that is not text is only named. */
function textOf(content: unknown): string {
  if (Array.isArray(content)) return content.map(textOf).filter(Boolean).join('\n');
  if (!isRecord(content)) return typeof content === 'string' ? content : '';
  return textOf(content.text ?? content.content ?? content.output) || (content.role ? '' : `[${String(content.type)}]`);
}

const isSystem = ({ role }: Fields) => role === 'system' || role === 'developer';
const isModels = ({ role, type }: Fields) =>
  role === 'assistant' || type === 'reasoning' || /_call$/.test(String(type));
const isResult = ({ role, type, content }: Fields): boolean =>
  role === 'tool' ||
  /_call_output$|^tool_result$/.test(String(type)) ||
  (Array.isArray(content) && content.some((part) => isRecord(part) && isResult(part)));

/** Reads the body of a request to any of the three APIs, or for embeddings or a legacy completion. */
export function askedIn(body: Fields, keys: string[]): Asked {
  const secrets = [...keys, ...environmentSecrets()];
  const messages = [body.messages ?? body.input ?? body.prompt]
    .flat()
    .flatMap((each): Fields[] => (typeof each === 'string' ? [{ content: each }] : isRecord(each) ? [each] : []));
  const system = redact(textOf([body.system, body.instructions, ...messages.filter(isSystem)]), secrets);
  const fresh = messages.slice(messages.findLastIndex(isModels) + 1).filter((message) => !isSystem(message));
  const turns = fresh.slice(0, MAX_TURNS).map(
    (message): AskedTurn => ({
      role: isResult(message) ? 'tool' : 'user',
      text: clip(redact(textOf(message), secrets), MAX_TEXT_LENGTH),
    }),
  );
  if (fresh.length > MAX_TURNS) turns.push({ role: 'user', text: `[… ${fresh.length - MAX_TURNS} more left out …]` });
  return { turns, ...(system && { system: { digest: digest(system), text: system } }) };
}
