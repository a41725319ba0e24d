// Code that arrives as a call with named arguments: native, or spelled out in JSON.
import { isRecord } from '../../core/check.js';
import { parseJson } from '../../core/text.js';
import { languageOf } from '../languages.js';
import type { Block, Found } from './fences.js';

const CODE_KEYS = ['code', 'command', 'cmd', 'script', 'text', 'input'];

/** The language of a call that names none, and whose own name gives no hint. */
const TAG_BY_KEY: Record<string, string> = { code: 'python', command: 'bash', cmd: 'bash' };

/** Reads the language in a name such as `execute_bash` or `run_ipython_cell`. */
export function tagInName(name: string): string | undefined {
  const words = name.slice(0, 64).toLowerCase().replace('ipython', 'python').replace('terminal', 'shell');
  return words.split(/[^a-z0-9]/).find(languageOf);
}

export function blockOfCall(name: string, args: unknown): Block | undefined {
  if (!isRecord(args)) return undefined;
  const key = CODE_KEYS.find((key) => typeof args[key] === 'string' || isArgv(args[key]));
  if (key === undefined) return undefined;
  const code = args[key] as string | string[];
  if (typeof code !== 'string') return { tag: 'bash', code: commandLine(code) };
  const named = args.language ?? args.lang;
  // Beside a path, `command` is a file editor's verb, such as "view".
  const tag = typeof named === 'string' ? named : (tagInName(name) ?? ('path' in args ? undefined : TAG_BY_KEY[key]));
  return tag === undefined ? undefined : { tag: tag.trim().toLowerCase(), code };
}

function isArgv(value: unknown): value is string[] {
  return Array.isArray(value) && value.every((word) => typeof word === 'string');
}

function commandLine(argv: string[]): string {
  const [program = '', flag = '', script, ...more] = argv;
  if (/(?:^|\/)(?:ba|z)?sh$/.test(program) && /^-l?c$/.test(flag) && script && more.length === 0) return script;
  return argv.map((word) => (/^[\w./:@%+,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(' ');
}

/** Reads the object that starts at `at`. Only an entry that names its language is a block: other JSON is an answer. */
export function readJson(text: string, at: number): Found {
  const end = endOfObject(text, at);
  const source = text.slice(at, end);
  const value = source.endsWith('}') && source.includes('"lang') ? parseJson(source) : undefined;
  if (!isRecord(value)) return { blocks: [], end };
  const entries = [value.contents ?? value].flat().filter((entry) => isRecord(entry) && (entry.language ?? entry.lang));
  return { blocks: entries.flatMap((entry) => blockOfCall('', entry) ?? []), end };
}

const OUTSIDE_STRINGS = new Set(' \t\r\n{}[]:,+-.0123456789eEtruefalsn');

/** Where the object closes, or where the text stops looking like JSON. */
function endOfObject(text: string, start: number): number {
  let depth = 0;
  let quoted = false;
  for (let at = start; at < text.length; at++) {
    const character = text[at] as string;
    if (character === '"') quoted = !quoted;
    else if (quoted ? character === '\n' : !OUTSIDE_STRINGS.has(character)) return at;
    else if (quoted) at += character === '\\' ? 1 : 0;
    else if (character === '{') depth++;
    else if (character === '}' && --depth === 0) return at + 1;
  }
  return text.length;
}
