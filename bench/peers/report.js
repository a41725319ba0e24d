import { describeMachine, percentile } from './kit.js';
import { isPeer, ROWS } from './plan.js';

const figure = (value) =>
  value.toLocaleString('en-US', { maximumFractionDigits: value < 10 ? 2 : value < 100 ? 1 : 0 });

function table(head, rows) {
  return [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

/** A table of medians, a table of Rookery's ratios to the others, and what they were measured with. */
export function markdown({ machine, versions, nodeFlags, repeats, contenders, trials }) {
  const trialsOf = (row, name) => trials.filter((trial) => trial.workload === row.workload && trial.contender === name);
  const failed = (row, name) => trialsOf(row, name).some((trial) => trial.error);

  function median(row, name) {
    const values = trialsOf(row, name).flatMap((trial) => trial[row.measure] ?? []);
    return values.length > 0 && !failed(row, name) ? percentile(values, 0.5) : undefined;
  }

  function cell(row, name) {
    if (failed(row, name)) return 'failed';
    return median(row, name) === undefined ? '' : `${figure(median(row, name))} ${row.unit}`;
  }

  function ratios(row) {
    const measured = (name) => median(row, name) !== undefined;
    if (!measured('rookery')) return [];
    const [best] = contenders
      .filter(isPeer)
      .filter(measured)
      .sort((a, b) => median(row, a) - median(row, b));
    const to = (name) => (measured(name) ? `${(median(row, 'rookery') / median(row, name)).toPrecision(3)}×` : '');
    return best || measured('floor') ? [[row.title, to('floor'), to(best), best ?? '']] : [];
  }

  const rows = ROWS.filter((row) => contenders.some((name) => cell(row, name)));
  const compared = rows.flatMap(ratios);
  const flags = nodeFlags.length > 0 ? `, with ${nodeFlags.join(' ')}` : '';
  return [
    table(
      ['Workload', ...contenders],
      rows.map((row) => [row.title, ...contenders.map((name) => cell(row, name))]),
    ),
    compared.length > 0 && table(['Workload', 'Rookery ÷ floor', 'Rookery ÷ best peer', 'Best peer'], compared),
    compared.length > 0 && "A ratio below 1 is in Rookery's favour.",
    `Medians of ${repeats}${flags}. ${describeMachine(machine)}.`,
    Object.entries(versions)
      .map((entry) => entry.join(' '))
      .join(', '),
  ]
    .filter(Boolean)
    .join('\n\n');
}
