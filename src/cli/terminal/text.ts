// Text from models, tools and users is shown, never obeyed: a terminal gets none of its control characters.

/** Controls but for tab and newline, and the characters that reorder or break a line unseen. */
const ACTIVE = /[^\P{Cc}\t\n]|[\u2028-\u202e\u2066-\u2069]/gu;

/** Those, and all else that takes no room, so that what a person approves is what they saw. */
const UNSEEN = /[^\P{Cc}\n]|[\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

function escaped(character: string): string {
  return character.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** The text with each control character spelt out, as in `\u001b`. Tabs and line breaks stay. */
export function safe(text: string): string {
  return text.replaceAll('\r\n', '\n').replace(ACTIVE, escaped);
}

/** Safe text with each run of white space made one space, so that it cannot pass for a line of ours. */
export function oneLine(text: string): string {
  return safe(text.replace(/\s+/g, ' ').trim());
}

/** Safe text that also spells out carriage returns and invisible characters. */
export function exact(text: string): string {
  return text.replace(UNSEEN, (character) => (character === '\t' ? character : escaped(character)));
}

/** JSON that parses to the same value, and is safe to show. */
export function safeJson(value: unknown): string {
  return exact(JSON.stringify(value) ?? 'null');
}

/** A word as a POSIX shell needs it, for the commands that are printed to be copied. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${safe(word).replaceAll("'", `'\\''`)}'`;
}
