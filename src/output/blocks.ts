// Markdown to block events, as it streams. The start of each line is held until its markers are certain, and the rest
// flows straight through. No Markdown library can do this: they all parse a finished text.
import type { EventBody } from '../core/events.js';
import { type Container, type Leaf, type Line, readLine } from './blocks-line.js';
import { alignmentsOf, Row } from './blocks-table.js';
import { BlockWriter, trimEnd } from './blocks-writer.js';

/** Something that is part of no marker. Once a line has one, what follows cannot change how its start is read. */
const PAST_MARKERS = /[^-+*_=#>`~|:.)\d \t]|\d[^\d.)]/;
const SPACE = ' \t';

/** Takes the rest of the current line. */
interface LineSink {
  write(text: string): void;
  end(): void;
}

const IGNORE: LineSink = { write() {}, end() {} };

export class BlockParser {
  readonly #out: BlockWriter;
  #containers: Container[] = [];
  #leaf: Leaf | undefined;
  #columns = 0;
  /** A paragraph's last line, held because it starts with a pipe and the next line may make it a table's header. */
  #header: string | undefined;

  /** The current line, for as long as it has no sink. */
  #head = '';
  #needsWholeLine = false;
  #sink: LineSink | undefined;
  /** The head's last character. Reading it off a string that keeps growing would copy the string each time. */
  #lastChar = '';
  #afterReturn = false;

  constructor(prefix: string, emit: (event: EventBody) => void) {
    this.#out = new BlockWriter(prefix, emit);
  }

  push(piece: string): void {
    const text = this.#afterReturn && piece.startsWith('\n') ? piece.slice(1) : piece;
    for (const [index, part] of text.split(/\r\n?|\n/).entries()) {
      if (index > 0) this.#endLine();
      if (part !== '') this.#extendLine(part);
    }
    this.#afterReturn = piece.endsWith('\r');
    this.#out.flush();
  }

  end(): void {
    if (this.#sink || this.#head !== '') this.#endLine();
    this.#releaseHeader();
    this.#out.end();
  }

  #extendLine(text: string): void {
    if (this.#sink) {
      this.#sink.write(text);
      return;
    }
    const readable = !this.#needsWholeLine && PAST_MARKERS.test(this.#lastChar + text);
    this.#head += text;
    this.#lastChar = text.slice(-1);
    if (!readable) return;
    const line = readLine(this.#head, this.#containers, this.#leaf);
    // The language comes with `block_start`, and a later backtick would make this no fence at all.
    if (line.role.type === 'fence') this.#needsWholeLine = true;
    else this.#sink = this.#beginLine(line);
  }

  #endLine(): void {
    (this.#sink ?? this.#beginLine(readLine(this.#head, this.#containers, this.#leaf))).end();
    this.#sink = undefined;
    this.#head = '';
    this.#lastChar = '';
    this.#needsWholeLine = false;
  }

  #beginLine(line: Line): LineSink {
    const sink = this.#beginTable(line) ?? this.#continueLeaf(line) ?? this.#beginLeaf(line);
    sink.write(line.content);
    return sink;
  }

  #beginTable({ kept, opened, role, content }: Line): LineSink | undefined {
    const header = this.#header;
    if (header === undefined) return undefined;
    const depth = this.#containers.length;
    const align = role.type === 'text' && kept === depth && opened.length === 0 && alignmentsOf(header, content);
    if (!align) {
      this.#releaseHeader();
      return undefined;
    }
    this.#header = undefined;
    this.#leaf = { type: 'table' };
    this.#columns = align.length;
    this.#out.start({ kind: 'table', depth, align });
    const row = this.#row();
    row.write(header);
    row.end();
    return IGNORE;
  }

  #continueLeaf({ kept, opened, role, content }: Line): LineSink | undefined {
    if (opened.length > 0) return undefined;
    const leaf = this.#leaf?.type;
    // Only a paragraph goes on in a line that leaves out its containers' markers.
    if (leaf === 'paragraph' && role.type === 'text') return this.#paragraphLine(content);
    if (kept < this.#containers.length) return undefined;
    if (leaf === 'table' && role.type === 'text') return this.#row();
    if (role.type === 'fenced' || (leaf === 'indented' && role.type === 'indented')) return this.#codeLine();
    if (leaf !== 'indented' || role.type !== 'blank') return undefined;
    this.#out.hold(`${content}\n`);
    return IGNORE;
  }

  #beginLeaf(line: Line): LineSink {
    const { role, content } = line;
    const out = this.#out;
    const depth = line.kept + line.opened.length;
    this.#leaf = undefined;
    if (role.type === 'underline' && out.kind === 'paragraph') out.end(role.kind);
    this.#enterContainers(line);
    switch (role.type) {
      case 'text':
        this.#leaf = { type: 'paragraph' };
        return this.#paragraphLine(content);
      case 'heading':
        out.start({ kind: role.kind, depth });
        return this.#headingLine();
      case 'indented':
        this.#leaf = { type: 'indented' };
        out.start({ kind: 'code', depth });
        return this.#codeLine();
      case 'fence': {
        const language = /\S+/.exec(content)?.[0];
        this.#leaf = role;
        out.start({ kind: 'code', depth, ...(language && { language }) });
        return IGNORE;
      }
      case 'rule':
        out.start({ kind: 'rule', depth });
        out.end();
        return IGNORE;
      default:
        return IGNORE;
    }
  }

  /** Ends the open block, and leaves a `list_item` open if the line's text would be the first in that item. */
  #enterContainers({ kept, opened, role }: Line): void {
    const sibling = this.#containers[kept];
    this.#containers.length = kept;
    const inner = this.#containers.at(-1);
    const wasEmpty = inner?.type === 'item' && inner.empty;
    const blank = role.type === 'blank' && opened.length === 0;
    if (wasEmpty) {
      inner.empty = false;
      // An item may start with one blank line but not two. It stays listed, so that the next item can count on from it.
      if (blank) inner.width = Number.POSITIVE_INFINITY;
    }
    if (!wasEmpty || blank) this.#out.end();

    for (const container of opened) {
      const depth = this.#containers.push(container) - 1;
      this.#out.end();
      if (container.type !== 'item') continue;
      const follows = depth === kept && sibling?.type === 'item' && sibling.mark === container.mark;
      if (follows && sibling.number !== undefined) container.number = sibling.number + 1;
      const { number } = container;
      this.#out.start({ kind: 'list_item', depth, ...(number !== undefined && { number }) });
    }
  }

  #paragraphLine(content: string): LineSink {
    if (!content.startsWith('|')) return { write: (text) => this.#prose(text), end: () => this.#out.hold('\n') };
    this.#header = '';
    return {
      write: (text) => {
        this.#header += text;
      },
      end() {},
    };
  }

  #releaseHeader(): void {
    if (this.#header === undefined) return;
    this.#prose(this.#header);
    this.#out.hold('\n');
    this.#header = undefined;
  }

  #prose(text: string): void {
    if (!this.#out.kind) {
      const depth = this.#containers.length;
      const quoted = this.#containers.at(-1)?.type === 'quote';
      this.#out.start(quoted ? { kind: 'quote', depth: depth - 1 } : { kind: 'paragraph', depth });
    }
    this.#out.writeTrimmed(text, SPACE);
  }

  #headingLine(): LineSink {
    const out = this.#out;
    // With a space before it, a heading of hashes alone is a closing sequence like any other.
    let lead = ' ';
    return {
      write(text) {
        if (/[^ \t#]/.test(text)) lead = '';
        out.writeTrimmed(text, `${SPACE}#`);
      },
      end() {
        const tail = trimEnd(lead + out.takeHeld(), SPACE);
        const unclosed = trimEnd(tail, '#');
        out.write((/[ \t]$/.test(unclosed) ? trimEnd(unclosed, SPACE) : tail).slice(lead.length));
        out.end();
      },
    };
  }

  #codeLine(): LineSink {
    return { write: (text) => this.#out.write(text), end: () => this.#out.hold('\n') };
  }

  #row(): LineSink {
    const row = new Row(this.#columns);
    return {
      write: (text) => this.#out.write(row.write(text)),
      end: () => {
        this.#out.write(row.end());
        this.#out.hold('\n');
      },
    };
  }
}
