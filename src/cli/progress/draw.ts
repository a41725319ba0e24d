// The tree of engines as lines that fit the terminal.
import { plural } from '../../core/text.js';
import { cost, lastName, markOf, time, tokens } from '../terminal/format.js';
import { branches, fit, padEnd, padStart, widest, widthOf } from '../terminal/layout.js';
import type { Colour, Paint } from '../terminal/paint.js';
import { oneLine } from '../terminal/text.js';
import type { Row, ToolUse, Tree } from './tree.js';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';

/** The terminal widths from which each column is shown. */
const ROOM_FOR = { cost: 30, state: 42, activity: 64, tokens: 76 };

/** In a narrower tool line, the reason for a failure would crowd out the tool's name. */
const ROOM_FOR_REASON = 44;

/** Wide enough that the columns stand still while the figures grow. */
const WIDTH = { state: 9, tokens: 10, cost: 8 };

const MIN_NAME_WIDTH = 10;

/** Beyond this the dots only carry the eye away from the name. */
const MAX_ACTIVITY_WIDTH = 64;

export interface Canvas {
  width: number;
  height: number;
  now: number;
  paint: Paint;
}

/** A tool call in `width` columns: its name, dots, a tick or a cross once it has ended, and its time. */
export function toolLine({ gist, startedAt, done }: ToolUse, { width, now, paint }: Omit<Canvas, 'height'>): string {
  const why = done?.reason && width >= ROOM_FOR_REASON ? ` ${fit(oneLine(done.reason), 18)}` : '';
  const mark = done ? paint(done.ok ? 'green' : 'red', done.ok ? '✓' : `✗${why}`) : ' ';
  const end = `${mark} ${paint('dim', padStart(time(done?.durationMs ?? now - startedAt), 5))}`;
  const room = width - widthOf(end) - 2;
  if (room < 4) return fit(gist, width);
  const name = fit(gist, room - 2);
  return `${name} ${paint('dim', '·'.repeat(Math.max(0, room - widthOf(name))))} ${end}`;
}

function activityOf(row: Row, canvas: Canvas): string {
  if (row.reason) return canvas.paint('dim', fit(oneLine(row.reason), canvas.width));
  if (row.status)
    return row.toolCalls ? canvas.paint('dim', fit(plural(row.toolCalls, 'tool call'), canvas.width)) : '';
  const running = [...row.running.values()];
  const [first] = running;
  if (!first) return row.lastTool ? toolLine(row.lastTool, canvas) : '';
  const others = running.every(({ name }) => name === first.name) ? `×${running.length}` : `+${running.length - 1}`;
  return toolLine(running.length > 1 ? { ...first, gist: `${first.name} ${others}` } : first, canvas);
}

function stateOf(row: Row, now: number): { mark: string; colour: Colour; word: string } {
  if (row.status) return { ...markOf(row.status), word: row.status };
  const waits = [...row.waits.values()];
  if (waits.includes('approval')) return { mark: '?', colour: 'yellow', word: 'approval' };
  if (waits.includes('answer')) return { mark: '?', colour: 'yellow', word: 'waiting' };
  if (waits.includes('sleep')) return { mark: '‖', colour: 'dim', word: 'sleeping' };
  const mark = SPINNER.charAt(Math.floor(now / 100) % SPINNER.length);
  if (row.retrying) return { mark, colour: 'yellow', word: 'retrying' };
  if (row.state === 'idle' || row.state === 'stopped') return { ...markOf('idle'), word: row.state };
  return { mark, colour: 'cyan', word: row.state };
}

/** What waits for a person comes first, then what went wrong, then what is working. */
function urgencyOf({ waits, status }: Row): number {
  if ([...waits.values()].some((kind) => kind !== 'sleep')) return 3;
  if (!status) return 1;
  return markOf(status).colour === 'red' ? 2 : 0;
}

/** The most urgent rows that fit, each with its ancestors. */
function choose(rows: Row[], height: number): Set<Row> {
  if (rows.length <= height) return new Set(rows);
  const chosen = new Set(rows.slice(0, 1));
  for (const row of rows.toSorted((a, b) => urgencyOf(b) - urgencyOf(a) || b.changedAt - a.changedAt)) {
    const path: Row[] = [];
    for (let at: Row | undefined = row; at && !chosen.has(at); at = at.parent) path.push(at);
    if (chosen.size + path.length < height) for (const each of path) chosen.add(each);
  }
  return chosen;
}

function restLine(rest: Row[]): string {
  const counts = new Map<string, number>();
  for (const { status = 'working' } of rest) counts.set(status, (counts.get(status) ?? 0) + 1);
  return `… ${rest.length} more: ${[...counts].map(([status, count]) => `${count} ${status}`).join(', ')}`;
}

export function drawTree(tree: Tree, canvas: Canvas): string[] {
  const { width, height, now, paint } = canvas;
  const rows = [...tree.rows.values()];
  if (!rows[0]) return [];
  const chosen = choose(rows, height);
  const shown = [...branches(rows[0], (row) => row.children.filter((child) => chosen.has(child)))].map(
    ([row, lead]) => ({ row, lead, ...stateOf(row, now), restarts: row.restarts > 0 ? ` ↻${row.restarts}` : '' }),
  );

  const column = (name: keyof typeof WIDTH, least = 0) => (width < ROOM_FOR[name] ? 0 : Math.max(WIDTH[name], least));
  const stateWidth = column('state', widest(shown.map(({ word }) => word)));
  const costWidth = column('cost', widest(shown.map(({ row }) => cost(row.usage))));
  const tokensWidth = column('tokens', widest(shown.map(({ row }) => `${tokens(row.usage)} tok`)));
  const room = [stateWidth, costWidth, tokensWidth].reduce((left, used) => left - (used && used + 2), width);
  const wanted = widest(shown.map(({ row, lead, restarts }) => `${lead}  ${lastName(row.id)}${restarts}`));
  const nameWidth = Math.min(wanted, width < ROOM_FOR.activity ? room : Math.floor(room / 2));
  const activityWidth = width < ROOM_FOR.activity ? 0 : Math.min(room - nameWidth - 2, MAX_ACTIVITY_WIDTH);

  const lines = shown.map(({ row, lead, mark, colour, word, restarts }) => {
    // Trim the tree lines of a deep branch if they would leave no room for its name.
    const free = nameWidth - 2 - restarts.length;
    const stem = lead.slice(Math.max(0, lead.length - free + Math.min(MIN_NAME_WIDTH, widthOf(lastName(row.id)))));
    const name = fit(lastName(row.id), free - stem.length);
    const label = `${paint('dim', stem)}${paint(colour, mark)} ${paint(row.parent ? undefined : 'bold', name)}`;
    const cells = [
      padEnd(label + paint('yellow', restarts), nameWidth),
      stateWidth > 0 && padEnd(paint(colour, word), stateWidth),
      activityWidth > 0 && padEnd(activityOf(row, { ...canvas, width: activityWidth }), activityWidth),
      tokensWidth > 0 && paint('dim', padStart(`${tokens(row.usage)} tok`, tokensWidth)),
      costWidth > 0 && padStart(cost(row.usage), costWidth),
    ];
    return cells.filter(Boolean).join('  ').trimEnd();
  });
  const rest = rows.filter((row) => !chosen.has(row));
  if (rest.length > 0 && height > 1) lines.push(paint('dim', fit(restLine(rest), width)));
  return lines;
}
