import { describeError } from '../../core/errors.js';
import type { EngineEvent } from '../../core/events.js';
import type { Logger } from '../../core/logger.js';
import type { Forest } from '../../runtime/tree/node.js';
import type { Hint } from '../ledger.js';
import type { Progress } from '../progress/progress.js';
import type { Screen } from '../terminal/screen.js';
import { outJson } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';
import { Approvals } from './approvals.js';

/** Hands each event to those who show it, up to the root's `turn_complete`. */
export class Watcher {
  readonly approvals: Approvals;
  progress: Progress | undefined;
  #over = false;

  constructor(
    services: Forest,
    screen: Screen,
    hint: Hint | undefined,
    private readonly json = false,
  ) {
    this.approvals = new Approvals(services, screen, hint);
  }

  hear(event: EngineEvent): void {
    if (this.#over) return;
    this.#over = event.type === 'turn_complete' && event.parentId === null;
    if (this.json) outJson(event);
    this.progress?.hear(event);
    this.approvals.hear(event);
  }

  async finish(): Promise<void> {
    this.#over = true;
    await this.approvals.dismiss();
    this.progress?.finish();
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
