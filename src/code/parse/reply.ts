// One pass over a reply, from mark to mark. No reader looks at the same text twice, so the time is linear.
import { languageOf } from '../languages.js';
import { readJson } from './calls.js';
import { type Block, type Found, readFence } from './fences.js';
import { readFunction, readTaggedCall, salvage } from './tags.js';

/** A tag right after a backtick is being talked about, not used. */
const MARKS = new RegExp(
  [
    '(?<fence>`{3}`*|~{3}~*)',
    '(?<json>\\{\\s{0,64}")',
    '(?<!`)<(?<thought>/?(?:think|thinking|reasoning))>',
    '(?<!`)<function=(?<fn>[\\w.-]{1,64})>',
    '(?<!`)<(?<call>tool_call:)[\\w-]{0,64}>',
    '(?<!`)<(?<loose>tool_call|pre|python|bash|shell|sh)>',
  ].join('|'),
  'g',
);

/** Far more than any honest reply holds. */
const MAX_BLOCKS = 1000;

export function isRunnable({ tag, code }: Block): boolean {
  return languageOf(tag) !== undefined && code.trim() !== '';
}

/** The reply's blocks in document order, runnable or not. `cut` means that the output limit ended it. */
export function parseReply(reply: string, cut: boolean): Block[] {
  const text = reply.replaceAll('\r\n', '\n');
  const find = finder(text);
  let blocks: Block[] = [];
  let salvaged: Block[] = [];
  let salvagedTo = 0;

  /** An element with no closing tag counts only if it is the last, and the reply ended normally. */
  function readElement(
    start: number,
    opener: string,
    closer: string,
    read: (body: string) => Block | undefined,
  ): Found {
    const close = find(closer, start);
    if (close < 0 && cut) return { blocks: [], end: text.length };
    if (close < 0 && find(opener, start) >= 0) return { blocks: [], end: start };
    const end = close < 0 ? text.length : close;
    const block = read(text.slice(start, end));
    return block ? { blocks: [block], end } : { blocks: [], end: Math.max(start, close) };
  }

  for (let at = 0; blocks.length < MAX_BLOCKS; ) {
    MARKS.lastIndex = at;
    const mark = MARKS.exec(text);
    if (!mark?.groups) break;
    const { fence, json, thought, fn, call, loose } = mark.groups;
    const after = mark.index + mark[0].length;
    let found: Found = { blocks: [], end: after };
    if (fence) found = readFence(text, mark.index, fence, cut);
    else if (json) found = readJson(text, mark.index);
    else if (fn) found = readElement(after, '<function=', '</function>', (body) => readFunction(fn, body));
    else if (call) found = readElement(after, '<tool_call:', '</tool_call', readTaggedCall);
    else if (thought?.startsWith('/')) {
      // Some chat templates open the reasoning themselves, so all that came before this was reasoning.
      blocks = [];
      salvaged = [];
    } else if (thought) {
      const close = find(`</${thought}>`, after);
      found.end = close < 0 ? text.length : close + 1;
    } else if (loose && after > salvagedTo && salvaged.length < MAX_BLOCKS) {
      // The search goes on inside the element, which may hold one of the better forms.
      salvagedTo = Math.max(salvagedTo, find(`</${loose}>`, after));
      const block = salvagedTo > after ? salvage(loose, text.slice(after, salvagedTo)) : undefined;
      if (block) salvaged.push(block);
    }
    blocks.push(...found.blocks.slice(0, MAX_BLOCKS));
    at = found.end;
  }
  return (blocks.some(isRunnable) ? blocks : [...blocks, ...salvaged]).map(withoutPrompts);
}

/** `indexOf` for rising positions, which remembers its answers so that unclosed tags do not each search to the end. */
function finder(text: string) {
  const known = new Map<string, number>();
  return (needle: string, from: number): number => {
    let at = known.get(needle);
    if (at === undefined || (at >= 0 && at < from)) {
      at = text.indexOf(needle, from);
      known.set(needle, at);
    }
    return at;
  };
}

/** A `console` block may be a transcript, in which only the lines after a prompt are commands. */
function withoutPrompts(block: Block): Block {
  if (block.tag !== 'console' || !/^\$ /m.test(block.code)) return block;
  const commands: string[] = [];
  for (const line of block.code.split('\n')) {
    if (line.startsWith('$ ')) commands.push(line.slice(2));
    else if (commands.at(-1)?.endsWith('\\')) commands.push(line);
  }
  return { tag: block.tag, code: commands.join('\n') };
}
