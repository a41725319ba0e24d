// Puts each request for approval to the person at the terminal, or says how to answer it from another.
import { createInterface } from 'node:readline';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../core/errors.js';
import type { EngineEvent } from '../../core/events.js';
import type { Decision } from '../../ledger/waits.js';
import type { Forest } from '../../runtime/tree/node.js';
import type { Hint } from '../ledger.js';
import { fullName } from '../terminal/format.js';
import type { Screen } from '../terminal/screen.js';
import { atTerminal, err } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';
import { requestLines } from './preview.js';

type Request = EngineEvent<'approval_requested'>;

/** Lines typed before the question was on screen are no answer to it, and are read and dropped for this long. */
const TYPE_AHEAD_MS = 200;

export class Approvals {
  /** The open requests. Aborting one takes its question away. */
  readonly #open = new Map<string, { engineId: string; settled: AbortController }>();
  #asking = Promise.resolve();
  #interactive = atTerminal();
  /** The tools that are allowed for the rest of the run. */
  readonly #allowed = new Set<string>();

  constructor(
    private readonly services: Forest,
    private readonly screen: Screen,
    /** Absent when no other process can reach the ledger. */
    private readonly hint: Hint | undefined,
  ) {}

  /** Takes up what was allowed before the run was resumed. */
  async recall(runId: string): Promise<void> {
    for (const { name, decision } of await this.services.ledger.call('approvals', { runId }))
      if (decision?.always) this.#allowed.add(name);
  }

  hear(event: EngineEvent): void {
    if (event.type === 'approval_decided') this.#settle((id) => id === event.approvalId);
    if (event.type === 'turn_complete') this.#settle((_, engineId) => engineId === event.engineId);
    if (event.type !== 'approval_requested' || this.#open.has(event.approvalId)) return;
    const settled = new AbortController();
    this.#open.set(event.approvalId, { engineId: event.engineId, settled });
    const put = () => this.#put(event, settled.signal).catch((error) => this.screen.print(oneLine(messageOf(error))));
    // What needs no question does not wait behind one.
    const done = this.#allowed.has(event.name) ? put() : undefined;
    this.#asking = this.#asking.then(() => done ?? put());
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

  async #decide({ approvalId: id, name }: Request, decision: Decision): Promise<void> {
    const { approved } = await this.services.ledger.call('decide', { id, ...decision });
    if (approved !== decision.approved) throw new Error(`${id} has already been ${approved ? 'approved' : 'denied'}.`);
    if (decision.always) this.#allowed.add(name);
  }

  async #put(request: Request, signal: AbortSignal): Promise<void> {
    const { approvalId, engineId, name } = request;
    if (signal.aborted) return;
    if (this.#allowed.has(name)) return this.#decide(request, { approved: true });
    const { screen, hint } = this;
    const title = `${screen.paint('yellow', '?')} ${fullName(engineId)} asks to call ${screen.paint('bold', oneLine(name))}`;
    const lines = await requestLines(request, this.services, screen.paint, hint);
    if (signal.aborted) return;
    screen.print(['', title, ...lines].join('\n'));
    const question = `Allow ${oneLine(name)}? y, a (always in this run), n, or n and a reason: `;
    const decision = this.#interactive ? await screen.lend(() => ask(question, signal)) : undefined;
    if (decision) return this.#decide(request, decision);
    if (signal.aborted) return;

    this.#interactive = false;
    const reason = 'there is no terminal to ask at, and the ledger is in memory';
    if (!hint) return this.#decide(request, { approved: false, reason });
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
      if (/^a(lways)?$/i.test(line.trim())) return { approved: true, always: true };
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
