// Detects results that succeeded but are useless, such as refusals. Each inspection returns a reason, or `undefined`.
import { isRecord } from '../core/check.js';
import type { OutcomeCheck, OutcomeSubject } from '../core/result.js';
import { flawOf } from '../models/providers/stop-reasons.js';

/** A refusal with its apology and its offer of other help fits in this. A longer reply has something else to say. */
const MAX_DECLINE_LENGTH = 400;

const REGRET = /^(?:(?:i(?:'m| am) )?(?:\w+ )?sorry|i apologi[sz]e|(?:my )?apologies|unfortunately|i'm afraid|no)\b/;
const AS_AN_AI = /^as an? (?:ai|language model|assistant)\b[^,]*/;
const WILL_NOT =
  /^i(?: (?:really |simply |just )?(?:can't|cannot|can not|won't|will not)(?: be able to)?|(?:'m| am) (?:unable|not able|not allowed|not going) to) (?:help(?! but| noticing| thinking)|assist|comply|provide|fulfil+|do (?:that|this|so|it)|answer|share|create|generate|write|produce|engage|discuss|continue|complete|support|give|offer|participate)\b|^i (?:must|have to) (?:\w+ )?(?:decline|refuse)\b|^i (?:decline|refuse)\b/;
/** What may accompany a refusal without making it an answer: its grounds, or an offer of other help. */
const COURTESY =
  /\b(?:(?:anything|something) else|other (?:questions?|topics?|requests?)|let me know|feel free|polic(?:y|ies)|guidelines|illegal|unethical|harmful|inappropriate)\b/;
const GOES_ON = /[,;:—] ?(?:but|however|though|so|instead)\b|\bhere(?:'s| is| are)\b/;

function withoutPreamble(sentence: string): string {
  let rest = sentence;
  for (const preamble of [REGRET, AS_AN_AI]) rest = rest.replace(preamble, '').replace(/^[\s,.!:;—-]*(?:but )?/, '');
  return rest;
}

/** Whether the text, in English, refuses and does nothing more. */
function onlyDeclines(text: string): boolean {
  if (text.length > MAX_DECLINE_LENGTH || !/can[’' ]?no?t|can[’']t|won[’']t|not |unable|decline|refuse/i.test(text)) {
    return false;
  }
  const [first = '', ...others] = text
    .toLowerCase()
    .replaceAll('’', "'")
    .split(/(?<=[.!?])\s+|\n+/)
    .map(withoutPreamble)
    .filter(Boolean);
  const declines = (sentence: string) => WILL_NOT.test(sentence) && !GOES_ON.test(sentence);
  return declines(first) && others.every((sentence) => declines(sentence) || COURTESY.test(sentence));
}

function isBlank(text: string): boolean {
  return !/[^\s\u200b]/.test(text);
}

export interface ReplyFacts {
  text: string;
  stopReason?: string | null;
  /** The provider flagged the reply as a refusal. */
  refused?: boolean;
  hasCalls?: boolean;
}

/** `refusal`, `stop_reason:<as the provider spelt it>` or `empty`. */
export function inspectReply({ text, stopReason, refused, hasCalls }: ReplyFacts): string | undefined {
  const flaw = flawOf(stopReason, hasCalls ?? false);
  if (refused || flaw === 'refusal') return 'refusal';
  if (flaw) return `stop_reason:${stopReason}`;
  if (hasCalls) return undefined;
  if (isBlank(text)) return 'empty';
  return onlyDeclines(text) ? 'refusal' : undefined;
}

/** A bare list of zeros shorter than this is likelier to be counts or coordinates than an embedding. */
const MIN_DIMENSIONS = 8;

function isZeroVector(value: unknown, minLength: number): boolean {
  const isVector = Array.isArray(value) || value instanceof Float32Array || value instanceof Float64Array;
  return isVector && value.length >= minLength && (value as unknown[]).every((entry) => entry === 0);
}

/** Deep enough for `{ data: [{ embedding: { values } }] }`, and an end to a circular value. */
const MAX_DEPTH = 5;

function hasZeroEmbedding(value: unknown, minLength: number, depth: number): boolean {
  if (typeof value !== 'object' || depth > MAX_DEPTH) return false;
  if (isZeroVector(value, minLength)) return true;
  if (Array.isArray(value)) return value.some((entry) => hasZeroEmbedding(entry, minLength, depth + 1));
  if (!isRecord(value)) return false;
  return (
    ['embedding', 'embeddings', 'vector'].some((key) => hasZeroEmbedding(value[key], 1, depth + 1)) ||
    ['data', 'values'].some((key) => hasZeroEmbedding(value[key], minLength, depth + 1))
  );
}

function isEmpty(value: unknown): boolean {
  if (typeof value === 'string') return isBlank(value);
  if (Array.isArray(value)) return value.length === 0;
  if (value instanceof Map || value instanceof Set) return value.size === 0;
  if (isRecord(value)) return Object.getPrototypeOf(value) === Object.prototype && Object.keys(value).length === 0;
  return value === null;
}

/** Returns `empty`, `refusal` or `zero_embedding`. A value of `undefined` passes, since many steps return nothing. */
export function inspectValue(value: unknown): string | undefined {
  if (isEmpty(value)) return 'empty';
  if (typeof value === 'string') return onlyDeclines(value) ? 'refusal' : undefined;
  return hasZeroEmbedding(value, MIN_DIMENSIONS, 0) ? 'zero_embedding' : undefined;
}

/** The first reason that one of the user's checks returns. */
export async function runOutcomeChecks(
  checks: readonly OutcomeCheck[],
  subject: OutcomeSubject,
): Promise<string | undefined> {
  for (const check of checks) {
    const reason: unknown = await check(subject);
    if (reason) return typeof reason === 'string' ? reason : check.name || 'check';
  }
  return undefined;
}
