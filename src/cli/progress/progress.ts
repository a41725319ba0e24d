// A run as it goes: a line for each thing that happens, and in a terminal the live tree below them.

import type { EngineEvent } from '../../core/events.js';
import { plural } from '../../core/text.js';
import type { NodeView } from '../../ledger/views.js';
import { cost, dateOf, markOf, pathInRun, time, tokens } from '../terminal/format.js';
import { fit, padEnd, widthOf } from '../terminal/layout.js';
import type { Screen } from '../terminal/screen.js';
import { oneLine } from '../terminal/text.js';
import { drawTree, toolLine } from './draw.js';
import { type Row, Tree } from './tree.js';

/** Fits `worker-s12` with room to spare. A longer name pushes its own line along. */
const NAME_WIDTH = 16;
const MAX_LINE_WIDTH = 90;

export class Progress {
  readonly #tree: Tree;

  constructor(
    private readonly screen: Screen,
    known: NodeView[],
  ) {
    this.#tree = new Tree(known);
    if (screen.live) screen.show(() => this.#draw());
  }

  hear(event: EngineEvent): void {
    const row = this.#tree.hear(event);
    const { paint, width } = this.screen;
    if (event.type === 'thinking_done' && row.lastTool) {
      const name = this.#nameOf(row);
      const room = Math.min(width, MAX_LINE_WIDTH) - widthOf(name);
      this.screen.print(name + toolLine(row.lastTool, { width: room, now: event.at, paint }));
      const { error } = row.lastTool;
      if (error) this.screen.print(`${name}${paint('dim', fit(`  ${oneLine(error.slice(0, 1_000))}`, room))}`);
      return;
    }
    const news = this.#newsOf(event, row);
    if (news) this.screen.print(this.#nameOf(row) + news);
  }

  /** Leaves the tree as it ended. */
  finish(): void {
    const { screen } = this;
    if (!screen.live) return;
    screen.show(undefined);
    screen.print('', ...this.#draw(), '');
  }

  #draw(): string[] {
    const { width, height, paint } = this.screen;
    return drawTree(this.#tree, { width, height, now: Date.now(), paint });
  }

  #nameOf({ id }: Row): string {
    const room = Math.floor(this.screen.width / 3);
    // The end of a path tells engines apart.
    const path = pathInRun(id);
    const name = widthOf(path) > room ? fit(path.replace(/^.*\//, '…/'), room) : path;
    return `${this.screen.paint('dim', padEnd(name, Math.min(NAME_WIDTH, room)))}  `;
  }

  #newsOf(event: EngineEvent, row: Row): string | undefined {
    const { paint, live } = this.screen;
    switch (event.type) {
      case 'task_started':
        return live ? undefined : 'started';
      case 'turn_complete': {
        if (!row.parent || !row.status || (live && !row.reason)) return undefined;
        const why = row.reason ? `: ${oneLine(row.reason)}` : '';
        return `${paint(markOf(row.status).colour, row.status)} (${tokens(row.usage)} tokens, ${cost(row.usage)})${why}`;
      }
      case 'model_retry':
        return paint('yellow', `retrying in ${time(event.delayMs)} (${oneLine(event.error.code ?? 'error')})`);
      case 'model_fallback':
        return paint('yellow', oneLine(`falling back to ${event.to} (${event.error.code ?? 'error'})`));
      case 'engine_restarted':
        return `${paint('yellow', '↻ restarted')}: ${oneLine(event.reason)}`;
      case 'approval_decided':
        return event.approved ? 'approved' : `denied${event.reason ? `: ${oneLine(event.reason)}` : ''}`;
      case 'wait_started':
        return event.wait.kind === 'sleep' ? `sleeping until ${dateOf(event.wait.dueAt ?? 0)}` : undefined;
      case 'guardrail_triggered':
        return paint('red', `blocked by a guardrail: ${oneLine(event.label)}`);
      case 'outcome_degraded':
        return paint('yellow', `degraded: ${oneLine(event.reason)}`);
      case 'nudge':
        return `nudged: ${oneLine(event.name)}`;
      case 'context_compacted':
        return `compacted ${plural(event.messages, 'message')}`;
      default:
        return undefined;
    }
  }
}
