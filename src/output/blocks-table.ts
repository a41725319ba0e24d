// GitHub's tables. A row becomes a line of cells with a tab between them.
import type { Alignment } from '../core/events.js';

/** Turns one row into cells as it arrives. Cells beyond `columns` are dropped, and missing ones are empty. */
export class Row {
  readonly #columns: number;
  /** -1 until the row's first character, which may be a pipe that opens the first cell. */
  #column = -1;
  #cellIsEmpty = true;
  /** Spaces, which count only if the cell goes on. */
  #spaces = '';
  #backslash = false;

  constructor(columns: number) {
    this.#columns = columns;
  }

  write(text: string): string {
    let cells = '';
    for (const char of text) {
      const escaped = this.#backslash;
      this.#backslash = char === '\\';
      if (escaped && char !== '|') cells += this.#add('\\');
      if (char === '|' && !escaped) cells += this.#nextCell();
      else if (char === ' ' || char === '\t') this.#spaces += this.#cellIsEmpty ? '' : ' ';
      else if (char !== '\\') cells += this.#add(char);
    }
    return cells;
  }

  end(): string {
    const last = this.#backslash ? this.#add('\\') : '';
    return last + '\t'.repeat(Math.max(0, this.#columns - 1 - this.#column));
  }

  #add(char: string): string {
    const text = this.#spaces + char;
    this.#column = Math.max(this.#column, 0);
    this.#spaces = '';
    this.#cellIsEmpty = false;
    return this.#column < this.#columns ? text : '';
  }

  #nextCell(): string {
    this.#column++;
    this.#spaces = '';
    this.#cellIsEmpty = true;
    return this.#column > 0 && this.#column < this.#columns ? '\t' : '';
  }
}

/** Short rows are padded, so without a bound a small reply could make a huge table. */
const MAX_COLUMNS = 128;

/** The alignment of each column, if `line` is the row of dashes that makes `header` the start of a table. */
export function alignmentsOf(header: string, line: string): Alignment[] | undefined {
  const cells = cellsOf(line).map((cell) => cell.trim());
  const fits = cells.length > 0 && cells.length <= MAX_COLUMNS && cells.length === cellsOf(header).length;
  if (!fits || !cells.every((cell) => /^:?-+:?$/.test(cell))) return undefined;
  return cells.map((cell) => {
    if (cell.endsWith(':')) return cell.startsWith(':') ? 'center' : 'right';
    return cell.startsWith(':') ? 'left' : null;
  });
}

function cellsOf(row: string): string[] {
  const cells = row.split(/(?<!\\)\|/);
  if (cells[0] === '') cells.shift();
  if (/^[ \t]*$/.test(cells.at(-1) ?? '')) cells.pop();
  return cells;
}
