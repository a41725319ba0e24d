// Text measured in terminal columns, of which one character may take none or two.
import type { WriteStream } from 'node:tty';
import stringWidth from 'string-width';

const graphemes = new Intl.Segmenter();

export const widthOf = (text: string): number => stringWidth(text);

/** The columns that a line may fill. The last is left free, since some terminals wrap on reaching it. */
export function roomIn(stream: WriteStream): number {
  return stream.isTTY && stream.columns > 1 ? stream.columns - 1 : 110;
}

/** One line of unpainted text, cut to `width` with an ellipsis. */
export function fit(text: string, width: number): string {
  // Marks can pile up in one column without end, so the length is bounded too.
  const start = text.slice(0, Math.max(0, width) * 8);
  if (start === text && widthOf(text) <= width) return text;
  let kept = '';
  let used = 1;
  for (const { segment } of graphemes.segment(start)) {
    used += widthOf(segment);
    if (used > width) break;
    kept += segment;
  }
  return width > 0 ? `${kept}…` : '';
}

export function padEnd(text: string, width: number): string {
  return text + ' '.repeat(Math.max(0, width - widthOf(text)));
}

export function padStart(text: string, width: number): string {
  return ' '.repeat(Math.max(0, width - widthOf(text))) + text;
}

export function widest(texts: string[]): number {
  return texts.reduce((most, text) => Math.max(most, widthOf(text)), 0);
}

/** Rows as lines of aligned columns, those in `right` flush right. A column that is empty throughout is left out. */
export function table(rows: string[][], right: number[] = []): string[] {
  const widths = (rows[0] ?? []).map((_, column) => widest(rows.map((row) => row[column] ?? '')));
  const align = (cell: string, column: number) =>
    widths[column] ? [(right.includes(column) ? padStart : padEnd)(cell, widths[column])] : [];
  return rows.map((row) => row.flatMap(align).join('  ').trimEnd());
}

/** A tree, parents first, each node with the lines that lead to it. */
export function* branches<T>(node: T, childrenOf: (node: T) => T[], lead = '', rest = ''): Generator<[T, string]> {
  yield [node, lead];
  const children = childrenOf(node);
  for (const [index, child] of children.entries()) {
    const last = index === children.length - 1;
    yield* branches(child, childrenOf, rest + (last ? '└─ ' : '├─ '), rest + (last ? '   ' : '│  '));
  }
}
