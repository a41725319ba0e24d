import { describeMachine, percentile } from './kit.js';
import { ROWS } from './plan.js';

const figure = (value) =>
  value.toLocaleString('en-US', { maximumFractionDigits: value < 10 ? 2 : value < 100 ? 1 : 0 });

function table(head, rows) {
  return [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

/** A table of medians, a table of Rookery's targets, and what they were measured with. */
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

  function judge(row, { than, ratio, says, min, max }) {
    const ours = median(row, 'rookery');
    if (ours === undefined || (than && median(row, than) === undefined)) return [];
    const value = than ? ratio(ours, median(row, than)) : ours;
    const unit = than ? '×' : ` ${row.unit}`;
    const measured = `${figure(value)}${unit}${than ? ` ${says} ${than}` : ''}`;
    const met = min ? value >= min : value <= max;
    return [[row.title, measured, `${min ? `at least ${min}` : `at most ${max}`}${unit}`, met ? 'yes' : '**no**']];
  }

  const rows = ROWS.filter((row) => trials.some((trial) => trial.workload === row.workload));
  const verdicts = rows.flatMap((row) => row.targets.flatMap((target) => judge(row, target)));
  const flags = nodeFlags.length > 0 ? `, with ${nodeFlags.join(' ')}` : '';
  return [
    table(
      ['Workload', ...contenders],
      rows.map((row) => [row.title, ...contenders.map((name) => cell(row, name))]),
    ),
    verdicts.length > 0 && table(['Workload', 'Rookery', 'Target', 'Met'], verdicts),
    `Medians of ${repeats}${flags}. ${describeMachine(machine)}.`,
    Object.entries(versions)
      .map((entry) => entry.join(' '))
      .join(', '),
  ]
    .filter(Boolean)
    .join('\n\n');
}
