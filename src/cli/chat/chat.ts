// The turns of a chat: read a message, show its reply, and say how that ended if not well.
import { describeError } from '../../core/errors.js';
import type { Message } from '../../core/messages.js';
import { isPause, type Result, SUSPENDED } from '../../core/result.js';
import { clip } from '../../core/text.js';
import { exitCodeFor } from '../exit.js';
import { DRAIN_MS } from '../run/signals.js';
import type { Manner } from '../run/stage.js';
import { markOf } from '../terminal/format.js';
import { Keyboard } from '../terminal/keyboard.js';
import type { Screen } from '../terminal/screen.js';
import { atTerminal } from '../terminal/streams.js';
import { oneLine, safe } from '../terminal/text.js';
import type { Partner, Turn } from './partner.js';
import { pipedLines } from './piped.js';
import { ReplyView } from './reply.js';

/** Enough of the last exchange to remember where the chat had got to. */
const RECAP_LENGTH = 600;

export class Chat {
  /** For the stage on which the partner is made. */
  readonly manner: Manner;
  readonly #left = new AbortController();
  readonly #keyboard = atTerminal() ? new Keyboard(() => this.#leaveReply()) : undefined;
  readonly #nextLine = pipedLines();
  /** Interrupts the reply in progress. */
  #reply: AbortController | undefined;
  #partner: Partner | undefined;

  constructor(private readonly screen: Screen) {
    this.manner = {
      ...(this.#keyboard ? { keyboard: this.#keyboard } : { nextLine: this.#nextLine }),
      takes: (signal) => this.#takes(signal),
      onStop: () => this.#left.abort(),
    };
  }

  async talkTo(partner: Partner): Promise<void> {
    const { screen } = this;
    this.#partner = partner;
    if (this.#keyboard) {
      const keys = 'Ctrl-C interrupts a reply, and Ctrl-D leaves.';
      screen.print(screen.paint('dim', `${oneLine(partner.id)} · ${keys}`));
      for (const line of recapOf(partner.history)) screen.print(screen.paint('dim', line));
    }
    try {
      if (partner.unfinished) screen.print(screen.paint('dim', 'Going on with the reply that was left unfinished.'));
      let turn = partner.unfinished ?? (await this.#read(partner));
      while (turn && (await this.#take(turn, partner))) turn = await this.#read(partner);
    } finally {
      for (const line of await partner.leave()) screen.print(line);
    }
  }

  async #read(partner: Partner): Promise<Turn | undefined> {
    const { screen } = this;
    const keyboard = this.#keyboard;
    const { signal } = this.#left;
    if (keyboard) screen.print('');
    for (;;) {
      const message = await (keyboard ? screen.lend(() => keyboard.message('> ', signal)) : this.#nextLine(signal));
      if (message === undefined) return undefined;
      if (message.trim()) return partner.replyTo(message.trimEnd());
    }
  }

  /** Returns whether the chat goes on. */
  async #take(turn: Turn, partner: Partner): Promise<boolean> {
    const { watcher } = partner.stage;
    const reply = new AbortController();
    this.#reply = reply;
    watcher.show(new ReplyView(this.screen));
    const work = () =>
      turn(reply.signal)
        .catch((error) => {
          if (!this.#left.signal.aborted || describeError(error).code !== 'closed') throw error;
          return undefined;
        })
        .finally(() => watcher.finish());
    const result = await (this.#keyboard?.watch(work) ?? work());
    this.#reply = undefined;
    if (!result || result.reason === SUSPENDED.reason) return false;

    const advice = await partner.advice(result).catch(() => undefined);
    for (const line of [...this.#linesOn(result, reply.signal.aborted), ...(advice ? [advice] : [])])
      this.screen.print(line);
    // A person can try again, but no later message would get past a pause, and a script's would build on a failure.
    const goesOn = this.#keyboard ? !isPause(result.status) : exitCodeFor(result) === 0;
    if (!goesOn) process.exitCode = exitCodeFor(result);
    return goesOn;
  }

  #linesOn({ status, reason, outcome }: Result, isInterrupted: boolean): string[] {
    const { paint } = this.screen;
    if (status === 'completed')
      return outcome.reason ? [paint('yellow', `The answer is degraded: ${oneLine(outcome.reason)}.`)] : [];
    const { mark, colour } = markOf(status);
    if (status === 'cancelled' && isInterrupted) return [paint(colour, `${mark} interrupted`)];
    return [`${paint(colour, `${mark} ${status}`)}${reason ? `: ${oneLine(reason)}` : ''}`];
  }

  /** A Ctrl-C interrupts the reply, and any signal between replies leaves. Others stop the chat as they would a run. */
  #takes(signal: NodeJS.Signals): boolean {
    const reply = this.#reply;
    if (reply && !reply.signal.aborted && signal === 'SIGINT' && this.#keyboard) {
      // After a Ctrl-D the reply is to be kept, so this only cuts the drain short.
      if (this.#left.signal.aborted) this.#partner?.stage.runtime.close().catch(() => {});
      else reply.abort();
      return true;
    }
    const isQuiet = !reply && this.#partner !== undefined && !this.#left.signal.aborted;
    if (!isQuiet || !this.#keyboard || signal !== 'SIGINT') process.exitCode = 1;
    if (isQuiet) this.#left.abort();
    return isQuiet;
  }

  /** After a Ctrl-D during a reply, which is left to be continued, with its waits open. */
  #leaveReply(): void {
    const stage = this.#partner?.stage;
    if (!stage || this.#left.signal.aborted) return;
    this.#left.abort();
    void stage.watcher.asker.dismiss();
    this.screen.print('Leaving once the steps in flight have finished. Press Ctrl-C to leave now.');
    // The stage closes the runtime too, and reports any failure.
    stage.runtime.close({ drainMs: DRAIN_MS }).catch(() => {});
  }
}

function recapOf(history: Message[]): string[] {
  const from = history.findLastIndex(({ role }) => role === 'user');
  const [asked, last] = [history[from], history.at(-1)];
  const replied = last?.role === 'assistant' ? safe(clip(last.content, RECAP_LENGTH)).trimEnd().split('\n') : [];
  return asked ? ['', `> ${oneLine(clip(asked.content, RECAP_LENGTH))}`, ...replied] : [];
}
