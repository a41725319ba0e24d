// Which run is meant, by a command that may name one or leave it out.
import leven from 'leven';
import { refuse } from '../../core/check.js';
import { RookeryError } from '../../core/errors.js';
import { runIdOf } from '../../core/ids.js';
import type { LedgerHandle } from '../../ledger/open.js';
import { recordIn } from './record.js';
import { isPipedIn } from './task.js';

const PAGE = 20;

/** How many of the newest runs a word is compared with. */
const MAX_COMPARED = 200;

export async function latestHere(ledger: LedgerHandle, command: 'run' | 'chat'): Promise<string> {
  const cwd = process.cwd();
  for (let offset = 0; ; offset += PAGE) {
    const runs = await ledger.call('runs', { search: cwd, limit: PAGE, offset });
    const found = runs.find((run) => recordIn(run)?.cwd === cwd && (recordIn(run)?.chat ? 'chat' : 'run') === command);
    if (found) return found.id;
    if (runs.length < PAGE)
      throw new RookeryError('not_found', `\`rookery ${command}\` has started no run in ${cwd}: name one to continue.`);
  }
}

/** Splits the words after `--continue` into a run and its follow-up. Refuses a first word that may be a misspelt id. */
export async function runAndWords(ledger: LedgerHandle, words: string[]): Promise<[id: string, words: string[]]> {
  const [first = '', ...rest] = words;
  if (first !== '' && first !== '-') {
    if (await ledger.call('node', { id: first })) return [first, rest];
    const runs = await ledger.call('runs', { limit: MAX_COMPARED });
    const near = runs.find(({ id }) => isNear(isPhrase(first) ? first : runIdOf(first), id))?.id;
    if (near || (await standsAsId(first, rest))) {
      const guess = near ? `Did you mean ${near}?` : '`rookery runs` lists them.';
      const otherwise = 'If that begins the follow-up, put all of it in one pair of quotes, or name the run with --id.';
      refuse(`There is no run named ${first}. ${guess} ${otherwise}`);
    }
  }
  return [await latestHere(ledger, 'run'), words];
}

const isPhrase = (text: string) => /\s/.test(text.trim());

/** Whether the word looks like an id, or comes before a follow-up that is complete without it. */
async function standsAsId(word: string, [next, ...more]: string[]): Promise<boolean> {
  if (next !== undefined && more.length === 0 && isPhrase(next)) return true;
  if (isPhrase(word)) return false;
  if (next === undefined) return /^run-[\da-f]+$/i.test(word) || isPipedIn();
  return (next === '-' && more.length === 0) || /\p{L}(\d|[_:/-][\p{L}\d])/u.test(word);
}

/** One slip in a short id or two in a longer one, or a long id that was cut short. */
function isNear(given: string, id: string): boolean {
  const [word, right] = [given.toLowerCase(), id.toLowerCase()];
  if (word.length >= 6 && right.startsWith(word)) return true;
  const edits = leven(word.slice(0, 300), right);
  const isSwap = edits === 2 && [...word].sort().join() === [...right].sort().join();
  return isSwap || edits <= (right.length < 3 ? 0 : right.length < 7 ? 1 : 2);
}
