// What may differ between the output in a guide and that of another run: ids, times and timings.
export const ID = /[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;

const TIME = /\b(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d(:\d\d(\.\d+)?Z)?/g;
const TIMING = /(?<![\w$.])(\d+m ?)?\d+(\.\d+)? ?(ms|s)\b/g;
/** A batch repeats its line of progress every ten seconds. */
const PROGRESS = /^(\S+ · \d+\/\d+ rows.*\n)(\S+ · \d+\/\d+ rows.*\n)+/gm;

/** Of a load test's report, only the headings and the loads are the same on a slow machine. */
function withoutMeasurements(lines) {
  const table = lines.findIndex((line) => line.startsWith('at once'));
  const end = lines.indexOf('', table);
  if (table < 0 || end < 0) return lines;
  const rows = lines.slice(table + 2, end).map((row) => row.replace(' ← best', '').replace(/ \S+/g, ' #'));
  const headings = lines.slice(0, table + 2).map((line) => line.replace(/.* at the start$/, '<machine>'));
  return [...headings, ...rows, ...lines.slice(end).flatMap((line) => line.match(/^Verdict:/) ?? [])];
}

/** The text in a form that is the same for every correct run. Columns are as wide as their timings, so padding goes too. */
export function comparable(text, notes = []) {
  const lines = text
    .replace(PROGRESS, '$1')
    .trim()
    .split('\n')
    .map((line) =>
      line.replace(TIME, '<time>').replace(TIMING, '<timing>').replace(/·{2,}/g, '··').replace(/ +/g, ' ').trim(),
    );
  if (notes.includes('any order')) lines.sort();
  return (notes.includes('measured') ? withoutMeasurements(lines) : lines).join('\n');
}
