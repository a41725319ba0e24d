// Puts each approval and question to the person at the terminal, one at a time, or says how to answer it from another.
import { describeError, messageOf } from '../../core/errors.js';
import type { EngineEvent } from '../../core/events.js';
import type { Wait } from '../../core/waits.js';
import type { ApprovalDecision, StoredWait } from '../../ledger/waits.js';
import { answerIn } from '../../runtime/answers.js';
import { decisionsOn } from '../../runtime/decisions.js';
import type { Forest } from '../../runtime/tree/node.js';
import type { Hint } from '../ledger.js';
import { Keyboard } from '../terminal/keyboard.js';
import type { Screen } from '../terminal/screen.js';
import { atTerminal, err } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';
import { commandLines, detailLines, type OpenWait, questionOf, titleOf } from '../views/waits.js';
import { requestLines } from './preview.js';

const NO_ONE = 'there is no terminal to ask at, and the ledger is in memory';

/** Where answers come from, for a command that reads stdin itself. */
export interface Inputs {
  keyboard?: Keyboard;
  /** The next line of a pipe, which may answer a question and never an approval. */
  nextLine?(signal: AbortSignal): Promise<string | undefined>;
}

/** `later` leaves this wait to another terminal, and `gone` says that this one gives no more answers. */
type Reply = 'given' | 'later' | 'gone';

export class Asker {
  /** The open waits. Aborting one takes its question away. */
  readonly #open = new Map<string, { engineId: string; settled: AbortController }>();
  #asking = Promise.resolve();
  #keyboard: Keyboard | undefined;
  /** The tools that are allowed for the rest of the run. */
  readonly #allowed = new Set<string>();

  constructor(
    private readonly services: Forest,
    private readonly screen: Screen,
    /** Absent when no other process can reach the ledger. */
    private readonly hint: Hint | undefined,
    private readonly inputs: Inputs = {},
  ) {
    this.#keyboard = inputs.keyboard ?? (atTerminal() ? new Keyboard() : undefined);
  }

  /** Loads the tools that were allowed with "always" before the run was resumed. */
  async recall(runId: string): Promise<void> {
    for (const { name, decision } of await this.services.ledger.call('approvals', { runId }))
      if (decision?.always) this.#allowed.add(name);
  }

  hear(event: EngineEvent): void {
    if (event.type === 'wait_ended') this.#settle((id) => id === event.id);
    if (event.type === 'turn_complete') this.#settle((_, engineId) => engineId === event.engineId);
    if (event.type !== 'wait_started' || event.wait.kind === 'sleep' || this.#open.has(event.wait.id)) return;
    const { wait } = event;
    const settled = new AbortController();
    this.#open.set(wait.id, { engineId: wait.engineId, settled });
    const put = () => this.#put(wait, settled.signal).catch((error) => this.screen.print(oneLine(messageOf(error))));
    // What needs no question does not wait behind one.
    const done = this.#isAllowed(wait) ? put() : undefined;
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

  #isAllowed({ kind, name }: Wait): boolean {
    return kind === 'approval' && this.#allowed.has(name);
  }

  async #put(started: Wait, signal: AbortSignal): Promise<void> {
    const { screen, hint, services } = this;
    if (signal.aborted) return;
    // A conversation's events also include waits that ended long ago.
    const stored = await services.ledger.call('findWait', { id: started.id });
    if (!stored || stored.resolution) return;
    if (this.#isAllowed(started)) return this.#decide(started, { approved: true });
    const wait = { ...started, schema: stored.schema };
    const isApproval = wait.kind === 'approval';
    const lines = isApproval ? await requestLines(wait, services, screen.paint, hint) : detailLines(wait);
    if (signal.aborted) return;
    screen.print(['', titleOf(wait, screen.paint), ...lines].join('\n'));

    const reply = await (isApproval ? this.#askApproval(wait, signal) : this.#askAnswer(wait, signal));
    if (reply === 'given' || signal.aborted) return;
    if (reply === 'gone') this.#keyboard = undefined;
    if (hint) screen.print('Waiting for an answer from another terminal:', ...commandLines(wait, hint));
    else await (isApproval ? this.#decide(wait, { approved: false, reason: NO_ONE }) : this.#giveUp(stored));
  }

  async #askApproval(wait: Wait, signal: AbortSignal): Promise<Reply> {
    const keyboard = this.#keyboard;
    const prompt = `Allow ${oneLine(wait.name)}? y, a (always in this run), n, or n and a reason: `;
    const decision = keyboard && (await this.screen.lend(() => keyboard.ask(prompt, signal, decisionIn)));
    if (!decision) return 'gone';
    await this.#decide(wait, decision);
    return 'given';
  }

  async #askAnswer(wait: OpenWait, signal: AbortSignal): Promise<Reply> {
    const keyboard = this.#keyboard;
    const isQuestion = questionOf(wait) !== undefined;
    if (!keyboard) {
      const line = isQuestion ? await this.inputs.nextLine?.(signal) : undefined;
      return line === undefined ? 'gone' : ((await this.#answer(wait, line)) ?? this.#askAnswer(wait, signal));
    }
    // A wait for a webhook must not hold up the questions behind it.
    const mayPass = !isQuestion && this.hint !== undefined;
    const prompt = mayPass ? 'Answer, or Enter to leave it to another process: ' : 'Answer: ';
    const take = (line: string) => (line.trim() ? this.#answer(wait, line) : mayPass ? ('later' as const) : undefined);
    return (await this.screen.lend(() => keyboard.ask<Reply>(prompt, signal, take))) ?? 'gone';
  }

  async #decide({ id, name }: Wait, decision: ApprovalDecision): Promise<void> {
    const { approved } = await this.services.ledger.call('decide', { id, ...decision });
    if (approved !== decision.approved) throw new Error(`${id} has already been ${approved ? 'approved' : 'denied'}.`);
    if (decision.always) this.#allowed.add(name);
  }

  /** Submits the answer. If it does not fit the schema, prints why and returns undefined. */
  async #answer({ id, schema }: OpenWait, line: string): Promise<Reply | undefined> {
    try {
      await decisionsOn(this.services.ledger).answer(id, await answerIn(line.trim(), schema));
      return 'given';
    } catch (error) {
      if (describeError(error).code !== 'invalid_answer') throw error;
      err(`${oneLine(messageOf(error).replace(` to ${id}`, ''))}\n`);
      return undefined;
    }
  }

  /** The model reads that no answer came, and why. */
  async #giveUp({ nodeId, taskId, slot }: StoredWait): Promise<void> {
    const { ledger, leases } = this.services;
    await ledger.call('withdraw', { nodeId, taskId, slot, reason: `no one can answer, since ${NO_ONE}` });
    leases.waiters.get(slot)?.();
  }
}

function decisionIn(line: string): ApprovalDecision | undefined {
  if (/^y(es)?$/i.test(line.trim())) return { approved: true };
  if (/^a(lways)?$/i.test(line.trim())) return { approved: true, always: true };
  const refusal = /^no?(?:[\s,:.]+(.*))?$/i.exec(line.trim());
  return refusal ? { approved: false, reason: refusal[1] || undefined } : undefined;
}
