// Runs on the main thread, where the schemas are. Asking in words works with every API and adapter, and beside tools.
import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../core/check.js';
import { clip, parseJson } from '../core/text.js';

/** A long list that is wrong throughout has an issue for each entry, and the first few say it all. */
const MAX_ISSUES_LENGTH = 4000;

export const ASK_FOR_JSON =
  'When you have finished, give your final answer as one JSON value that matches this JSON Schema. Write the JSON alone, with no code fence and no other text.\n';

/** Follows the prompt of a task that has an `output` schema. */
export function outputInstructions(jsonSchema: object): string {
  return ASK_FOR_JSON + JSON.stringify(jsonSchema);
}

export function repairPrompt(issues: string): string {
  return `Your answer does not match the JSON Schema:\n${clip(issues, MAX_ISSUES_LENGTH)}\nGive the whole answer again, corrected. Write the JSON alone, with no code fence and no other text.`;
}

/**
 * The JSON text in a reply, or `undefined`. That is the whole reply if it parses; else the last code fence that does,
 * since a correction follows its draft; else the longest object or array in the prose, which passes over a `[1]`.
 * A copy of the schema is passed over.
 */
export function findJson(text: string, schema: Record<string, unknown> = {}): string | undefined {
  const parses = (candidate: string) => {
    const value = parseJson(candidate);
    return value !== undefined && !repeats(value, schema);
  };
  if (parses(text.trim())) return text.trim();
  return [...fenced(text).reverse(), ...bracketed(text).sort((a, b) => b.length - a.length)].find(parses);
}

/** Small models repeat the schema, whole or with values in place of its properties, and a lax schema would pass that. */
function repeats(value: unknown, schema: Record<string, unknown>): boolean {
  if (!isRecord(value)) return false;
  const { $schema: _, ...rest } = value;
  if (Object.keys(rest).length > 0 && isDeepStrictEqual(rest, schema)) return true;
  const declared = isRecord(schema.properties) ? Object.keys(schema.properties) : [];
  const written = isRecord(value.properties) ? Object.keys(value.properties) : [];
  return !declared.includes('properties') && written.length > 0 && written.every((name) => declared.includes(name));
}

/** No line of JSON starts with a backtick, so a fence inside a string cannot be mistaken for one. */
function fenced(text: string): string[] {
  return text.split(/(?:^|\n)[ \t]*```[^\n]*/).filter((_, index) => index % 2 === 1);
}

/** Outermost spans only: a part of a broken or cut-off answer must not pass for the answer. */
function bracketed(text: string): string[] {
  const opening = /\{\s*(?:["'}]|\w+:)|\[\s*(?:[[\]{"\d-]|true|false|null)/g;
  const spans: string[] = [];
  for (let match = opening.exec(text); match; match = opening.exec(text)) {
    opening.lastIndex = endOfBrackets(text, match.index);
    spans.push(text.slice(match.index, opening.lastIndex));
  }
  return spans;
}

function endOfBrackets(text: string, start: number): number {
  let depth = 0;
  let quoted = false;
  for (let at = start; at < text.length; at++) {
    const char = text[at];
    if (char === '"') quoted = !quoted;
    else if (quoted) at += char === '\\' ? 1 : 0;
    else if (char === '{' || char === '[') depth++;
    else if ((char === '}' || char === ']') && --depth === 0) return at + 1;
  }
  return text.length;
}
