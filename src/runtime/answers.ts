// What a person's text means as the answer to a wait.
import { parseJson } from '../core/text.js';
import type { WaitTerms } from '../core/waits.js';
import { validate } from '../tools/schema.js';

/**
 * Returns the first interpretation that fits the schema: the text itself, JSON, or yes/no. If none fits, returns the
 * likeliest.
 */
export async function answerIn(text: string, schema: WaitTerms['schema']): Promise<unknown> {
  if (!schema) return text;
  const word = text.trim();
  const json = parseJson(word);
  // A number of 19 digits would be rounded.
  const isRounded = Number.isInteger(json) && !Number.isSafeInteger(json);
  const yesOrNo = /^(y|yes|true)$/i.test(word) ? true : /^(n|no|false)$/i.test(word) ? false : undefined;
  const readings = [text, isRounded ? undefined : json, yesOrNo].filter((reading) => reading !== undefined);
  for (const reading of readings) if ('value' in (await validate(schema, reading))) return reading;
  return schema.type === 'string' || json === undefined || isRounded ? text : json;
}
