import { describeError } from '../../core/errors.js';
import type { EngineEvent } from '../../core/events.js';
import type { Logger } from '../../core/logger.js';
import type { Forest } from '../../runtime/tree/node.js';
import type { Hint } from '../ledger.js';
import type { Screen } from '../terminal/screen.js';
import { outJson } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';
import { Asker, type Inputs } from './asker.js';

/** Shows one task as it goes. */
export interface View {
  hear(event: EngineEvent): void;
  finish(): void;
}

/** Hands each event to those who show it, up to the root's `turn_complete`. */
export class Watcher {
  readonly asker: Asker;
  #view: View | undefined;
  #over = false;

  constructor(
    services: Forest,
    screen: Screen,
    hint: Hint | undefined,
    private readonly manner: Inputs & { json?: boolean },
  ) {
    this.asker = new Asker(services, screen, hint, manner);
  }

  /** For the task that is about to begin. */
  show(view: View): void {
    this.#view = view;
    this.#over = false;
  }

  hear(event: EngineEvent): void {
    if (this.#over) return;
    this.#over = event.type === 'turn_complete' && event.parentId === null;
    if (this.manner.json) outJson(event);
    this.#view?.hear(event);
    this.asker.hear(event);
  }

  async finish(): Promise<void> {
    this.#over = true;
    await this.asker.dismiss();
    this.#view?.finish();
    this.#view = undefined;
  }
}

/** Warnings and errors as lines for people, above the live tree. */
export function loggerOn(screen: Screen): Logger {
  const report = (fields: { err?: unknown }, message: string) => {
    const cause = fields.err === undefined ? '' : `: ${describeError(fields.err).message}`;
    screen.print(screen.paint('yellow', oneLine(`warning: ${message}${cause}`)));
  };
  return { debug() {}, info() {}, warn: report, error: report };
}
