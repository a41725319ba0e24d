// Puts each request for approval to the person at the terminal, or says how to answer it from another.
import { createInterface } from 'node:readline';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../core/errors.js';
import type { EngineEvent } from '../../core/events.js';
import type { Decision } from '../../ledger/protocol.js';
import type { Runtime } from '../../open.js';
import type { Hint } from '../ledger.js';
import { argumentLines, fullName } from '../terminal/format.js';
import type { Screen } from '../terminal/screen.js';
import { err } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';

type Request = EngineEvent<'approval_requested'>;

/** Lines typed before the question was on screen are no answer to it, and are read and dropped for this long. */
const TYPE_AHEAD_MS = 200;

export class Approvals {
  /** The open requests. Aborting one takes its question away. */
  readonly #open = new Map<string, { engineId: string; settled: AbortController }>();
  #asking = Promise.resolve();
  #interactive = process.stdin.isTTY && process.stderr.isTTY;

  constructor(
    private readonly runtime: Runtime,
    private readonly screen: Screen,
    /** Absent when no other process can reach the ledger. */
    private readonly hint: Hint | undefined,
  ) {}

  hear(event: EngineEvent): void {
    if (event.type === 'approval_decided') this.#settle((id) => id === event.approvalId);
    if (event.type === 'turn_complete') this.#settle((_, engineId) => engineId === event.engineId);
    if (event.type !== 'approval_requested' || this.#open.has(event.approvalId)) return;
    const settled = new AbortController();
    this.#open.set(event.approvalId, { engineId: event.engineId, settled });
    this.#asking = this.#asking
      .then(() => this.#put(event, settled.signal))
      .catch((error) => this.screen.print(oneLine(messageOf(error))));
  }

  /** Takes every question away, and resolves once the terminal is free. */
  dismiss(): Promise<void> {
    this.#settle(() => true);
    return this.#asking;
  }

  #settle(matches: (id: string, engineId: string) => boolean): void {
    for (const [id, { engineId, settled }] of this.#open) {
      if (matches(id, engineId) && this.#open.delete(id)) settled.abort();
    }
  }

  async #put({ approvalId, engineId, name, args }: Request, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    const { screen, hint, runtime } = this;
    const title = `${screen.paint('yellow', '?')} ${fullName(engineId)} asks to call ${screen.paint('bold', oneLine(name))}`;
    screen.print(['', title, ...argumentLines(args)].join('\n'));
    const question = `Allow ${oneLine(name)}? y, n, or n and a reason: `;
    const decision = this.#interactive ? await screen.lend(() => ask(question, signal)) : undefined;
    if (decision) return decision.approved ? runtime.approve(approvalId) : runtime.deny(approvalId, decision.reason);
    if (signal.aborted) return;

    this.#interactive = false;
    if (!hint) return runtime.deny(approvalId, 'there is no terminal to ask at, and the ledger is in memory');
    screen.print(
      'Waiting for an answer from another terminal:',
      `  ${hint('approve', approvalId)}`,
      `  ${hint('deny', approvalId)}`,
    );
  }
}

async function dropTypeAhead(signal: AbortSignal): Promise<void> {
  let dropped = false;
  const drop = () => {
    dropped = true;
  };
  process.stdin.on('data', drop).resume();
  await sleep(TYPE_AHEAD_MS);
  // A busy thread may have read nothing in that time, and a terminal gives one line to each turn of the event loop.
  do {
    dropped = false;
    await nextTurn();
  } while (dropped && !signal.aborted);
  process.stdin.off('data', drop).pause();
}

/** Nothing if `signal` aborts first, or stdin ends. */
async function ask(prompt: string, signal: AbortSignal): Promise<Decision | undefined> {
  const { stdin: input, stderr: output } = process;
  await dropTypeAhead(signal);
  if (signal.aborted || !input.readable) return undefined;

  const lines = createInterface({ input, output, prompt, signal, historySize: 0 });
  // While a line is read, Ctrl-C is a key and not a signal.
  lines.on('SIGINT', () => process.kill(process.pid, 'SIGINT'));
  try {
    lines.prompt();
    for await (const line of lines) {
      if (/^y(es)?$/i.test(line.trim())) return { approved: true };
      const refusal = /^no?(?:[\s,:.]+(.*))?$/i.exec(line.trim());
      if (refusal) return { approved: false, reason: refusal[1] || undefined };
      lines.prompt();
    }
    err('\n');
    return undefined;
  } finally {
    lines.close();
  }
}
