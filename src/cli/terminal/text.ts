// Text from models, tools and users is shown, never obeyed: a terminal gets none of its control characters.
import { exact, safe } from '../../core/visible.js';

export { exact, safe };

/** Safe text with each run of white space made one space, so that it cannot pass for a line of ours. */
export function oneLine(text: string): string {
  return safe(text.replace(/\s+/g, ' ').trim());
}

/** JSON that parses to the same value, and is safe to show. */
export function safeJson(value: unknown): string {
  return exact(JSON.stringify(value) ?? 'null');
}

/** A word as a POSIX shell needs it, for the commands that are printed to be copied. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${safe(word).replaceAll("'", `'\\''`)}'`;
}
