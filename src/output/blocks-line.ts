// What the start of a line means, by CommonMark's rules. Nothing here has an effect, so a line can be read again when more of it has come.
import type { BlockKind } from '../core/events.js';

interface Item {
  type: 'item';
  /** The columns of indentation that keep a later line inside the item. */
  width: number;
  /** A bullet, or the dot or bracket after the number. */
  mark: string;
  number: number | undefined;
  empty: boolean;
}

export type Container = Item | { type: 'quote' };

interface Fence {
  type: 'fence';
  marker: string;
  indent: number;
}

/** A block that the next line may continue. */
export type Leaf = Fence | { type: 'paragraph' | 'indented' | 'table' };

type Role =
  | Fence
  | { type: 'heading' | 'underline'; kind: BlockKind }
  | { type: 'blank' | 'text' | 'rule' | 'indented' | 'fenced' | 'fence_end' };

export interface Line {
  /** How many of the open containers the line stays inside. */
  kept: number;
  opened: Container[];
  role: Role;
  /** What follows the markers. */
  content: string;
}

/** Each line is matched against every open container, so this bounds its cost. Deeper markers are text. */
const MAX_DEPTH = 32;
const CODE_INDENT = 4;
const TAB_STOP = 4;

/** A place in a line, counted in columns, which may be in the middle of a tab. */
class Cursor {
  #text: string;
  #column = 0;

  constructor(text: string) {
    this.#text = text;
  }

  get rest(): string {
    return this.#text;
  }

  /** The rest, from its first character that is not a space or a tab. */
  get ahead(): string {
    return this.#text.replace(/^[ \t]+/, '');
  }

  get indent(): number {
    let column = this.#column;
    for (const char of this.#text) {
      if (char === ' ') column++;
      else if (char === '\t') column += TAB_STOP - (column % TAB_STOP);
      else break;
    }
    return column - this.#column;
  }

  skip(columns: number): void {
    for (let left = columns; left > 0; left--) {
      const spare = this.#text[0] === '\t' ? TAB_STOP - 1 - (this.#column % TAB_STOP) : 0;
      this.#text = ' '.repeat(spare) + this.#text.slice(1);
      this.#column++;
    }
  }

  skipIndent(most: number): void {
    this.skip(Math.min(most, this.indent));
  }
}

export function readLine(text: string, containers: readonly Container[], leaf: Leaf | undefined): Line {
  const cursor = new Cursor(text);
  const left = containers.findIndex((container) => !stays(cursor, container));
  const kept = left < 0 ? containers.length : left;
  const opened: Container[] = [];
  const line = (role: Role, content = ''): Line => ({ kept, opened, role, content });

  if (left < 0 && leaf?.type === 'fence') {
    if (closes(cursor, leaf)) return line({ type: 'fence_end' });
    cursor.skipIndent(leaf.indent);
    return line({ type: 'fenced' }, cursor.rest);
  }

  for (;;) {
    const { ahead, indent } = cursor;
    const afterParagraph = leaf?.type === 'paragraph' && opened.length === 0;
    const inParagraph = afterParagraph && left < 0;
    if (ahead === '' || (indent >= CODE_INDENT && !afterParagraph)) {
      cursor.skipIndent(CODE_INDENT);
      return line({ type: ahead === '' ? 'blank' : 'indented' }, cursor.rest);
    }
    if (indent >= CODE_INDENT) return line({ type: 'text' }, ahead);

    const heading = /^(#{1,6})(?:[ \t]+|$)/.exec(ahead);
    if (heading)
      return line({ type: 'heading', kind: `h${heading[1]?.length}` as BlockKind }, ahead.slice(heading[0].length));
    const marker = /^(?:`{3,}(?=[^`]*$)|~{3,})/.exec(ahead)?.[0];
    if (marker) return line({ type: 'fence', marker, indent }, ahead.slice(marker.length));
    if (inParagraph && /^(?:=+|-+)[ \t]*$/.test(ahead))
      return line({ type: 'underline', kind: ahead[0] === '=' ? 'h1' : 'h2' });
    if (/^[-*_][-*_ \t]*$/.test(ahead) && /^(?:-{3,}|\*{3,}|_{3,})$/.test(ahead.replace(/[ \t]/g, '')))
      return line({ type: 'rule' });

    const container = kept + opened.length < MAX_DEPTH && (enterQuote(cursor) ?? enterItem(cursor, inParagraph));
    if (!container) return line({ type: 'text' }, ahead);
    opened.push(container);
  }
}

function stays(cursor: Cursor, container: Container): boolean {
  if (container.type === 'quote') return enterQuote(cursor) !== undefined;
  const { ahead, indent } = cursor;
  if (ahead !== '' && indent < container.width) return false;
  cursor.skip(ahead === '' ? indent : container.width);
  return true;
}

function closes({ ahead, indent }: Cursor, { marker }: Fence): boolean {
  return indent < CODE_INDENT && ahead.startsWith(marker) && /^(?:`+|~+)[ \t]*$/.test(ahead);
}

function enterQuote(cursor: Cursor): Container | undefined {
  const { ahead, indent } = cursor;
  if (indent >= CODE_INDENT || ahead[0] !== '>') return undefined;
  cursor.skip(indent + 1);
  cursor.skipIndent(1);
  return { type: 'quote' };
}

function enterItem(cursor: Cursor, inParagraph: boolean): Item | undefined {
  const { ahead, indent } = cursor;
  const [marker, digits] = /^(?:[-+*]|(\d{1,9})[.)])(?=[ \t]|$)/.exec(ahead) ?? [];
  if (!marker) return undefined;
  const number = digits === undefined ? undefined : Number(digits);
  const empty = /^[ \t]*$/.test(ahead.slice(marker.length));
  // Otherwise a sentence that wraps before "1984." would start a list.
  if (inParagraph && (empty || (number ?? 1) !== 1)) return undefined;

  cursor.skip(indent + marker.length);
  const padding = empty || cursor.indent > CODE_INDENT ? 1 : cursor.indent;
  cursor.skipIndent(padding);
  return { type: 'item', width: indent + marker.length + padding, mark: marker.slice(-1), number, empty };
}
