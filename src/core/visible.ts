// Escapes control and invisible characters in text that is shown to a person, in a terminal or on a page.

/** Controls but for tab and newline, and the characters that reorder or break a line unseen. */
const ACTIVE = /[^\P{Cc}\t\n]|[\u2028-\u202e\u2066-\u2069]/gu;

/** Those, and all other zero-width characters, so that what a person approves is what they saw. */
const UNSEEN = /[^\P{Cc}\n]|[\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

function escaped(character: string): string {
  return character.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** The text with each control character spelt out, as in `\u001b`. Tabs and line breaks stay. */
export function safe(text: string): string {
  return text.replaceAll('\r\n', '\n').replace(ACTIVE, escaped);
}

/** Safe text that also spells out carriage returns and invisible characters. */
export function exact(text: string): string {
  return text.replace(UNSEEN, (character) => (character === '\t' ? character : escaped(character)));
}
