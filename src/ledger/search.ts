// Finding text in a column, in any case. Neither database folds the case of an id beyond ASCII.
import type { Store } from './store.js';

/** SQLite refuses a long pattern, and no id is longer. */
const MAX_LENGTH = 1000;

function casesOf(character: string): string | undefined {
  const cases = new Set([character, character.toLowerCase(), character.toUpperCase()]);
  const single = [...cases].filter((each) => [...each].length === 1);
  return single.length > 1 ? `[${single.join('')}]` : undefined;
}

/** A condition that `column` holds the text, and its one parameter. */
export function holds(dialect: Store['dialect'], column: string, given: string): [sql: string, pattern: string] {
  const characters = [...given].slice(0, MAX_LENGTH);
  // LIKE is several times faster than a pattern with classes.
  if (characters.every((character) => character < '\x80' || !casesOf(character))) {
    const pattern = `%${characters.join('').replace(/[\\%_]/g, '\\$&')}%`;
    return [`${column} ${dialect === 'postgres' ? 'ILIKE' : 'LIKE'} ? ESCAPE '\\'`, pattern];
  }
  const spell = (special: RegExp, escaped: string) =>
    characters.map((character) => casesOf(character) ?? character.replace(special, escaped)).join('');
  return dialect === 'postgres'
    ? [`${column} ~ ?`, spell(/[!-/:-@[-`{-~]/, '\\$&')]
    : [`${column} GLOB ?`, `*${spell(/[*?[]/, '[$&]')}*`];
}

/** A condition that any of the columns holds the text, and then its parameters. With no text, all rows meet it. */
export function anyHolds(dialect: Store['dialect'], columns: string[], text = ''): [sql: string, ...params: string[]] {
  if (text === '') return ['1 = 1'];
  const tests = columns.map((column) => holds(dialect, column, text));
  return [`(${tests.map(([sql]) => sql).join(' OR ')})`, ...tests.map(([, pattern]) => pattern)];
}
