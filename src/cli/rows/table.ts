// CSV and TSV as people save them: the delimiter and the header's place are read from the file's start.
import { pipeline } from 'node:stream';
import { type Info, type Options, parse } from 'csv-parse';
import { parse as parseAll } from 'csv-parse/sync';
import { refuse } from '../../core/check.js';

const DELIMITERS = [',', '\t', ';', '|'];
const SAMPLE_ROWS = 100;

const FORGIVING: Options = {
  record_delimiter: ['\r\n', '\n', '\r'],
  relax_column_count: true,
  relax_quotes: true,
  skip_records_with_empty_values: true,
};

/** How many cells there are up to the last that is not blank. */
const extent = (cells: string[]) => cells.findLastIndex((cell) => cell.trim()) + 1;

/** The commonest number above one, and how often it occurs. Of equals, the first. */
function commonest(numbers: number[]): { value: number; count: number } {
  const counted = [...new Set(numbers)]
    .filter((value) => value > 1)
    .map((value) => ({ value, count: numbers.filter((other) => other === value).length }));
  return counted.sort((a, b) => b.count - a.count)[0] ?? { value: 1, count: 0 };
}

/** `above` counts the rows, such as a title, that come before the header and fill at most half of the table's width. */
function layoutOf(head: string): { delimiter: string; above: number; ltrim: boolean } {
  const [, stated] = /^"?sep=(.)"?[\r\n]/i.exec(head) ?? [];
  const readings = (stated ? [stated] : DELIMITERS).map((delimiter) => {
    const rows = parseAll(head, { ...FORGIVING, delimiter, to: SAMPLE_ROWS, skip_records_with_error: true });
    const width = commonest(rows.map((cells) => cells.length));
    const used = commonest(rows.map(extent)).value;
    const above = Math.max(
      0,
      rows.findIndex((cells) => extent(cells) > Math.max(1, used / 2)),
    );
    // A delimiter that is in the first row alone, or in only some of the rows below the header, is part of the text.
    const below = rows.slice(above);
    const isTable =
      width.count > 0 && (above === 0 || below.filter((cells) => cells.length > 1).length === below.length);
    const score = isTable && (above === 0 || below.length > above) ? width.count + width.value / 1000 : 0;
    // Spaces after the header's delimiters show that those in the rows are no part of the cells.
    const ltrim = score > 0 && delimiter !== '\t' && !!rows[above]?.slice(1).every((cell) => cell.startsWith(' '));
    return { delimiter, ltrim, above: score ? above : Number(!!stated), score };
  });
  return readings.reduce((best, reading) => (reading.score > best.score ? reading : best));
}

/** Names for the columns, where one that is blank or repeated gets its position. */
function columnsOf(header: string[]): string[] {
  const names = header.slice(0, extent(header)).map((cell) => cell.trim());
  const taken = new Set(names);
  return names.map((name, index) => {
    if (name && names.indexOf(name) === index) return name;
    let free = `${name || 'column'}_${index + 1}`;
    while (taken.has(free)) free += '_';
    taken.add(free);
    return free;
  });
}

export async function* tableRows(
  text: AsyncIterable<string>,
  head: string,
  name: string,
  onHeader?: (columns: string[]) => void,
): AsyncGenerator<Record<string, string>> {
  let { delimiter, ltrim, above } = layoutOf(head);
  // The parser is destroyed with any error, which the loop then throws.
  const records = pipeline(text, parse({ ...FORGIVING, delimiter, ltrim, info: true }), () => {});
  let columns: string[] | undefined;
  for await (const { record, info } of records as AsyncIterable<{ record: string[]; info: Info }>) {
    if (above-- > 0) continue;
    if (!columns) {
      columns = columnsOf(record);
      onHeader?.(columns);
    } else if (extent(record) > columns.length) {
      const counts = `${extent(record)} cells, and its header has ${columns.length}`;
      refuse(
        `Line ${info.lines} of ${name} has ${counts}. Put double quotes around a cell that holds ${JSON.stringify(delimiter)}.`,
      );
    } else yield Object.fromEntries(columns.map((column, index) => [column, record[index] ?? '']));
  }
}
